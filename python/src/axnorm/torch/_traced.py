"""The kernels as PyTorch operators, for torch.compile, torch.export and other tracers.

An operator with a gradient may not write to its inputs, so this one returns the new running
statistics and `apply` stores them.
"""

from typing import Any

import torch
from torch import Tensor

from axnorm._op import Op
from axnorm.torch import _kernels
from axnorm.torch._eager import refuse_second_derivative

# Both operators start with `_kernels.Inputs` and end with the fields of `Op`.
_INPUTS = "Tensor x, Tensor? gamma, Tensor? beta, Tensor? mask, Tensor? old_mean, Tensor? old_var"
_OP = (
    "str sets, int[] axes, float eps, str kind, int groups, bool frozen, float momentum, "
    "float running_correction, float gamma_offset, str? activation, str mask_mode, "
    "float negative_slope=0.01, bool skip_nan=False"
)


def _updated(op: Op, inputs: _kernels.Inputs) -> list[Tensor]:
    """The running statistics that forward writes."""
    return [] if op.frozen else [running for running in inputs[4:] if running is not None]


@torch.library.custom_op(
    "axnorm::forward", mutates_args=(), schema=f"({_INPUTS}, {_OP}) -> Tensor[]"
)
def _forward(*args: Any) -> list[Tensor]:
    """Returns y, then mean and rstd unless frozen, then the new running statistics if any."""
    inputs, op = args[:6], Op(*args[6:])
    if not op.frozen:
        inputs = (*args[:4], *(None if old is None else old.clone() for old in args[4:6]))
    statistics = _kernels.empty_statistics(op, inputs[0])
    return [_kernels.forward(op, inputs, statistics), *statistics, *_updated(op, inputs)]


@_forward.register_fake
def _forward_shapes(*args: Any) -> list[Tensor]:
    inputs, op = args[:6], Op(*args[6:])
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
    gradients = _kernels.backward(Op(*args[9:]), dy, args[:6], statistics, wanted)
    return [gradient for gradient in gradients if gradient is not None]


@_backward.register_fake
def _backward_shapes(*args: Any) -> list[Tensor]:
    gradients = _kernels.empty_gradients(args[:6], wanted=args[8])
    return [gradient for gradient in gradients if gradient is not None]


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    ctx.op = Op(*inputs[6:])
    ctx.mark_non_differentiable(*output[1:])
    ctx.save_for_backward(*_kernels.for_backward(ctx.op, inputs[:6]), *output[1:3])


def _differentiate(ctx: Any, output_gradients: list[Tensor]) -> tuple[Any, ...]:
    saved, wanted = ctx.saved_tensors, ctx.needs_input_grad[:3]
    found = iter(_backward(*saved[:6], output_gradients[0], saved[6:], wanted, *ctx.op))
    # PyTorch treats an empty list of axes as a list of tensors, and wants a list back for it.
    rest: list[Any] = [[] if need == [] else None for need in ctx.needs_input_grad[3:]]
    return (*(next(found) if want else None for want in wanted), *rest)


_forward.register_autograd(_differentiate, setup_context=_save)
_backward.register_autograd(refuse_second_derivative)


def apply(op: Op, inputs: _kernels.Inputs) -> Tensor:
    outputs: list[Tensor] = _forward(*inputs, *op)
    with torch.no_grad():
        for running, new in zip(_updated(op, inputs), outputs[3:], strict=True):
            running.copy_(new)
    return outputs[0]
