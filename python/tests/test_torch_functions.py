"""The functions and the layers' activations, on the kernels and on PyTorch's operators."""

import copy
from functools import partial

import pytest
import torch
from torch import nn
from torch.autograd import gradcheck, gradgradcheck
from torch.nn import functional as F

import axnorm.torch as axt
from twins import LAYERS, Unknown, assert_agree, channels_last, kernel_calls, step, twins

ACTIVATIONS = {
    "relu": nn.ReLU(inplace=True),
    "relu6": nn.ReLU6(),
    "silu": nn.SiLU(),
    "hardswish": nn.Hardswish(),
    "gelu": nn.GELU(),
    "leaky_relu": nn.LeakyReLU(0.2),
}
SHAPE = (3, 4, 4)

# Each takes the namespace, x, a weight, a bias, and the running mean and variance.
FUNCTIONS = {
    "layer": lambda f, x, w, b, m, v, **k: f.layer_norm(x, (4,), w, b, **k),
    "rms": lambda f, x, w, b, m, v, **k: f.rms_norm(x, [4], w * b, **k),
    "group": lambda f, x, w, b, m, v, **k: f.group_norm(x, 2, w, b, **k),
    "batch": lambda f, x, w, b, m, v, **k: f.batch_norm(x, m, v, w, b, True, 0.3, **k),
    "frozen": lambda f, x, w, b, m, v, **k: f.batch_norm(x, m, v, w, b, **k),
    "instance": lambda f, x, w, b, m, v, **k: f.instance_norm(x, m, v, w, b, **k),
}
every_function = pytest.mark.parametrize("function", FUNCTIONS)


def leaves(*shapes):
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def running():
    return torch.full((4,), 0.25, dtype=torch.float64), torch.full((4,), 2, dtype=torch.float64)


@every_function
@pytest.mark.parametrize("activation", [None, *ACTIVATIONS])
@pytest.mark.parametrize("residual_shape", [SHAPE, (1, 4, 1)])
@pytest.mark.parametrize("on_kernels", [True, False])
def test_fused_equals_written_out(function, activation, residual_shape, on_kernels):
    inputs = x, w, b, residual, post_add = leaves(SHAPE, 4, 4, residual_shape, SHAPE)
    norm, ours, theirs = FUNCTIONS[function], running(), running()
    total = x + residual
    y = ACTIVATIONS.get(activation, nn.Identity())(norm(F, total, 3 * w, b, *theirs) + post_add)
    extras = {"activation": activation, "negative_slope": 0.2, "post_add": post_add}
    douts = tuple(torch.randn(2, *SHAPE, dtype=torch.float64))
    with kernel_calls() as calls:
        given = x if on_kernels else x.as_subclass(Unknown)
        outputs = norm(axt, given, 3 * w, b, *ours, residual=residual, **extras)
        got = *outputs, *torch.autograd.grad(outputs, inputs, douts), *ours
    assert len(calls) == 2 * on_kernels
    expected = y, total, *torch.autograd.grad((y, total), inputs, douts), *theirs
    torch.testing.assert_close([t.as_subclass(torch.Tensor) for t in got], list(expected))


