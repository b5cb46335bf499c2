"""The exchanges of a synchronized batch norm."""

from contextlib import suppress
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from axnorm import _core
from axnorm._op import Op


class _AllReduce(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, mine: Tensor, group: "dist.ProcessGroup | None") -> Tensor:
        ctx.group = group
        summed = mine.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(summed, group=group)
        return summed

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _AllReduce.apply(gradient, ctx.group), None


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

    def total(self, mine: Tensor) -> Tensor:
        """The sum over the ranks, with autograd."""
        summed: Tensor = _AllReduce.apply(mine, self.group)
        return summed

    def fail(self) -> None:
        """Fails the call that the other ranks are waiting in, by joining it with a bad one."""
        with suppress(TypeError, ValueError):
            _core.forward(Op("channel", (1,), 0.0), 1, b"", b"", ranks=self)


def outside_graph(exchange: Any) -> Any:
    """A compiler must not repeat or reorder an exchange between ranks."""
    return torch.compiler.disable(exchange) if torch.compiler.is_compiling() else exchange
