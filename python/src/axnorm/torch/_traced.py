"""The kernels as PyTorch operators, for torch.compile and for saved programs that call them.

Those programs fix the schemas, which may gain only trailing arguments with defaults.

An operator with a gradient may not write to its inputs, so this one returns the new running
statistics and `apply` stores them.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from axnorm._op import Op
from axnorm.torch import _kernels, _stock

# Both operators start with `_kernels.Inputs` but post_add, and end with the fields of `Op`.
_INPUTS = "Tensor x, Tensor? gamma, Tensor? beta, Tensor? mask, Tensor? old_mean, Tensor? old_var"
_OP = (
    "str sets, int[] axes, float eps, str kind, int groups, bool frozen, float momentum, "
    "float running_correction, float gamma_offset, str? activation, str mask_mode, "
    "float negative_slope=0.01, bool skip_nan=False"
)


def _inputs(args: Sequence[Any]) -> _kernels.Inputs:
    return args[0], args[1], args[2], args[3], args[4], args[5], None


def _updated(op: Op, inputs: _kernels.Inputs) -> list[Tensor]:
    """The running statistics that forward writes."""
    return [] if op.frozen else [running for running in inputs[4:6] if running is not None]


@torch.library.custom_op(
    "axnorm::forward", mutates_args=(), schema=f"({_INPUTS}, {_OP}) -> Tensor[]"
)
def _forward(*args: Any) -> list[Tensor]:
    """Returns y, then mean and rstd unless frozen, then the new running statistics if any."""
    inputs, op = _inputs(args), Op(*args[6:])
    if not op.frozen:
        inputs = _inputs([*args[:4], *(None if old is None else old.clone() for old in args[4:6])])
    statistics = _kernels.empty_statistics(op, inputs[0])
    return [_kernels.forward(op, inputs, statistics), *statistics, *_updated(op, inputs)]


@_forward.register_fake
def _forward_shapes(*args: Any) -> list[Tensor]:
    inputs, op = _inputs(args), Op(*args[6:])
    return [
        _kernels.empty_output(op, inputs[0]),
        *_kernels.empty_statistics(op, inputs[0]),
        *map(torch.empty_like, _updated(op, inputs)),
    ]


@torch.library.custom_op(
    "axnorm::backward",
    mutates_args=(),
    schema=f"({_INPUTS}, Tensor dy, Tensor[] statistics, bool[] wanted, {_OP}) -> Tensor[]",
)
def _backward(*args: Any) -> list[Tensor]:
    """Returns those of dx, dgamma and dbeta that are wanted."""
    dy, statistics, wanted = args[6:9]
    gradients = _kernels.backward(Op(*args[9:]), dy, _inputs(args), statistics, [*wanted, False])
    return [gradient for gradient in gradients if gradient is not None]


@_backward.register_fake
def _backward_shapes(*args: Any) -> list[Tensor]:
    gradients = _kernels.empty_gradients(_inputs(args), wanted=[*args[8], False])
    return [gradient for gradient in gradients if gradient is not None]


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    ctx.op = Op(*inputs[6:])
    ctx.mark_non_differentiable(*output[1:])
    ctx.save_for_backward(*_kernels.for_backward(ctx.op, _inputs(inputs)), *output[1:3])


def _differentiate(ctx: Any, output_gradients: list[Tensor]) -> tuple[Any, ...]:
    saved, wanted = ctx.saved_tensors, ctx.needs_input_grad[:3]
    dy = output_gradients[0]
    if torch.is_grad_enabled():  # create_graph=True
        gradients = _stock.backward(ctx.op, dy, saved[:7], [*wanted, False])[:3]
    else:
        found = iter(_backward(*saved[:6], dy, saved[7:], wanted, *ctx.op))
        gradients = [next(found) if want else None for want in wanted]
    # PyTorch treats an empty list of axes as a list of tensors, and wants a list back for it.
    rest: list[Any] = [[] if need == [] else None for need in ctx.needs_input_grad[3:]]
    return (*gradients, *rest)


_forward.register_autograd(_differentiate, setup_context=_save)


def apply(op: Op, inputs: _kernels.Inputs) -> Tensor:
    outputs: list[Tensor] = _forward(*inputs[:6], *op)
    for running, new in zip(_updated(op, inputs), outputs[3:], strict=True):
        running.copy_(new)
    return outputs[0]
