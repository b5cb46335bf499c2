"""Allocates outputs as PyTorch's own layers would, and calls the library. No autograd here."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeAlias

import torch
import torch.distributed as dist
from torch import Tensor

from axnorm import _core
from axnorm._op import Op, statistics_shape

# x, gamma, beta, mask, running_mean and running_var, the order that _core takes them in.
Inputs: TypeAlias = tuple[
    Tensor, Tensor | None, Tensor | None, Tensor | None, Tensor | None, Tensor | None
]

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


class Ranks:
    """The processes that share their statistics."""

    def __init__(self, group: "dist.ProcessGroup | None") -> None:
        self.group = group
        self.count = dist.get_world_size(group)

    def all_gather(self, mine: bytes) -> bytes:
        everyone = torch.empty(self.count, len(mine), dtype=torch.uint8)
        if mine:
            sent = torch.frombuffer(bytearray(mine), dtype=torch.uint8)
            dist.all_gather(list(everyone), sent, self.group)
        return everyone.numpy().tobytes()


def _is_channels_last(x: Tensor) -> bool:
    """True for a slice of a channels-last tensor too."""
    if x.dim() not in _CHANNELS_LAST:
        return False
    if x.is_contiguous(memory_format=_CHANNELS_LAST[x.dim()]):
        return True
    sample, channel, *spatial = x.stride()
    return all(outer >= inner > 0 for outer, inner in pairwise([sample, *spatial, channel]))


def empty_output(op: Op, x: Tensor) -> Tensor:
    """y, in the layout that PyTorch gives it: a model may call `view` on the result."""
    if x.is_contiguous() or op.sets == "axes":
        return torch.empty_like(x)
    if (op.sets in ("channel", "group") or op.kind == "rms") and _is_channels_last(x):
        return torch.empty_like(x, memory_format=_CHANNELS_LAST[x.dim()])
    return torch.empty_like(x, memory_format=torch.contiguous_format)


def empty_statistics(op: Op, x: Tensor) -> list[Tensor]:
    """mean and rstd, for backward. Frozen statistics need no saving."""
    if op.frozen:
        return []
    dtype = torch.float64 if x.dtype == torch.float64 else torch.float32
    mean = x.new_empty(statistics_shape(op, x.shape), dtype=dtype)
    return [mean, torch.empty_like(mean)]


def empty_gradients(inputs: Inputs, wanted: Sequence[bool]) -> list[Tensor | None]:
    """dx, dgamma and dbeta, each None unless it is wanted."""
    return [
        torch.empty_like(source) if want and source is not None else None
        for source, want in zip(inputs[:3], wanted, strict=True)
    ]


def forward(
    op: Op, inputs: Inputs, statistics: Sequence[Tensor] = (), ranks: Ranks | None = None
) -> Tensor:
    """Returns y, fills `statistics`, and updates the running ones unless they are frozen."""
    x, gamma, beta, mask, running_mean, running_var = inputs
    mean, rstd = statistics or (None, None)
    y = empty_output(op, x)
    threads = torch.get_num_threads()
    _core.forward(
        op, threads, x, y, gamma, beta, mask, running_mean, running_var, mean, rstd, ranks
    )
    return y


def for_backward(op: Op, inputs: Inputs) -> Inputs:
    """Leaves out running statistics that backward does not read, since later batches write them."""
    return inputs if op.frozen else (*inputs[:4], None, None)


def backward(
    op: Op,
    dy: Tensor,
    inputs: Inputs,
    statistics: Sequence[Tensor],
    wanted: Sequence[bool],
    ranks: Ranks | None = None,
) -> list[Tensor | None]:
    """Returns dx, dgamma and dbeta."""
    mean, rstd = statistics or (None, None)
    dx, dgamma, dbeta = gradients = empty_gradients(inputs, wanted)
    threads = torch.get_num_threads()
    _core.backward(op, threads, dy.resolve_neg(), *inputs, mean, rstd, dx, dgamma, dbeta, ranks)
    return gradients
