"""Norm classes of other libraries: those that are converted, and those that only look alike."""

import copy
import pickle

import pytest
import torch
from torch import nn

import axnorm.torch as axt
import foreign_norms as foreign
from twins import TOLERANCES, Unknown, assert_agree, channels_last, kernel_calls, randomize, step

CLASSES = [
    (foreign.ScaledRMSNorm, (2, 5, 6)),
    (foreign.OffsetRMSNorm, (2, 3, 5, 6)),
    (foreign.RenamedLayerNorm, (5, 6)),
    (foreign.ChannelLayerNorm, (2, 6, 3, 5)),
    (foreign.BatchNormAct, (4, 6, 5)),
    (foreign.GroupNormAct, (2, 6, 3, 5)),
]
every_class = pytest.mark.parametrize(("cls", "shape"), CLASSES)


def pair(cls, fuse=False):
    stock = randomize(cls(6))
    return stock, axt.replace_norms(copy.deepcopy(stock), fuse)


@every_class
@pytest.mark.parametrize("fuse", [False, True])
def test_computes_the_same_on_the_kernels(cls, shape, fuse):
    stock, ours = pair(cls, fuse)
    assert isinstance(ours, cls) and type(ours).__name__ == cls.__name__
    fused = fuse and hasattr(stock, "act")
    assert bool(axt.summary(ours).fused) == fused
    for dtype, layout, training in [
        (torch.float32, torch.clone, True),
        (torch.float32, channels_last, False),
        (torch.bfloat16, channels_last, False),
    ]:
        x, dy = (layout(torch.randn(shape, dtype=dtype)) for _ in range(2))
        with kernel_calls() as calls:
            expected, got = (step(m.to(dtype).train(training), x, dy) for m in (stock, ours))
        assert [op.activation is not None for _, op in calls] == [fused, fused]
        assert_agree(got, expected, TOLERANCES[dtype])
        assert got["y"].stride() == expected["y"].stride()


@every_class
def test_keeps_the_type_of_a_mixed_call(cls, shape):
    stock, ours = pair(cls)
    x = torch.randn(shape).bfloat16()
    assert_agree({"y": ours(x)}, {"y": stock(x)}, TOLERANCES[torch.bfloat16])


@every_class
@pytest.mark.parametrize("wrong", [(), (7,), (2, 7, 7), (2, 7, 7, 7), (2, 6, 1, 1, 1, 7)])
def test_refuses_as_the_class_does(cls, shape, wrong):
    def outcome(layer):
        try:
            return layer(torch.ones(wrong)).shape
        except Exception as error:
            return type(error)

    stock, ours = pair(cls)
    assert outcome(ours) == outcome(stock)


@every_class
def test_copies_and_restoring(cls, shape):
    stock, ours = pair(cls, fuse=True)
    x = torch.randn(shape)
    for twin in (copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))):
        with kernel_calls() as calls:
            torch.testing.assert_close(twin(x), stock(x))
        assert len(calls) == 1
    axt.restore_norms(ours)
    assert type(ours) is cls and vars(ours).keys() == vars(stock).keys()


@every_class
def test_converts_on_the_meta_device(cls, shape):
    stock, x = randomize(cls(6)), torch.randn(shape)
    with torch.device("meta"), torch.inference_mode():
        ours = axt.replace_norms(cls(6))
    ours.load_state_dict(copy.deepcopy(stock.state_dict()), assign=True)
    with kernel_calls() as calls, torch.no_grad():
        torch.testing.assert_close(ours(x), stock(x))
    assert len(calls) == 1


def test_the_check_leaves_no_trace():
    layer, seen = foreign.BatchNormAct(6), []
    for module in layer.modules():
        module.register_forward_hook(lambda *arguments: seen.append(arguments))
    state, generator = copy.deepcopy(layer.state_dict()), torch.get_rng_state()
    axt.replace_norms(layer)
    assert not seen and torch.equal(torch.get_rng_state(), generator)
    assert_agree(layer.state_dict(), state, tolerance=0)


def test_input_by_keyword():
    stock, ours = pair(foreign.ScaledRMSNorm)
    x = torch.randn(2, 6)
    torch.testing.assert_close(ours(states=x), stock(states=x))


def test_running_statistics_are_guarded_off_the_kernels():
    stock, ours = pair(foreign.BatchNormAct)
    ours(torch.full((4, 6), torch.nan).as_subclass(Unknown))
    assert torch.equal(ours.running_var, stock.running_var)


def rms(x, eps=1e-6):
    return (x.square().mean(-1, keepdim=True) + eps).sqrt()


IMPOSTORS = {
    "eps outside the root": lambda self, x: x / (rms(x, 0) + 1e-6) * self.weight,
    "no weight": lambda self, x: x / rms(x) + 0 * self.weight,
    "a clamp": lambda self, x: x.clamp(-50, 50) / rms(x.clamp(-50, 50)) * self.weight,
    "a detached scale": lambda self, x: x / rms(x).detach() * self.weight,
    "dropout": lambda self, x: torch.dropout(x / rms(x), 0.5, self.training) * self.weight,
    "another layout": lambda self, x: (x / rms(x) * self.weight).mT.contiguous().mT,
    "a record": lambda self, x: setattr(self, "last", x) or x / rms(x) * self.weight,
    "a pair": lambda self, x: (x / rms(x) * self.weight, x),
    "a gate": lambda self, x, gate=1: x / rms(x) * self.weight * gate,
}


@pytest.mark.parametrize("flaw", IMPOSTORS)
def test_impostors_are_left(flaw):
    cls = type("LlamaRMSNorm", (foreign.ScaledRMSNorm,), {"forward": IMPOSTORS[flaw]})
    with pytest.warns(UserWarning, match="converted nothing"):
        layer = axt.replace_norms(cls(6))
    assert type(layer) is cls and "LlamaRMSNorm (its forward" in axt.summary(layer).left[""]


def test_register_norm():
    class Unit(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.rand(6))

        def forward(self, x):
            return nn.functional.normalize(x, dim=-1) * self.gain

    axt.register_norm(Unit, lambda layer, x: axt.normalize(x, -1, layer.gain))
    with pytest.warns(UserWarning, match="registered function does not compute"):
        axt.replace_norms(Unit())

    axt.register_norm(Unit, lambda m, x: axt.normalize(x, -1, m.gain, eps=1e-12, kind="l2"))
    stock, (x, dy) = Unit(), torch.randn(2, 3, 6)
    ours = axt.replace_norms(copy.deepcopy(stock))
    with kernel_calls() as calls:
        assert_agree(step(ours, x, dy), step(stock, x, dy))
    assert len(calls) == 2
    with pytest.raises(TypeError, match="subclass"):
        axt.register_norm(stock, print)