@every_function
@pytest.mark.parametrize("masked", [False, True])
def test_higher_derivatives(function, masked):
    mask = torch.rand(SHAPE) < 0.8 if masked else None

    def run(x, w, b, residual):
        # Operands made from each other must not be counted twice.
        extras = {"mask": mask, "activation": "silu", "residual": residual, "post_add": x}
        return FUNCTIONS[function](axt, x, w + x.mean(), b, *running(), **extras)

    inputs = leaves(SHAPE, 4, 4, SHAPE)
    assert gradcheck(run, inputs, fast_mode=True, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(run, inputs, fast_mode=True)


@pytest.mark.parametrize(("name", "arguments", "shape"), LAYERS)
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("layout", [torch.clone, channels_last])
def test_masks_off_the_kernels(name, arguments, shape, training, layout):
    options = {"affine": True, "track_running_stats": True} if "Instance" in name else {}
    layer = getattr(axt, name)(*arguments, activation="silu", **options).train(training).double()
    twin, mask = copy.deepcopy(layer), torch.rand(shape) < 0.7
    mask[1] = False  # sets with no element, and with one
    mask[0].view(-1)[1:] = False
    x, dy = (layout(t.masked_fill(~mask, torch.nan)) for t in torch.randn(2, *shape).double())
    expected = step(layer, x, dy, mask)
    with kernel_calls() as calls:
        got = step(twin, x, dy, mask.as_subclass(Unknown))
    assert not calls and got["y"].stride() == expected["y"].stride()
    assert_agree({key: t.as_subclass(torch.Tensor) for key, t in got.items()}, expected, 1e-10)


@pytest.mark.parametrize("kind", ["standard", "rms", "l2"])
@pytest.mark.parametrize("mask_mode", ["zero", "stats_only"])
@pytest.mark.parametrize(("axes", "gamma_shape"), [((0, 2), (3, 1, 4)), (1, (4,)), ((), ())])
def test_normalize_off_the_kernels(kind, mask_mode, axes, gamma_shape):
    x, gamma = leaves(SHAPE, gamma_shape)
    options = {"kind": kind, "mask_mode": mask_mode, "gamma_offset": 1, "mask": x > -0.5}
    norm = partial(axt.normalize, axes=axes, gamma=gamma, beta=0.1, **options)
    y, pull_back = torch.func.vjp(norm, x)
    expected = norm(x)
    torch.testing.assert_close((y, *pull_back(x)), (expected, *torch.autograd.grad(expected, x, x)))


@pytest.mark.parametrize("kind", [torch.Tensor, Unknown])
@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"activation": "tanh"}, ValueError),
        ({"kind": "l1"}, ValueError),
        ({"mask_mode": "none"}, ValueError),
        ({"mask": torch.ones(4, dtype=torch.bool)}, ValueError),
        ({"gamma": torch.ones(4, 4)}, ValueError),
        ({"colour": 1}, TypeError),
    ],
)
def test_bad_arguments(kind, options, error):
    with pytest.raises(error):
        axt.normalize(torch.ones(SHAPE).as_subclass(kind), **options)


def test_integers_are_refused():
    with pytest.raises(TypeError, match="uint8"), torch.no_grad():
        axt.normalize(torch.ones(SHAPE, dtype=torch.uint8))


@pytest.mark.parametrize(("name", "arguments", "shape"), LAYERS)
@pytest.mark.parametrize("kind", [torch.Tensor, Unknown])
def test_what_only_we_accept(name, arguments, shape, kind):
    stock, ours = twins(name, arguments, dtype=torch.float64, eps=1e-30)
    ours.eps, x = 0, torch.randn(shape)
    y = ours(x.as_subclass(kind)).as_subclass(torch.Tensor)
    torch.testing.assert_close(y, stock(x.double()).float())
    assert_agree(ours.state_dict(), stock.state_dict())


@pytest.mark.parametrize("name", ["BatchNorm1d", "InstanceNorm1d"])
@pytest.mark.parametrize("momentum", [0.5, None])
@pytest.mark.parametrize("masked", [False, True])
def test_non_finite_batches_off_the_kernels(name, momentum, masked):
    layer = getattr(axt, name)(2, momentum=momentum, track_running_stats=True)
    twin, x = copy.deepcopy(layer), torch.randn(3, 2, 5)
    x[0, 0, 0] = torch.inf
    mask = torch.ones_like(x, dtype=torch.bool) if masked else None
    layer(x, mask)
    twin(x.as_subclass(Unknown), mask)
    assert (twin.running_mean[0], twin.running_var[0]) == (0, 1)
    assert_agree(twin.state_dict(), layer.state_dict())


@pytest.mark.parametrize(("name", "arguments", "shape"), LAYERS[::3])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_of_layers_and_of_sequences(name, arguments, shape, activation):
    norm, _ = twins(name, arguments)
    stock = nn.Sequential(norm, ACTIVATIONS[activation])
    layer = getattr(axt, name)(*arguments, activation=activation, negative_slope=0.2)
    layer.load_state_dict(norm.state_dict())
    fused = axt.replace_norms(copy.deepcopy(stock), fuse=True)
    assert list(fused.state_dict()) == list(stock.state_dict())
    assert f"activation='{activation}'" in repr(layer)
    x, dy = torch.randn(2, *shape)
    expected = step(stock, x, dy)
    for ours in (layer, fused):
        with kernel_calls() as calls:
            assert_agree(step(ours, x, dy), expected)
        assert [op.activation for _, op in calls] == [activation] * 2
