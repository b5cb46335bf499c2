"""What to compute: the C API's `axn_op` as a tuple, which torch.compile can see through."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Literal, NamedTuple, TypeAlias

Axes: TypeAlias = int | Sequence[int] | None
Kind: TypeAlias = Literal["standard", "rms", "l2"]
Activation: TypeAlias = Literal["relu", "silu", "relu6", "hardswish", "gelu", "leaky_relu"] | None
MaskMode: TypeAlias = Literal["zero", "stats_only"]


class Op(NamedTuple):
    """extension/op.cc reads these fields by position."""

    sets: str  # which constructor: "axes", "trailing", "channel", "group" or "instance"
    axes: Sequence[int]  # its argument: the axes, the number of trailing ones, or the channel axis
    eps: float
    kind: str = "standard"
    groups: int = 0
    frozen: bool = False  # normalize by the running statistics, and leave them as they are
    momentum: float = 0.1
    running_correction: float = 1.0
    gamma_offset: float = 0.0
    activation: str | None = None
    mask_mode: str = "zero"
    negative_slope: float = 0.01
    skip_nan: bool = False


def listed(axes: Axes, rank: int) -> tuple[int, ...]:
    """The axes as a tuple. None means all of them, as in NumPy."""
    if axes is None:
        return tuple(range(rank))
    # The first test only spares the usual argument the second, which is slow.
    if isinstance(axes, int) or not isinstance(axes, Iterable):
        return (axes,)
    return tuple(axes)


def statistics_shape(op: Op, shape: Sequence[int], keepdims: bool = False) -> list[int]:
    """The shape that holds one value per set. A bad op is left for the library to refuse.

    The channel is axis 1, as in PyTorch. `keepdims` applies to listed axes.
    """
    if op.sets == "trailing":
        return list(shape[: -op.axes[0]])
    if op.sets == "channel":
        return list(shape[1:2])
    if op.sets == "group":
        return [*shape[:1], op.groups]
    if op.sets == "instance":
        return list(shape[:2])
    reduced = [axis in op.axes or axis - len(shape) in op.axes for axis in range(len(shape))]
    if keepdims:
        return [1 if gone else extent for extent, gone in zip(shape, reduced, strict=True)]
    return [extent for extent, gone in zip(shape, reduced, strict=True) if not gone]


def reduced_axes(op: Op, rank: int) -> tuple[int, ...] | None:
    """The axes that a set spans, in order and without group norm's channel. None for a bad op."""
    if not all(isinstance(number, Integral) for number in (*op.axes, op.groups)):
        return None
    if op.sets == "trailing":
        return tuple(range(rank - op.axes[0], rank)) if 1 <= op.axes[0] <= rank else None
    named = {axis % rank for axis in op.axes if -rank <= axis < rank}
    if len(named) != len(op.axes):
        return None
    if op.sets == "axes":
        return tuple(sorted(named))
    kept = named if op.sets == "channel" else {0, *named}
    return tuple(axis for axis in range(rank) if axis not in kept)
