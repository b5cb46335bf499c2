"""Sends each call down the cheapest path that is right for it."""

import warnings
from collections.abc import Sequence
from typing import Any, TypedDict

import torch
from torch import Tensor
from torch.autograd import forward_ad, profiler

from axnorm import _core
from axnorm._op import Activation, MaskMode, Op
from axnorm.torch import _eager, _kernels, _running, _stock, _traced
from axnorm.torch._activations import DEFAULT_SLOPE
from axnorm.torch._kernels import Inputs
from axnorm.torch._ranks import Ranks


class Extras(TypedDict, total=False):
    """The keywords of every function.

    y = activation(xhat * (weight + gamma_offset) + bias + post_add), where xhat is the normalized
    x + residual. With a `residual`, a function returns the pair of y and that sum.
    """

    mask: Tensor | None
    mask_mode: MaskMode
    activation: Activation
    negative_slope: float
    gamma_offset: float
    residual: Tensor | None
    post_add: Tensor | None


def _as_booleans(mask: Tensor) -> Tensor:
    readable = mask.is_floating_point() and _kernels.can_serve(mask, (mask,))
    if readable and ((mask != 0) & (mask != 1)).any():
        warnings.warn(
            "mask has values other than 0 and 1, and every nonzero one means 'counts'. It is "
            "neither a weight nor added to x; pass booleans",
            stacklevel=5,
        )
    return mask.bool()


def _unpack(
    op: Op,
    mask: Tensor | None = None,
    mask_mode: MaskMode = "zero",
    activation: Activation = None,
    negative_slope: float = DEFAULT_SLOPE,
    gamma_offset: float = 0.0,
    residual: Tensor | None = None,
    post_add: Tensor | None = None,
) -> tuple[Op, Tensor | None, Tensor | None, Tensor | None]:
    """Takes the `Extras`, and returns the op with their settings, and then their tensors."""
    if mask is not None and mask.dtype != torch.bool:
        mask = _as_booleans(mask)
    op = Op(*op[:8], gamma_offset, activation, mask_mode, negative_slope)
    return op, mask, residual, post_add


def _run(
    op: Op,
    inputs: Inputs,
    statistics: Sequence[Tensor],
    ranks: Ranks | None,
    residual: Tensor | None,
) -> Any:
    if torch.is_grad_enabled():
        for tensor in (*inputs, residual):
            if tensor is not None and tensor.requires_grad:
                statistics = statistics or _kernels.empty_statistics(op, inputs[0], private=True)
                return _eager.Axnorm.apply(op, statistics, ranks, residual, *inputs)
    return _kernels.forward(op, inputs, statistics, ranks, residual)


def _run_with_drafts(
    op: Op, inputs: Inputs, ranks: Ranks | None, residual: Tensor | None, counter: Tensor | None
) -> Any:
    """For running statistics that the library cannot update by itself.

    It keeps them per set, where an instance norm has their average over the samples, and it skips
    a channel that is not finite, where a cumulative average must skip the batch.
    """
    x, running = inputs[0], inputs[4:6]
    rows = x.shape[0] if op.sets == "instance" else 1
    if op.frozen:  # per channel, then; and instance norm's y is contiguous
        return _run(op._replace(sets="channel"), (x.contiguous(), *inputs[1:]), (), ranks, residual)
    mean, var = (None if t is None else t.double().repeat(rows) for t in running)
    statistics = _kernels.empty_statistics(op, x, private=True)
    outputs = _run(op, (*inputs[:4], mean, var, inputs[6]), statistics, ranks, residual)
    if rows > 0:
        drafts = [None if t is None else t.view(rows, x.shape[1]).mean(0) for t in (mean, var)]
        finite = ~statistics[1].view(rows, x.shape[1]).isnan().any(0)
        _running.keep(running, drafts, finite, counter)
    return outputs


def _compiles_to_kernels(op: Op, inputs: Inputs, normalized_shape: Sequence[int]) -> bool:
    """Whether torch.compile is at work, on a call for which our opaque operator is faster.

    A stock norm is left to the compiler, which folds it into a convolution or a neighbour's loop.
    """
    x, _, _, mask, running_mean, running_var, post_add = inputs
    return (
        (mask is not None or op.sets == "axes")
        and torch.compiler.is_dynamo_compiling()
        and not torch.compiler.is_exporting()
        and not torch._C._are_functorch_transforms_active()
        and forward_ad._current_level < 0
        and _kernels.is_plain(inputs)
        and _kernels.is_dense_on_cpu(x)
        and x.is_floating_point()
        and post_add is None
        and (op.sets != "instance" or (running_mean is None and running_var is None))
        and _stock.fits(op, inputs, normalized_shape)
    )


def apply(
    op: Op,
    x: Tensor,
    gamma: Tensor | None,
    beta: Tensor | None,
    normalized_shape: tuple[int, ...],
    extras: Extras,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    counter: Tensor | None = None,
    ranks: Ranks | None = None,
) -> Any:
    """Returns y, or with a residual y and the sum. `counter` counts a cumulative average."""
    mask = residual = post_add = None
    if extras:
        op, mask, residual, post_add = _unpack(op, **extras)
    watched = _kernels.is_watched()
    bare = mask is None and residual is None and post_add is None and ranks is None
    if bare and not watched and not profiler._is_profiler_enabled:
        y = _core.torch_inference(op, x, gamma, beta, normalized_shape, running_mean, running_var)
        if y is not None:
            return y

    inputs = (x, gamma, beta, mask, running_mean, running_var, post_add)
    served = not watched and _kernels.is_plain((*inputs, residual)) and _kernels.is_dense_on_cpu(x)
    total = None
    if residual is not None and not (
        served and residual.shape == x.shape and residual.dtype == x.dtype
    ):
        x = total = x + residual
        inputs, residual = (x, *inputs[1:]), None

    if served and not x.dtype.is_floating_point:  # the library would quantize y
        served = False
        if ranks is not None:
            ranks.fail()
            raise TypeError(f"x has dtype {x.dtype}; expected a float type")
    # Across ranks one value is a fine shard, and only the library can fail them all together.
    if served and (ranks is not None or _stock.fits(op, inputs, normalized_shape)):
        try:
            tracks = running_mean is not None or running_var is not None
            if tracks and (counter is not None or op.sets == "instance"):
                outputs = _run_with_drafts(op, inputs, ranks, residual, counter)
            else:
                outputs = _run(op, inputs, (), ranks, residual)
            return outputs if total is None else (outputs, total)
        except (TypeError, ValueError):  # nothing was written: the stock norm has the last word
            if ranks is not None or op.sets == "axes":
                raise

    if residual is not None:
        total = x + residual
        inputs = (total, *inputs[1:])
    if ranks is None and counter is None and _compiles_to_kernels(op, inputs, normalized_shape):
        y = _traced.apply(op, inputs)
    else:
        y = _stock.forward(op, inputs, normalized_shape, ranks, counter)
    return y if total is None else (y, total)
