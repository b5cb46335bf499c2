"""What goes on around a norm in the same call: additions, activations and quantized results."""

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_array_equal

import axnorm
from formulas import assert_close, formula

FP8 = ml_dtypes.float8_e4m3fn


@pytest.fixture
def x(rng):
    return rng.standard_normal((4, 6, 37), dtype=np.float32)


def test_bias_and_broadcast_residual(x, rng):
    bias, residual = rng.standard_normal(37, np.float32), x[:, :1] * 2
    total = np.empty_like(x)
    y = axnorm.layer_norm(x, residual=residual, bias=bias, sum_out=total)
    assert_array_equal(total, x + residual + bias)
    assert_close(y, formula(total, -1))
    assert_close(axnorm.instance_norm(x, bias=[0] * 6), formula(x, -1))


def test_post_add_comes_before_the_activation(x):
    skip = x[::-1].copy()
    expected = np.maximum(formula(x, (0, 2)) * 2 + 1 + skip, 0)
    assert axnorm.batch_norm(x, 2, 1, post_add=skip, activation="relu", out=skip) is skip
    assert_close(skip, expected)


@pytest.mark.parametrize(
    ("activation", "options"),
    [
        *((name, {}) for name in ("relu6", "hardswish", "gelu", "leaky_relu")),
        ("leaky_relu", {"negative_slope": -0.3}),
    ],
)
def test_activations(x, activation, options):
    expected = getattr(F, activation)(torch.from_numpy(4 * formula(x, -1)), **options)
    assert_close(axnorm.layer_norm(x, 4, activation=activation, **options), expected.numpy())


@pytest.mark.parametrize(
    ("dtype", "torch_dtype", "expected"),
    [
        (np.int8, torch.int8, [-128, -2, 0, 2, 2, 17, 127, 0]),
        (np.uint8, torch.uint8, [0, 0, 0, 2, 2, 17, 255, 0]),
        (FP8, torch.float8_e4m3fn, [-448, -2.5, 0.5, 1.5, 2.5, 16, 448, np.nan]),
    ],
)
def test_quantized_out_rounds_to_even_and_saturates(dtype, torch_dtype, expected):
    values = [-1000, -2.5, 0.5, 1.5, 2.5, 17, 1000, np.nan]
    array = axnorm.layer_norm(np.zeros(8), beta=values, out=np.empty(8, dtype))
    assert_array_equal(array.astype(float), expected)
    tensor = axnorm.layer_norm(np.zeros(8), beta=values, out=torch.empty(8, dtype=torch_dtype))
    assert_array_equal(tensor.double(), expected)


@pytest.mark.parametrize(
    ("dtype", "largest", "error"),
    [(np.int8, 127, {"rtol": 0, "atol": 0.5001}), (FP8, 448, {"rtol": 2**-4, "atol": 2**-10})],
)
@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_scale_out(x, dtype, largest, error, wrap):
    out, scale = np.empty(x.shape, dtype), np.empty((4, 6, 1), np.float32)
    axnorm.layer_norm(x, out=out, scale_out=wrap(scale))
    value = formula(x, -1)
    assert_allclose(scale, abs(value).max(-1, keepdims=True) / largest, rtol=1e-6)
    assert_allclose(out.astype(float), value / scale, **error)


def test_bfloat16_arrays(x):
    given, gamma = x.astype(ml_dtypes.bfloat16), np.full(37, 2, ml_dtypes.bfloat16)
    expected = 2 * formula(given, -1)
    assert_close(axnorm.layer_norm(given[::-1], gamma), expected[::-1])
    assert axnorm.layer_norm(given, gamma, out=given) is given
    assert_allclose(given.astype(float), expected, rtol=2**-8, atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"bias": [1, 2]}, ValueError, "bias"),
        ({"residual": np.ones(3)}, ValueError, "residual"),
        ({"post_add": np.ones((1, 3))}, ValueError, "post_add"),
        ({"scale_out": np.ones(2)}, ValueError, "y_scale"),
        ({"scale_out": [0.0, 0.0]}, TypeError, "scale_out is a list"),
        ({"activation": "leaky_relu", "negative_slope": np.inf}, ValueError, "negative_slope"),
        ({"activation": "leaky_relu", "negative_slope": "1"}, TypeError, "negative_slope"),
        ({"bias": 1, "sum_out": np.ones((2, 3), np.int8)}, TypeError, "sum_out has dtype int8"),
        ({"out": np.ones((2, 3), np.int16)}, TypeError, "out has dtype int16.*int8"),
        ({"out": np.ones((2, 3), ml_dtypes.float8_e4m3)}, TypeError, "out has dtype float8_e4m3;"),
        ({"out": np.ones((2, 3), ml_dtypes.float8_e5m2)}, TypeError, "out has dtype float8_e5m2"),
        ({"out": torch.empty(2, 3, dtype=torch.float8_e4m3fnuz)}, TypeError, "out has dtype"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        axnorm.layer_norm(np.ones((2, 3)), **arguments)
