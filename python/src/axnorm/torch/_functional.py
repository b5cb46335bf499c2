"""The norms as functions with autograd. The named ones start as torch.nn.functional's do."""

from collections.abc import Sequence
from typing import Any, Unpack

import torch
from torch import Tensor

from axnorm._op import Axes, Kind, Op, listed
from axnorm.torch._dispatch import Extras, apply
from axnorm.torch._kernels import arithmetic_type


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    **extras: Unpack[Extras],
) -> Any:
    """`torch.nn.functional.layer_norm`, with the keywords of `Extras`."""
    op = Op("trailing", (len(normalized_shape),), eps)
    return apply(op, input, weight, bias, tuple(normalized_shape), extras)


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    **extras: Unpack[Extras],
) -> Any:
    """`torch.nn.functional.rms_norm`, with the keywords of `Extras`."""
    if eps is None:
        wide = input.dtype == torch.complex128
        eps = torch.finfo(torch.float64 if wide else arithmetic_type(input)).eps
    op = Op("trailing", (len(normalized_shape),), eps, "rms")
    return apply(op, input, weight, None, tuple(normalized_shape), extras)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    **extras: Unpack[Extras],
) -> Any:
    """`torch.nn.functional.group_norm`, with the keywords of `Extras`."""
    return apply(Op("group", (1,), eps, "standard", num_groups), input, weight, bias, (), extras)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    **extras: Unpack[Extras],
) -> Any:
    """`torch.nn.functional.batch_norm`, with the keywords of `Extras`."""
    op = Op("channel", (1,), eps, "standard", 0, not training, momentum)
    return apply(op, input, weight, bias, (), extras, running_mean, running_var)


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
    **extras: Unpack[Extras],
) -> Any:
    """`torch.nn.functional.instance_norm`, with the keywords of `Extras`."""
    op = Op("instance", (1,), eps, "standard", 0, not use_input_stats, momentum)
    return apply(op, input, weight, bias, (), extras, running_mean, running_var)


def _as_tensor(value: Tensor | float | None) -> Tensor | None:
    if value is None or isinstance(value, Tensor):
        return value
    return torch.tensor(value, dtype=torch.float64, device="cpu")


def normalize(
    x: Tensor,
    axes: Axes = -1,
    gamma: Tensor | float | None = None,
    beta: Tensor | float | None = None,
    eps: float = 1e-5,
    mask: Tensor | None = None,
    *,
    kind: Kind = "standard",
    **extras: Any,
) -> Any:
    """`axnorm.normalize` for tensors, with autograd and the keywords of `Extras`.

    y has x's type and order in memory.
    """
    op = Op("axes", listed(axes, x.dim()), eps, kind)
    given: Any = {"mask": mask, **extras}
    return apply(op, x, _as_tensor(gamma), _as_tensor(beta), (), given)
