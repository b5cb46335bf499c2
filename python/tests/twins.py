"""Builds one of our layers beside PyTorch's, and compares the two."""

from contextlib import contextmanager
from functools import partial

import pytest
import torch
from torch import nn

import axnorm.torch as axt
from axnorm import _core

# Name, constructor arguments and input shape.
LAYERS = [
    ("LayerNorm", (37,), (3, 5, 37)),
    ("LayerNorm", ((4, 5),), (2, 3, 4, 5)),
    ("RMSNorm", (37,), (3, 5, 37)),
    ("RMSNorm", ((4, 5),), (2, 3, 4, 5)),
    ("BatchNorm1d", (6,), (9, 6)),
    ("BatchNorm1d", (6,), (3, 6, 5)),
    ("BatchNorm2d", (6,), (3, 6, 4, 5)),
    ("BatchNorm3d", (6,), (2, 6, 2, 3, 4)),
    ("SyncBatchNorm", (6,), (3, 6, 4, 5)),
    ("GroupNorm", (2, 6), (3, 6, 4, 5)),
    ("InstanceNorm1d", (6,), (3, 6, 11)),
    ("InstanceNorm1d", (6,), (6, 11)),
    ("InstanceNorm2d", (6,), (3, 6, 4, 5)),
    ("InstanceNorm3d", (6,), (2, 6, 2, 3, 4)),
]

# Of the largest value. PyTorch's own 16-bit results are rounded several times.
TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def randomize(module):
    with torch.no_grad():
        for tensor in module.state_dict().values():
            if tensor.is_floating_point():
                tensor.uniform_(0.5, 1.5)
    return module


def twins(name, arguments, **options):
    stock = randomize(getattr(nn, name)(*arguments, **options))
    ours = getattr(axt, name)(*arguments, **options)
    ours.load_state_dict(stock.state_dict())
    return stock, ours


def step(module, x, dy, *rest):
    """Everything that a forward and a backward pass produce, by name."""
    x = x.detach().requires_grad_()
    module.zero_grad()
    y = module(x, *rest)
    y.backward(dy)
    gradients = {f"d {name}": parameter.grad for name, parameter in module.named_parameters()}
    return {"y": y.detach(), "dx": x.grad, **gradients, **module.state_dict()}


def assert_agree(got, expected, tolerance=1e-5):
    assert len(got) == len(expected)
    for (name, value), ours in zip(expected.items(), got.values(), strict=True):
        largest = max(1.0, value.abs().max().item()) if value.numel() else 1.0
        torch.testing.assert_close(
            ours, value, rtol=0, atol=tolerance * largest, msg=lambda why, n=name: f"{n}: {why}"
        )


@contextmanager
def kernel_calls():
    """Lists the direction and the op of each call that the library has carried out."""
    calls = []

    def record(name, call, op, *rest):
        result = call(op, *rest)
        if name != "torch_inference" or result is not None:
            calls.append(("backward" if name == "backward" else "forward", op))
        return result

    with pytest.MonkeyPatch.context() as patch:
        for name in ("forward", "backward", "torch_inference"):
            patch.setattr(_core, name, partial(record, name, getattr(_core, name)))
        yield calls


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


class Unknown(torch.Tensor):
    """A subclass, which sends a layer to PyTorch's operators."""
