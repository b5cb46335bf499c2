"""Arguments that are not what they seem: lazy tensors, odd buffers, float masks, other names."""

import ctypes
import warnings

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import axnorm
from axnorm import _core
from axnorm._op import Op
from formulas import assert_close, formula

LAYER_NORM = Op("trailing", (1,), 1e-5)
OUTPUTS = {"out": (2, 3), "sum_out": (2, 3), "running_mean": (2,), "running_var": (2,)}


def negated(values):
    tensor = torch.complex(values, -values).conj().imag
    assert tensor.is_neg()
    return tensor


def zeros_without_storage(*shape):
    """A slice, so that its address is not even null."""
    return torch._efficientzerotensor((shape[0] + 5, *shape[1:]))[5:]


def freed(*shape):
    tensor = torch.ones(shape[0] + 5, *shape[1:])[5:]
    tensor.untyped_storage().resize_(0)
    return tensor


def write_to(name, tensor):
    axnorm.layer_norm(np.arange(6.0).reshape(2, 3), residual=np.ones((2, 3)), **{name: tensor})


@pytest.mark.parametrize("name", ["x", "gamma", "beta", "residual"])
def test_negated_input(name):
    plain = {key: torch.randn(2, 3) for key in ("x", "gamma", "beta", "residual")}
    assert_close(
        axnorm.layer_norm(**plain | {name: negated(plain[name])}), axnorm.layer_norm(**plain)
    )


def test_negated_statistics():
    assert axnorm.mean_var(negated(torch.tensor([1.0, 3.0]))) == (2, 1)
    assert axnorm.mean_var(torch._neg_view(torch.tensor([1, 3]))) == (-2, 1)
    assert axnorm.Accumulator().update(negated(torch.tensor([1.0, 3.0]))).mean_var() == (2, 1)


def test_extension_resolves_lazy_tensors_for_any_caller():
    x, gamma, y, dx = torch.randn(2, 3), torch.randn(3), torch.empty(2, 3), torch.ones(2, 3)
    _core.forward(LAYER_NORM, 1, negated(x), y, negated(gamma))
    assert_close(y.numpy(), formula(x.numpy(), -1) * gamma.numpy())
    _core.backward(LAYER_NORM, 1, zeros_without_storage(2, 3), x, dx=dx)
    assert not dx.any()


def test_zeros_without_storage():
    assert axnorm.mean_var(zeros_without_storage(2, 3)) == (0, 0)
    assert_close(axnorm.layer_norm([1, 2, 3], zeros_without_storage(3), beta=4), [4, 4, 4])
    assert not axnorm.layer_norm([1, 2, 3], mask=zeros_without_storage(3)).any()


@pytest.mark.parametrize("name", ["x", "gamma", "mask", "out"])
def test_freed_storage_is_refused(name):
    with pytest.raises(TypeError, match=f"{name} has no storage"):
        axnorm.layer_norm(**{"x": np.ones((2, 3)), name: freed(2, 3)})


@pytest.mark.parametrize("name", OUTPUTS)
def test_negated_output_is_refused(name):
    with pytest.raises(ValueError, match=f"{name} is a lazily negated view"):
        write_to(name, negated(torch.ones(OUTPUTS[name])))


def test_output_without_storage_is_refused():
    with pytest.raises(ValueError, match="out is a zero tensor"):
        write_to("out", zeros_without_storage(2, 3))


def test_empty_tensor():
    assert axnorm.layer_norm(torch.empty(0, 3)).shape == (0, 3)


@pytest.mark.parametrize("name", OUTPUTS)
def test_output_that_requires_a_gradient_is_refused(name):
    h = torch.zeros(OUTPUTS[name], requires_grad=True).exp()
    with pytest.raises(ValueError, match=f"{name} requires a gradient"):
        write_to(name, h)
    assert (h == 1).all()


def test_output_with_a_tangent_is_refused():
    with forward_ad.dual_level(), pytest.raises(ValueError, match="out requires a gradient"):
        write_to("out", forward_ad.make_dual(torch.ones(2, 3), torch.ones(2, 3)))


