"""Any op in elementary operators, for what has no stock norm: masks, ranks and listed axes."""

import torch
from torch import Tensor

from axnorm._op import Op
from axnorm.torch._kernels import Inputs, arithmetic_type
from axnorm.torch._ranks import Ranks


def _reduced_axes(op: Op, rank: int) -> list[int]:
    """For group norm, those of x with its channels split into groups."""
    if op.sets == "trailing":
        return list(range(rank - op.axes[0], rank))
    if op.sets == "channel":
        return [0, *range(2, rank)]
    if op.sets == "group":
        return list(range(2, rank + 1))
    if op.sets == "instance":
        return list(range(2, rank))
    return list(op.axes)


def _aligned(op: Op, parameter: Tensor, x: Tensor) -> Tensor:
    """`parameter` with its axes under x's, by the library's rules."""
    parameter = parameter.to(x.dtype)
    if op.sets == "trailing" or parameter.dim() == x.dim():
        return parameter
    if parameter.numel() == 1:
        return parameter.reshape(())
    if parameter.dim() != 1 or len(op.axes) != 1:
        raise ValueError(
            f"a parameter has shape {list(parameter.shape)}; expected one element, or x's rank"
        )
    return parameter.reshape([-1] + [1] * (x.dim() - 1 - op.axes[0] % x.dim()))


def _update(op: Op, running: Tensor | None, batch: Tensor, known: Tensor) -> None:
    if running is not None:
        per_set = (-1, running.numel())  # a row for each sample of an instance norm
        moved = (1 - op.momentum) * running + op.momentum * batch.detach().reshape(per_set)
        running.copy_(torch.where(known.reshape(per_set), moved, running).mean(0))


def _standardize(op: Op, x: Tensor, mask: Tensor, inputs: Inputs, ranks: Ranks | None) -> Tensor:
    """xhat by the batch's statistics, which are folded into the running ones."""
    shape, axes = x.shape, _reduced_axes(op, x.dim())
    if op.sets == "group":
        x, mask = (t.unflatten(1, (op.groups, shape[1] // op.groups)) for t in (x, mask))

    def total(values: Tensor) -> Tensor:
        values = torch.where(mask, values, 0)
        values = values.sum(axes, keepdim=True) if axes else values
        return values if ranks is None else ranks.total(values)

    count = total(torch.ones_like(x))
    divisor = count.clamp(min=1)
    if op.kind == "standard":
        mean = total(x) / divisor
        x = x - mean
        _update(op, inputs[4], mean, count > 0)
    squares = total(torch.where(mask, x, 0).square())
    _update(op, inputs[5], squares / (count - op.running_correction), count > op.running_correction)
    spread = squares.clamp(min=op.eps**2) if op.kind == "l2" else squares / divisor + op.eps
    usable = (spread != 0) & (count > 0)
    # The inner `where` keeps an infinite derivative out of backward.
    return (x * torch.where(usable, torch.where(usable, spread, 1).rsqrt(), 0)).reshape(shape)


def normalize(op: Op, inputs: Inputs, ranks: Ranks | None) -> Tensor:
    """xhat * gamma + beta, in the type of the arithmetic. Writes the running statistics."""
    x, gamma, beta, mask, running_mean, running_var, _ = inputs
    if not x.is_floating_point():
        raise TypeError(f"x has dtype {x.dtype}; expected a float type")
    if op.kind not in ("standard", "rms", "l2"):
        raise ValueError(f"kind is {op.kind!r}; expected 'standard', 'rms' or 'l2'")
    if mask is None:
        mask = torch.ones_like(x, dtype=torch.bool)
    elif mask.dim() != x.dim():
        raise ValueError(f"mask has {mask.dim()} axes; expected x's {x.dim()}")
    x, mask = x.to(arithmetic_type(x)), mask.expand(x.shape)
    if op.mask_mode == "zero":
        x = torch.where(mask, x, 0)
    if not op.frozen:
        y = _standardize(op, x, mask, inputs, ranks)
    elif running_mean is None or running_var is None:
        raise RuntimeError("running_mean and running_var must be given in evaluation")
    else:
        y = (x - _aligned(op, running_mean, x)) * (_aligned(op, running_var, x) + op.eps).rsqrt()
    if gamma is not None:
        y = y * _aligned(op, gamma, x)
    return y if beta is None else y + _aligned(op, beta, x)
