"""Inputs that the library cannot read: the results of a converted copy, without the copy."""

from functools import partial

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import axnorm
from axnorm import _chunks
from formulas import OnlyDLPack, assert_close, formula, peak_bytes

SHAPE = (3, 6, 5, 7)
# Each with the shapes of its plainest parameter and of its statistics.
NORMS = {
    "layer": (axnorm.layer_norm, (7,), (3, 6, 5)),
    "rms": (partial(axnorm.rms_norm, trailing=3), (6, 5, 7), (3,)),
    "batch": (axnorm.batch_norm, (6,), (6,)),
    "channels last": (partial(axnorm.batch_norm, channel_axis=-1), (7,), (1, 1, 1, 7)),
    "group": (partial(axnorm.group_norm, groups=2), (6,), (3, 2)),
    "instance": (axnorm.instance_norm, (6,), (18,)),
    "one axis": (partial(axnorm.normalize, axes=-3), (6,), (3, 5, 7)),
    "l2": (partial(axnorm.normalize, axes=(3, 0), kind="l2"), (1, 6, 1, 7), (6, 5)),
    "all": (partial(axnorm.normalize, axes=None), (), ()),
    "none": (partial(axnorm.normalize, axes=()), (1,), SHAPE),
}
CENTRED = [name for name in NORMS if name not in ("rms", "l2")]


@pytest.fixture(params=[4, 100])
def small_chunks(request, monkeypatch):
    monkeypatch.setattr(_chunks, "CHUNK_SIZE", request.param)


@pytest.fixture(params=["C", "F"])
def x(request, rng, small_chunks):
    return np.asarray(rng.integers(10**12, 10**12 + 100, SHAPE), order=request.param)


def assert_same_as_converted(norm, outputs, **inputs):
    """Runs it on the inputs and on float64 copies, and compares every output."""
    copies = {k: v.astype(bool if k == "mask" else float) for k, v in inputs.items()}
    expected = {name: array.copy() for name, array in outputs.items()}
    norm(**copies, **expected)
    norm(**inputs, **outputs)
    for name, array in outputs.items():
        assert_close(array, expected[name])


@pytest.mark.parametrize("name", NORMS)
def test_norms(x, rng, name):
    norm, parameter, _ = NORMS[name]
    assert_close(norm(x), norm(x.astype(float)))
    assert_same_as_converted(
        partial(norm, activation="relu"),
        {"out": np.empty(SHAPE, np.float32), "sum_out": np.empty(SHAPE)},
        x=x,
        gamma=rng.integers(1, 3, parameter),
        beta=rng.integers(0, 2, (3, 1, 5, 1)),
        mask=rng.integers(0, 4, (3, 1, 5, 7)),
        residual=rng.integers(0, 50, SHAPE),
    )


@pytest.mark.parametrize("name", NORMS)
def test_fusions(x, rng, name):
    norm, parameter, _ = NORMS[name]
    assert_same_as_converted(
        partial(norm, skip_nan=True),
        {"out": np.empty(SHAPE)},
        x=np.where(rng.random(SHAPE) < 0.1, np.nan, x).astype(">f8"),
        bias=rng.integers(0, 9, parameter),
        residual=rng.integers(0, 50, (3, 6, 1, 1)),
        post_add=rng.integers(0, 2, SHAPE),
    )


@pytest.mark.parametrize("name", CENTRED)
@pytest.mark.parametrize("training", [True, False])
def test_running_statistics(x, rng, name, training):
    norm, _, sets = NORMS[name]
    running = {key: rng.uniform(1, 2, sets) for key in ("running_mean", "running_var")}
    outputs = {"out": np.empty(SHAPE), **running}
    assert_same_as_converted(partial(norm, training=training), outputs, x=x)


def test_row_scales(x):
    got, expected = ((np.empty(SHAPE, np.int8), np.empty(18, np.float32)) for _ in range(2))
    axnorm.layer_norm(x, trailing=2, out=got[0], scale_out=got[1])
    axnorm.layer_norm(x.astype(float), trailing=2, out=expected[0], scale_out=expected[1])
    assert_array_equal(got[0], expected[0])
    assert_close(got[1], expected[1])


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_range_of_swapped_doubles(x, scale):
    given = ((x - 10**12) * scale).astype(">f8")
    y = axnorm.batch_norm(given, eps=0, out=np.empty(SHAPE))
    assert_close(y, formula(x - 10**12, (0, 2, 3), eps=0))


def test_outputs_in_place(x):
    residual = np.ones(SHAPE)
    total, expected = x + 1.0, axnorm.batch_norm(x + 1.0)
    y = axnorm.batch_norm(x, residual=residual, sum_out=residual, out=x.view(float))
    assert_close(y, expected)
    assert_array_equal(residual, total)


