"""Autograd for ordinary calls. It skips the dispatcher, which costs more than a small norm does."""

from typing import Any, NoReturn

import torch
from torch import Tensor

from axnorm._op import Op
from axnorm.torch import _kernels


def refuse_second_derivative(ctx: Any, *gradients: Any) -> NoReturn:
    raise NotImplementedError("axnorm does not support double backward; use torch.nn's layer")


class Norm(torch.autograd.Function):
    """Takes the op, the ranks, and then the `_kernels.Inputs`."""

    @staticmethod
    def forward(ctx: Any, op: Op, ranks: _kernels.Ranks | None, *inputs: Any) -> Tensor:
        statistics = _kernels.empty_statistics(op, inputs[0])
        y = _kernels.forward(op, inputs, statistics, ranks)
        ctx.op, ctx.ranks = op, ranks
        ctx.save_for_backward(*_kernels.for_backward(op, inputs), *statistics)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():  # create_graph=True
            gradients = _Gradients.apply(ctx, dy, *ctx.saved_tensors)
        else:
            gradients = _Gradients.forward(None, ctx, dy, *ctx.saved_tensors)
        return (None, None, *gradients, None, None, None)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> NoReturn:
        raise NotImplementedError("axnorm does not support forward-mode AD; use torch.nn's layer")


class _Gradients(torch.autograd.Function):
    """Norm's backward as a node that refuses to be differentiated.

    `once_differentiable` is not enough: when dy is a constant, as in a gradient penalty, it lets
    the second derivative be silently zero.
    """

    @staticmethod
    def forward(ctx: Any, norm: Any, dy: Tensor, *saved: Any) -> tuple[Tensor | None, ...]:
        wanted = norm.needs_input_grad[2:5]
        return tuple(_kernels.backward(norm.op, dy, saved[:6], saved[6:], wanted, norm.ranks))

    backward = staticmethod(refuse_second_derivative)
