"""Allocates outputs as PyTorch's own layers would, and calls the library. No autograd here."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import torch
from torch import _C, Tensor
from torch.autograd import forward_ad, profiler
from torch.overrides import _get_current_function_mode_stack
from torch.utils import _python_dispatch
from torch.utils._device import DeviceContext

from axnorm import _core
from axnorm._op import Op, statistics_shape
from axnorm.torch._ranks import Ranks

_Given: TypeAlias = Tensor | None
# x, gamma, beta, mask, running_mean, running_var and post_add.
Inputs: TypeAlias = tuple[Tensor, _Given, _Given, _Given, _Given, _Given, _Given]

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_PLAIN_TYPES = frozenset([Tensor, torch.nn.Parameter, type(None)])


def is_plain(tensors: Iterable[object]) -> bool:
    """Whether none is a subclass, which may give operators another meaning."""
    return _PLAIN_TYPES.issuperset(map(type, tensors))


def is_dense_on_cpu(x: Tensor) -> bool:
    return x.is_cpu and x.layout is torch.strided and not x.is_nested


def is_watched() -> bool:
    """Whether something records or transforms operators, and would miss a write to memory."""
    return bool(
        torch.compiler.is_compiling()
        or _C._len_torch_dispatch_stack()
        or _C._are_functorch_transforms_active()
        or _C._is_tracing()
        or forward_ad._current_level >= 0
        # The flag is for all threads, and only spares the usual call the slower test.
        or (
            _python_dispatch._is_in_torch_dispatch_mode
            and _C._dispatch_tls_is_dispatch_key_included(_C.DispatchKey.PreDispatch)
        )
        or (_C._is_torch_function_mode_enabled() and not _only_default_device())
    )


def _only_default_device() -> bool:
    return all(isinstance(mode, DeviceContext) for mode in _get_current_function_mode_stack())


def can_serve(x: Tensor, tensors: Iterable[object]) -> bool:
    """Whether the library may be called on `tensors`, which include x. It may still refuse."""
    return not is_watched() and is_plain(tensors) and is_dense_on_cpu(x)


def arithmetic_type(x: Tensor) -> torch.dtype:
    return torch.float64 if x.dtype == torch.float64 else torch.float32


def _is_channels_last(x: Tensor) -> bool:
    """True for a slice of a channels-last tensor too."""
    if x.dim() not in _CHANNELS_LAST:
        return False
    if x.movedim(1, -1).is_contiguous():  # vmap refuses to be asked about a memory format
        return True
    sample, channel, *spatial = x.stride()
    return all(outer >= inner > 0 for outer, inner in pairwise([sample, *spatial, channel]))


def output_layout(op: Op, x: Tensor) -> torch.memory_format:
    """The layout that PyTorch gives y: a model may call `view` on the result."""
    follows_x = op.sets in ("channel", "group") or op.kind == "rms"
    if follows_x and not x.is_contiguous() and _is_channels_last(x):
        return _CHANNELS_LAST[x.dim()]
    return torch.contiguous_format


def empty_output(op: Op, x: Tensor) -> Tensor:
    if x.is_contiguous() or op.sets == "axes":
        return torch.empty_like(x)
    return torch.empty_like(x, memory_format=output_layout(op, x))


def empty_statistics(op: Op, x: Tensor, *, private: bool = False) -> list[Tensor]:
    """mean and rstd, for backward. Frozen statistics need no saving.

    Some channels of a feature map lie too far from 0 for a float32 mean, and backward would measure
    them again. So theirs is float64 if it is `private`, as an operator's outputs are not.
    """
    if op.frozen:
        return []
    rstd = x.new_empty(statistics_shape(op, x.shape), dtype=arithmetic_type(x))
    wide = private and op.sets not in ("trailing", "axes")
    return [torch.empty_like(rstd, dtype=torch.float64 if wide else None), rstd]


def empty_gradients(inputs: Inputs, wanted: Sequence[bool]) -> list[Tensor | None]:
    """dx, dgamma, dbeta and dpost_add, each None unless it is wanted."""
    return [
        torch.empty_like(source) if want and source is not None else None
        for source, want in zip((*inputs[:3], inputs[6]), wanted, strict=True)
    ]


def _profiled(call: Callable[..., None], suffix: str = "") -> Callable[..., None]:
    def run(op: Op, *arguments: Any) -> None:
        names = {"axes": "normalize", "trailing": "layer_norm", "channel": "batch_norm"}
        name = names.get(op.sets, f"{op.sets}_norm")
        if op.sets == "trailing" and op.kind == "rms":
            name = "rms_norm"
        if op.activation is not None:
            name += f"_{op.activation}"
        with profiler.record_function(f"axnorm::{name}{suffix}"):
            call(op, *arguments)

    return run


def forward(
    op: Op,
    inputs: Inputs,
    statistics: Sequence[Tensor] = (),
    ranks: Ranks | None = None,
    residual: Tensor | None = None,
) -> Any:
    """Returns y, or with a residual y and the sum.

    Fills `statistics`, and updates the running ones unless they are frozen.
    """
    x, gamma, beta, mask, running_mean, running_var, post_add = inputs
    mean, rstd = statistics or (None, None)
    y = empty_output(op, x)
    total = None if residual is None else torch.empty_like(x)
    call = _profiled(_core.forward) if profiler._is_profiler_enabled else _core.forward
    call(
        op, torch.get_num_threads(), x, y, gamma, beta, mask, running_mean, running_var,
        mean, rstd, ranks, residual, total, None, post_add,
    )  # fmt: skip
    if (running_mean is not None or running_var is not None) and not op.frozen:
        torch.autograd.graph.increment_version([t for t in inputs[4:6] if t is not None])
    return y if total is None else (y, total)


def for_backward(op: Op, inputs: Inputs) -> Inputs:
    """What to save. Later batches write the running statistics, so those are copied or dropped."""
    x, gamma, beta, mask, mean, var, post_add = inputs
    if op.frozen and mean is not None and var is not None:
        return x, gamma, beta, mask, mean.clone(), var.clone(), post_add
    return x, gamma, beta, mask, None, None, post_add


def backward(
    op: Op,
    dy: Tensor,
    inputs: Inputs,
    statistics: Sequence[Tensor],
    wanted: Sequence[bool],
    ranks: Ranks | None = None,
    dsum: Tensor | None = None,
) -> list[Tensor | None]:
    """Returns dx, dgamma, dbeta and dpost_add."""
    mean, rstd = statistics or (None, None)
    dx, dgamma, dbeta, dpost_add = gradients = empty_gradients(inputs, wanted)
    profiling = profiler._is_profiler_enabled
    call = _profiled(_core.backward, "_backward") if profiling else _core.backward
    call(
        op, torch.get_num_threads(), dy, *inputs[:6], mean, rstd, dx, dgamma, dbeta, ranks,
        None if dx is None else dsum, inputs[6], dpost_add,
    )  # fmt: skip
    return gradients