def test_output_that_overlaps_x(x):
    expected = axnorm.layer_norm(x.astype(float))
    assert_close(axnorm.layer_norm(x, out=x.view(float)[::-1]), expected)


def test_tensors(x):
    expected = axnorm.batch_norm(x.astype(float))
    out = torch.empty(SHAPE, dtype=torch.bfloat16)
    axnorm.batch_norm(torch.from_numpy(x), torch.ones(6).bfloat16(), out=out)
    torch.testing.assert_close(out, torch.from_numpy(expected).bfloat16())
    out = np.empty(SHAPE)
    axnorm.batch_norm(OnlyDLPack(x), out=OnlyDLPack(out))
    assert_close(out, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"axes": 4}, "ax[ie]s"),
        ({"axes": (1, -3)}, "ax[ie]s"),
        ({"eps": -1}, "eps"),
        ({"gamma": np.ones(8)}, "gamma"),
        ({"gamma": np.ones((5, 7))}, "gamma"),
        ({"mask": np.ones((4, 6, 5, 7))}, "mask"),
        ({"running_mean": np.ones((6, 3, 5))}, "running_mean"),
        ({"out": np.ones((4, 6, 5, 7))}, "shape"),
        ({"out": torch.ones(1, 6, 5, 7).expand(SHAPE)}, "overlap"),
    ],
)
def test_refusals(x, arguments, message):
    out = np.full(SHAPE, 7.0)
    with pytest.raises(ValueError, match=message):
        axnorm.normalize(x, **{"out": out, **arguments})
    assert (out == 7).all()


def test_overlapping_operands_are_refused(x):
    out = np.ones(SHAPE)
    with pytest.raises(ValueError, match="overlap"):
        axnorm.layer_norm(x, residual=out[::-1], out=out)


@pytest.mark.parametrize("axes", [None, 0, -1, (0, 2), (1, 2, 3), ()])
def test_statistics(x, rng, axes):
    mask = rng.integers(0, 9, (3, 1, 5, 7))
    expected = axnorm.mean_var(x.astype(float), axes, mask=mask != 0, keepdims=True)
    assert_allclose(axnorm.mean_var(x, axes, mask=mask, keepdims=True), expected, rtol=1e-14)
    stream = axnorm.Accumulator(axes).update(x, mask).update(x, mask)
    assert_allclose(np.reshape(stream.mean_var(), np.shape(expected)), expected, rtol=1e-14)
    assert_array_equal(stream.count, 2 * np.broadcast_to(mask != 0, SHAPE).sum(axes))


def test_statistics_refuse_a_mask_that_fits_each_chunk(x):
    with pytest.raises(ValueError, match="mask"):
        axnorm.mean_var(x, mask=np.ones((4, 6, 5, 7), bool))


def misaligned(x):
    array = np.empty(x.shape, "u1,f4")["f1"]
    array[...] = x
    return array


TYPES = [np.uint8, np.int8, np.uint16, np.int16, np.int32, np.uint64, bool, ">i2", ">f4", ">f8"]
TYPES += [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
INPUTS = {str(np.dtype(dtype)): partial(np.asarray, dtype=dtype) for dtype in TYPES} | {
    "misaligned": misaligned,
    "int64 tensor": torch.from_numpy,
    "mixed frame": lambda x: pd.DataFrame(x).astype({0: np.float32}),
    "nullable frame": lambda x: pd.DataFrame(x, dtype="Float64"),
}


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("axes", [None, 0, 1])
def test_no_input_is_converted_whole(rng, kind, axes):
    """A copy would take 8 MB as float32."""
    values = rng.integers(0, 2, (2**15, 64))
    x, out = INPUTS[kind](values), np.empty(values.shape, np.float32)
    assert peak_bytes(lambda: axnorm.mean_var(x, axes)) < 2e6
    assert peak_bytes(lambda: axnorm.normalize(x, axes, out=out)) < 2e6
    assert_close(out, formula(values, axes))
    assert_allclose(axnorm.mean_var(x, axes), [values.mean(axes), values.var(axes)], rtol=1e-6)


def test_new_result_is_the_only_large_allocation():
    x = np.ones((2**15, 64), np.int32)
    assert peak_bytes(lambda: axnorm.batch_norm(x)) < 8 * x.size + 1e6
    assert peak_bytes(lambda: axnorm.Accumulator().update(x)) < 1e6


@pytest.mark.parametrize("name", ["mask", "residual", "gamma", "post_add"])
@pytest.mark.parametrize("dtype", [np.uint8, ">f4"])
def test_no_other_operand_is_converted_whole(name, dtype):
    x = np.ones((2**15, 64), np.float32)
    operand = np.ones(x.shape, dtype)
    assert peak_bytes(lambda: axnorm.layer_norm(x, out=x, **{name: operand})) < 1e6
