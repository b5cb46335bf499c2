"""Builds one of our layers beside PyTorch's, and compares the two."""

import torch
from torch import nn

import axnorm.torch as axt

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
