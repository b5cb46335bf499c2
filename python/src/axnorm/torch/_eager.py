"""Autograd for ordinary calls. It skips the dispatcher, which costs more than a small norm does."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from axnorm._op import Op
from axnorm.torch import _kernels, _stock
from axnorm.torch._ranks import Ranks


class Axnorm(torch.autograd.Function):
    """`_kernels.forward`, with the `_kernels.Inputs` last and unpacked."""

    @staticmethod
    def forward(
        ctx: Any,
        op: Op,
        statistics: Sequence[Tensor],
        ranks: Ranks | None,
        residual: Tensor | None,
        *inputs: Any,
    ) -> Any:
        outputs = _kernels.forward(op, inputs, statistics, ranks, residual)
        ctx.op, ctx.ranks = op, ranks
        x, *rest = _kernels.for_backward(op, inputs)
        ctx.save_for_backward(x if residual is None else outputs[1], *rest, *statistics)
        return outputs

    @staticmethod
    def backward(ctx: Any, dy: Tensor, dsum: Tensor | None = None) -> tuple[Tensor | None, ...]:
        residual, x, gamma, beta, *_, post_add = ctx.needs_input_grad[3:]
        wanted = (x or residual, gamma, beta, post_add)
        dx, dgamma, dbeta, dpost_add = _gradients(ctx, dy, dsum, wanted)
        dresidual = dx if residual else None
        return None, None, None, dresidual, dx, dgamma, dbeta, None, None, None, dpost_add


def _gradients(
    ctx: Any, dy: Tensor, dsum: Tensor | None, wanted: Sequence[bool]
) -> list[Tensor | None]:
    saved = ctx.saved_tensors
    inputs, statistics = saved[:7], saved[7:]
    # Grad mode is on under create_graph=True, and the kernels have no second derivative.
    if not torch.is_grad_enabled() and _kernels.can_serve(dy, (dy, dsum)):
        try:
            return _kernels.backward(ctx.op, dy, inputs, statistics, wanted, ctx.ranks, dsum)
        except TypeError:  # a gradient that is not plain memory
            if ctx.ranks is not None:
                raise
    dx, *rest = _stock.backward(ctx.op, dy, inputs, wanted, ctx.ranks)
    return [dx if dx is None or dsum is None else dx + dsum, *rest]
