"""Sends each call down the cheapest path that is right for it."""

import torch
from torch import Tensor
from torch.autograd import forward_ad

from axnorm._op import Activation, Axes, Kind, MaskMode, Op, listed
from axnorm.torch import _eager, _kernels, _traced

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def check_supported(x: Tensor) -> None:
    if not x.is_cpu:
        raise NotImplementedError(f"axnorm runs on the CPU only, but the input is on {x.device}")
    if x.is_nested or x.layout != torch.strided:
        raise NotImplementedError("axnorm takes dense tensors only, not sparse or nested ones")


def _is_traced(x: Tensor) -> bool:
    """Whether something is recording operators, and would miss a write through a pointer."""
    return (
        torch.compiler.is_compiling()
        or type(x) not in _PLAIN_TYPES
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._is_tracing()
    )


def _needs_autograd(x: Tensor, gamma: Tensor | None, beta: Tensor | None) -> bool:
    if forward_ad._current_level >= 0:  # so that a tangent is refused rather than dropped
        return True
    return torch.is_grad_enabled() and (
        x.requires_grad
        or (gamma is not None and gamma.requires_grad)
        or (beta is not None and beta.requires_grad)
    )


def apply(
    op: Op,
    x: Tensor,
    gamma: Tensor | None,
    beta: Tensor | None,
    mask: Tensor | None,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    ranks: _kernels.Ranks | None = None,
) -> Tensor:
    if mask is not None:
        mask = mask.bool()
    if ranks is None and _is_traced(x):
        return _traced.apply(op, (x, gamma, beta, mask, running_mean, running_var))
    if torch._C._are_functorch_transforms_active():
        raise NotImplementedError("axnorm does not support torch.func; use torch.nn's layer")
    if x.is_neg():  # a lazily negated view, which DLPack cannot describe
        x = x.resolve_neg()
    inputs = (x, gamma, beta, mask, running_mean, running_var)
    if _needs_autograd(x, gamma, beta):
        y: Tensor = _eager.Norm.apply(op, ranks, *inputs)
        return y
    return _kernels.forward(op, inputs, (), ranks)


def _as_tensor(value: Tensor | float | None) -> Tensor | None:
    if value is None or isinstance(value, Tensor):
        return value
    return torch.tensor(value, dtype=torch.float64)


def normalize(
    x: Tensor,
    axes: Axes = -1,
    gamma: Tensor | float | None = None,
    beta: Tensor | float | None = None,
    eps: float = 1e-5,
    mask: Tensor | None = None,
    *,
    kind: Kind = "standard",
    activation: Activation = None,
    gamma_offset: float = 0.0,
    mask_mode: MaskMode = "zero",
) -> Tensor:
    """`axnorm.normalize` for tensors, with gradients for x, gamma and beta.

    Returns a tensor with x's type and order in memory.
    """
    check_supported(x)
    op = Op(
        "axes",
        listed(axes, x.dim()),
        eps,
        kind,
        gamma_offset=gamma_offset,
        activation=activation,
        mask_mode=mask_mode,
    )
    return apply(op, x, _as_tensor(gamma), _as_tensor(beta), mask)