@pytest.mark.parametrize("name", OUTPUTS)
@pytest.mark.parametrize("detached", [False, True])
def test_autograd_sees_the_write(name, detached):
    h = torch.zeros(OUTPUTS[name], requires_grad=True).exp()
    with torch.set_grad_enabled(detached):
        write_to(name, h.detach() if detached else h)
    with pytest.raises(RuntimeError, match="inplace operation"):
        h.sum().backward()


def test_reading_is_no_write():
    h = torch.zeros(3, requires_grad=True).exp()
    axnorm.batch_norm(np.ones((2, 3)), h, running_mean=h, running_var=h, training=False)
    assert h._version == 0


def test_output_in_inference_mode():
    with torch.inference_mode():
        x = torch.tensor([1.0, 3.0])
        assert axnorm.layer_norm(x, eps=0, out=x).tolist() == [-1, 1]


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
@pytest.mark.parametrize(
    "trace",
    [lambda f, x: make_fx(f)(x), lambda f, x: make_fx(f, pre_dispatch=True)(x), torch.jit.trace],
)
def test_write_that_a_tracer_would_miss_is_refused(trace):
    with pytest.raises(ValueError, match="a tracer would miss the write to out"):
        trace(lambda x: axnorm.layer_norm(x, out=torch.empty_like(x)), torch.randn(2, 3))


@pytest.mark.parametrize("element", [ctypes.c_float, ctypes.c_double])
@pytest.mark.parametrize("wrap", [np.ctypeslib.as_array, memoryview, lambda array: array])
def test_ctypes_buffers_in_place(element, wrap):
    array = (element * 2 * 2)((1, 3), (8, 4))
    mask = np.ctypeslib.as_array((ctypes.c_bool * 2 * 1)((True, True)))
    axnorm.layer_norm(wrap(array), eps=0, mask=mask, out=wrap(array))
    assert [list(row) for row in array] == [[-1, 1], [1, -1]]


@pytest.mark.parametrize(
    "out", [np.zeros(2, "u1,f4")["f1"], np.zeros(2, "f4,u1")["f0"], np.zeros(2, [("a", "f4")])]
)
def test_misaligned_or_structured_output_is_refused(out):
    with pytest.raises(TypeError, match="aligned"):
        axnorm.layer_norm([1, 3], out=out)


@pytest.mark.parametrize("mask", [[0.9, 0.1], [0, -np.inf], [1, np.nan], torch.tensor([0.5, 1])])
@pytest.mark.parametrize(
    "function", [axnorm.mean_var, axnorm.layer_norm, axnorm.normalize, axnorm.Accumulator().update]
)
def test_float_mask_warns(function, mask):
    with pytest.warns(UserWarning, match="mask is a float array.*other than 0 and 1") as caught:
        function([0, 10], mask=mask)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("mask", [[1.0, -0.0, 1.0], [2, 0, 256], np.uint8([2, 0, 128])])
def test_other_masks_do_not_warn(mask):
    with warnings.catch_warnings(action="error"):
        assert_array_equal(axnorm.mean_var([0, 99, 10], mask=mask), [5, 25])


@pytest.mark.parametrize(
    ("function", "keyword", "hint"),
    [
        (axnorm.normalize, "axis", "it takes 'axes'"),
        (axnorm.normalize, "dim", "it takes 'axes'"),
        (axnorm.normalize, "groups", ""),
        (axnorm.layer_norm, "axis", "it takes 'trailing'.*'axes'"),
        (axnorm.layer_norm, "kind", ""),
        (axnorm.rms_norm, "weight", "it takes 'gamma'"),
        (axnorm.batch_norm, "axes", "it takes 'channel_axis'"),
        (axnorm.instance_norm, "sets", ""),
        (axnorm.mean_var, "axis", "it takes 'axes'"),
        (axnorm.mean_var, "ddof", "it takes 'correction'"),
        (axnorm.Accumulator, "axis", "it takes 'axes'"),
    ],
)
def test_unknown_keyword(function, keyword, hint):
    with pytest.raises(TypeError, match=rf"^{function.__name__}\(\) .*'{keyword}'.*{hint}"):
        function(np.ones((2, 3)), **{keyword: 0})
