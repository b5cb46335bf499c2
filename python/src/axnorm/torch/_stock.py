"""A call in PyTorch's own operators, for wherever the kernels cannot serve."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from axnorm._op import Op
from axnorm.torch import _activations, _formula, _kernels, _running
from axnorm.torch._kernels import Inputs
from axnorm.torch._ranks import Ranks


def fits(op: Op, inputs: Inputs, normalized_shape: Sequence[int]) -> bool:
    """False for shapes that the library would take, but on which the stock norm must rule."""
    x, gamma, beta, _, running_mean, running_var, _ = inputs
    shape = x.shape
    if op.sets == "trailing":
        return (
            shape[-op.axes[0] :] == normalized_shape
            and (gamma is None or gamma.shape == normalized_shape)
            and (beta is None or beta.shape == normalized_shape)
        )
    if op.sets == "axes":
        return True
    if len(shape) < 2 or shape[1] == 0:
        return False
    channels = shape[1:2]
    for per_channel in (gamma, beta, running_mean, running_var):
        if per_channel is not None and per_channel.shape != channels:
            return False
    if op.frozen:
        return True
    # PyTorch refuses statistics of one value.
    if op.sets == "group":
        return x.numel() != op.groups and 0 not in shape[2:]  # and empty samples
    return x.numel() != shape[1] * (shape[0] if op.sets == "instance" else 1) or x.numel() == 0


def _operator(op: Op, inputs: Inputs, shape: Any) -> Tensor:
    x, gamma, beta, _, mean, var, _ = inputs
    if op.sets == "trailing":
        if op.kind == "rms":
            return F.rms_norm(x, shape, gamma, op.eps)
        return F.layer_norm(x, shape, gamma, beta, op.eps)
    if op.sets == "group":
        return F.group_norm(x, op.groups, gamma, beta, op.eps)
    if op.sets == "instance":
        return F.instance_norm(x, mean, var, gamma, beta, not op.frozen, op.momentum, op.eps)
    if op.eps == 0 and not op.frozen and fits(op, inputs, shape):  # F.batch_norm refuses this eps
        return torch.batch_norm(x, gamma, beta, mean, var, True, op.momentum, 0.0, False)
    return F.batch_norm(x, mean, var, gamma, beta, not op.frozen, op.momentum, op.eps)


def _prepared(op: Op, inputs: Inputs) -> Inputs:
    """With types that PyTorch takes together, and drafts for the running statistics."""
    x, gamma, beta, mask, mean, var, post_add = inputs
    wide = _kernels.arithmetic_type(x)
    if op.gamma_offset and gamma is not None:
        gamma = gamma.to(wide) + op.gamma_offset
    given = [gamma, beta, mean, var]
    types = [t.dtype for t in given if t is not None]
    may_overflow = not op.frozen and var is not None and var.dtype == torch.float16
    if x.is_floating_point() and (may_overflow or any(dtype != x.dtype for dtype in types)):
        gamma, beta, mean, var = (
            t.to(wide) if t is not None and t.is_floating_point() and t.dtype != wide else t
            for t in given
        )
    if not op.frozen:
        mean, var = (None if t is None else t.clone() for t in (mean, var))
    return x, gamma, beta, mask, mean, var, post_add


def _laid_out(op: Op, y: Tensor, x: Tensor) -> Tensor:
    """The formula's y in the type and the layout that the kernels would give it."""
    if op.sets == "axes":
        return y.to(x.dtype)
    layout = _kernels.output_layout(op, x)
    if layout == torch.contiguous_format:
        return y.to(x.dtype).contiguous()
    return y.to(x.dtype).movedim(1, -1).contiguous().movedim(-1, 1)  # vmap allows no other way


def forward(
    op: Op,
    inputs: Inputs,
    normalized_shape: Sequence[int],
    ranks: Ranks | None = None,
    counter: Tensor | None = None,
) -> Tensor:
    _activations.check(op.activation)
    if op.mask_mode not in ("zero", "stats_only"):
        raise ValueError(f"mask_mode is {op.mask_mode!r}; expected 'zero' or 'stats_only'")
    x, _, _, mask, _, _, post_add = prepared = _prepared(op, inputs)
    by_formula = mask is not None or ranks is not None or op.sets == "axes"
    if by_formula and ranks is None and not fits(op, inputs, normalized_shape):
        _operator(op, _prepared(op, inputs), normalized_shape)  # for its exception
    if by_formula:
        y = _formula.normalize(op, prepared, ranks)
    else:
        y = _operator(op, prepared, normalized_shape)

    drafts = [t for t in prepared[4:6] if t is not None]
    if drafts and not op.frozen:
        finite = drafts[0].isfinite() & drafts[-1].isfinite()
        _running.keep(inputs[4:6], prepared[4:6], finite, counter)

    if post_add is not None:
        y = (y + post_add).to(y.dtype)
    if mask is not None and op.mask_mode == "zero":  # each activation takes 0 to 0
        y = torch.where(mask, y, 0)
    if op.activation is not None:
        y = _activations.activate(y, op.activation, op.negative_slope)
    return _laid_out(op, y, x) if by_formula else y


def backward(
    op: Op, dy: Tensor, inputs: Inputs, wanted: Sequence[bool], ranks: Ranks | None = None
) -> list[Tensor | None]:
    """`_kernels.backward`, by running forward again. It can be traced and differentiated."""
    create_graph = torch.is_grad_enabled()
    operands: Any = list(inputs)
    places = [place for place, want in zip((0, 1, 2, 6), wanted, strict=True) if want]
    with torch.enable_grad():
        for place in places:
            # A view of its own stops autograd here, even if one operand was made from another.
            operand = operands[place]
            operand = operand if operand.requires_grad else operand.detach().requires_grad_()
            operands[place] = operand.view_as(operand)
        normalized_shape = inputs[0].shape[-op.axes[0] :] if op.sets == "trailing" else ()
        y = forward(op, tuple(operands), normalized_shape, ranks)
        sources = [operands[place] for place in places]
        found = iter(torch.autograd.grad(y, sources, dy, create_graph=create_graph))
    return [next(found) if want else None for want in wanted]
