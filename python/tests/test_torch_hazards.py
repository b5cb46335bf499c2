"""Inputs and call orders on which a kernel behind PyTorch's back could crash, or be wrong."""

import copy
import io

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import axnorm.torch as axt
from twins import LAYERS, assert_agree, step, twins

every_layer = pytest.mark.parametrize(("name", "arguments", "shape"), LAYERS)


def full_twins(name, arguments):
    """With parameters and running statistics, where the layer can have them."""
    options = {"affine": True, "track_running_stats": True} if "Instance" in name else {}
    return twins(name, arguments, **options)


def negated(tensor):
    """The same values, behind a lazy negation."""
    view = torch.complex(tensor, -tensor).conj().imag
    assert view.is_neg()
    return view


def test_gradient_without_storage(run_python):
    program = """
import torch, axnorm.torch as axt
for layer in (axt.LayerNorm(8), axt.RMSNorm(8), axt.BatchNorm1d(8), axt.GroupNorm(2, 8)):
    x = torch.randn(3, 8, requires_grad=True)
    torch.cat([torch.randn(3, 8), layer(x)]).sgn().sum().backward()
    zeros = torch._efficientzerotensor(6, 8)[3:]
    with torch.no_grad():
        print(x.grad.any().item(), layer.weight.grad.any().item(), layer(zeros).any().item())
"""
    assert run_python("-c", program).split() == ["False"] * 12


@every_layer
@pytest.mark.parametrize("pre_dispatch", [False, True])
def test_make_fx_sees_forward(name, arguments, shape, pre_dispatch):
    stock, ours = full_twins(name, arguments)
    example, x = torch.randn(2, *shape)
    graph = make_fx(ours, pre_dispatch=pre_dispatch)(example)
    stock(example)
    torch.testing.assert_close(graph(x), stock(x))
    assert_agree(ours.state_dict(), stock.state_dict())


@every_layer
@pytest.mark.parametrize("pre_dispatch", [False, True])
def test_make_fx_sees_backward_of_an_eager_graph(name, arguments, shape, pre_dispatch):
    x, example, dy = (torch.randn(shape) for _ in range(3))
    x.requires_grad_()
    expected, y = (layer(x) for layer in full_twins(name, arguments))

    def backward(dy):
        return torch.autograd.grad(y, x, dy, retain_graph=True)

    graph = make_fx(backward, pre_dispatch=pre_dispatch)(example)
    torch.testing.assert_close(graph(dy), torch.autograd.grad(expected, x, dy))


@every_layer
@pytest.mark.parametrize("training", [True, False])
def test_lazily_negated_operands(name, arguments, shape, training):
    stock, ours = full_twins(name, arguments)
    for key, tensor in ours.state_dict().items():
        if tensor.is_floating_point():
            wrap = nn.Parameter if key in ("weight", "bias") else lambda same: same
            setattr(ours, key, wrap(negated(tensor)))
    x, dy = torch.randn(2, *shape)
    got = step(ours.train(training), negated(x), negated(dy))
    assert_agree(got, step(stock.train(training), x, dy))
    with torch.no_grad():
        torch.testing.assert_close(ours(x), stock(x))


@pytest.mark.parametrize("name", ["BatchNorm1d", "InstanceNorm1d"])
def test_training_between_an_evaluation_and_its_backward(name):
    layer = getattr(axt, name)(1, eps=0, momentum=1, track_running_stats=True)
    x = torch.ones(1, 1, 3, requires_grad=True)
    y = layer.eval()(x)
    layer.train()(torch.tensor([[[-10.0, 0, 10]]]))
    y.sum().backward()
    assert x.grad.tolist() == [[[1, 1, 1]]]


@pytest.mark.parametrize("buffer", ["running_mean", "running_var"])
def test_autograd_sees_the_write_to_running_statistics(buffer):
    layer, w = axt.BatchNorm1d(2), torch.ones(2, requires_grad=True)
    product = w * getattr(layer, buffer)
    layer(torch.randn(4, 2))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


@pytest.mark.parametrize("bad", [torch.inf, torch.nan])
def test_cumulative_average_skips_a_non_finite_batch(bad):
    layer = axt.BatchNorm1d(2, momentum=None)
    layer(torch.tensor([[bad, 100], [1, 300]]))
    layer(torch.tensor([[9.0, 9], [11, 11]]))
    assert layer.running_mean.tolist() == [10, 10]
    assert layer.running_var.tolist() == [2, 2]
    assert layer.num_batches_tracked == 1


def test_one_non_finite_sample_leaves_its_channel_of_an_instance_norm():
    layer = axt.InstanceNorm1d(2, momentum=1, track_running_stats=True)
    layer(torch.tensor([[[torch.nan, 1], [9, 11]], [[9, 11], [9, 11]]]))
    assert (layer.running_mean.tolist(), layer.running_var.tolist()) == ([0, 10], [1, 2])


@every_layer
@pytest.mark.parametrize("training", [True, False])
def test_exported_program_loads(name, arguments, shape, training):
    stock, ours = full_twins(name, arguments)
    example, x = torch.randn(2, *shape)
    file = io.BytesIO()
    torch.export.save(torch.export.export(ours.train(training), (example,)), file)
    loaded = torch.export.load(file).module()
    torch.testing.assert_close(loaded(x), stock.train(training)(x))
    assert_agree(loaded.state_dict(), stock.state_dict())


def test_convert_sync_batchnorm_names_what_it_leaves():
    class Doubled(nn.BatchNorm1d):
        def forward(self, x):
            return 2 * super().forward(x)

    patched = nn.BatchNorm2d(4)
    patched.forward = copy.copy
    model = nn.Sequential(Doubled(4), nn.LazyBatchNorm3d(), patched, nn.BatchNorm1d(4))
    with pytest.warns(UserWarning, match="(?s)Doubled.*LazyBatchNorm3d.*BatchNorm2d"):
        axt.SyncBatchNorm.convert_sync_batchnorm(model)


def test_additive_mask_warns():
    with pytest.warns(UserWarning, match="other than 0 and 1"):
        axt.LayerNorm(2)(torch.ones(1, 2), torch.tensor([[0, -torch.inf]]))


@pytest.mark.parametrize(("name", "arguments"), [("BatchNorm2d", (6,)), ("GroupNorm", (2, 6))])
def test_feature_maps_far_from_zero_train_on_a_float64_mean(name, arguments):
    stock, ours = twins(name, arguments)
    x, dy = torch.randn(3, 6, 9, 9) + 1e5, torch.randn(3, 6, 9, 9)
    *_, mean, rstd = ours(x).grad_fn.saved_tensors
    assert (mean.dtype, rstd.dtype) == (torch.float64, torch.float32)
    exact = step(stock.double(), x.double(), dy.double())
    got = step(ours, x, dy)
    for key in ("y", "dx", "d weight", "d bias"):
        assert_agree({key: got[key].double()}, {key: exact[key]})
