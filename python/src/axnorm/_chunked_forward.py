"""Normalizes a chunk at a time, for calls with a deferred input.

All arithmetic stays in the library. Where a set spans several chunks, they act as the ranks of a
synchronized norm, which take turns instead of running side by side.
"""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from axnorm import _core
from axnorm._chunks import Chunk, Deferred, broadcasts, chunks_by_sets, part, whole
from axnorm._op import Op, reduced_axes
from axnorm._tensors import view

# Each of a set's chunks merges the statistics of all, so their number is bounded, not their size.
_MOST_CHUNKS_PER_SET = 256
# NumPy's exact test for overlap can take exponential time. Slices of one array need far less.
_OVERLAP_EFFORT = 10_000

_PARAMETERS = ("gamma", "beta", "bias")
_RUNNING = ("running_mean", "running_var")
_STATISTICS = (*_RUNNING, "y_scale")
_BROADCAST = ("mask", "residual")
_ORDER = (  # of _core.forward's arguments
    *("x", "y", "gamma", "beta", "mask", *_RUNNING, "mean", "rstd", "ranks"),
    *("residual", "sum", "bias", "post_add", "y_scale"),
)
_KEYWORDS = {"y": "out", "sum": "sum_out", "y_scale": "scale_out"}


def forward(op: Op, threads: int, *positional: Any) -> None:
    """`_core.forward`, for operands of which some are `Deferred`."""
    named = zip(_ORDER, positional, strict=True)
    given = {name: value for name, value in named if value is not None}
    outputs = given.keys() & {*_KEYWORDS, *(() if op.frozen else _RUNNING)}
    for name in outputs:
        if isinstance(given[name], np.ndarray):
            given[name] = np.asarray(given[name])  # a subclass may slice in its own way
        else:
            given[name] = view(_KEYWORDS.get(name, name), given[name], writable=True)

    x = given["x"]
    reduced = reduced_axes(op, len(x.shape))
    operands = None if reduced is None else _with_rank_of_x(op, reduced, given)
    if reduced is None or operands is None or _overlap(given, outputs):
        # Chunks could hide the fault from the library, which has the last word and the message.
        _core.forward(op, threads, **{name: whole(value) for name, value in given.items()})
        return

    # The library needs all of a set for its y_scale, and all channels to count out its groups.
    uncut = reduced if "y_scale" in operands else ()
    if op.sets == "group":
        uncut = (*uncut, op.axes[0] % len(x.shape))

    def run(chunk: Chunk, ranks: _Turns | None = None, first: bool = True) -> None:
        parts = {name: part(value, chunk) for name, value in operands.items()}
        for name in parts.keys() & _STATISTICS:
            statistic = parts[name].squeeze(reduced)
            parts[name] = statistic if first else statistic.copy()  # one update, not one per chunk
        _core.forward(op, threads, ranks=ranks, **parts)

    for chunks in chunks_by_sets(x, reduced, uncut, _MOST_CHUNKS_PER_SET):
        if op.frozen or len(chunks) == 1:
            for chunk in chunks:
                run(chunk)
        else:
            _Turns(chunks).run(run)


class _AnswerUnknownError(Exception):
    """Ends a call before it has written anything."""


class _Turns:
    """Ranks on one thread.

    A rank's call ends at the first exchange to which some rank has yet to contribute. Once all
    have, every call starts again, sends the same bytes, and gets one exchange further.
    """

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self.count = len(chunks)
        self._chunks = chunks
        self._answers: list[bytes] = []
        self._contributions: list[bytes] = []
        self._exchange = 0

    def run(self, call: Callable[[Chunk, "_Turns", bool], None]) -> None:
        while True:
            for rank, chunk in enumerate(self._chunks):
                self._exchange = 0
                with contextlib.suppress(_AnswerUnknownError):
                    call(chunk, self, rank == 0)
            if not self._contributions:
                return
            self._answers.append(b"".join(self._contributions))
            self._contributions.clear()

    def all_gather(self, mine: bytes) -> bytes:
        if self._exchange == len(self._answers):
            self._contributions.append(mine)
            raise _AnswerUnknownError
        self._exchange += 1
        return self._answers[self._exchange - 1]


def _with_rank_of_x(op: Op, reduced: Sequence[int], given: dict[str, Any]) -> dict[str, Any] | None:
    """The operands with x's rank, for `part`. None if one has a shape that the header forbids."""
    shape = given["x"].shape
    axes = range(len(shape))
    per_set = [1 if axis in reduced else shape[axis] for axis in axes]
    if op.sets == "group":
        per_set[op.axes[0]] = op.groups
    kept = tuple(per_set[axis] for axis in axes if axis not in reduced)
    if op.sets in ("axes", "trailing"):
        along = reduced if op.sets == "trailing" or len(reduced) == 1 else ()
    else:
        along = (op.axes[0] % len(shape),)

    operands = {}
    for name, value in given.items():
        wanted = None
        if name in _STATISTICS:
            if value.shape in (kept, tuple(per_set), (math.prod(kept),)):
                wanted = per_set
        elif value.shape == shape or (
            name in (*_PARAMETERS, *_BROADCAST) and broadcasts(value.shape, shape)
        ):
            wanted = value.shape
        elif name in _PARAMETERS and math.prod(value.shape) == 1:
            wanted = [1] * len(shape)
        elif name in _PARAMETERS and value.shape == tuple(shape[axis] for axis in along):
            wanted = [shape[axis] if axis in along else 1 for axis in axes]
        if wanted is None:
            return None
        operands[name] = _reshaped(value, tuple(wanted))
    return operands if 0 not in shape else None


def _reshaped(value: Any, shape: tuple[int, ...]) -> Any:
    """Only splits axes or adds some of extent 1, so an array is never copied."""
    if value.shape == shape:
        return value
    if type(value) is Deferred and isinstance(value.source, np.ndarray):
        return Deferred(value.source.reshape(shape), value.dtype)
    return whole(value).reshape(shape)


def _overlap(given: dict[str, Any], outputs: set[str]) -> bool:
    """Whether writing one chunk could change what another reads or has written."""
    sources = {name: getattr(value, "source", value) for name, value in given.items()}
    arrays = {name: value for name, value in sources.items() if isinstance(value, np.ndarray)}
    return any(
        _overlaps_itself(arrays[output])
        or any(
            np.may_share_memory(arrays[output], other, max_work=_OVERLAP_EFFORT)  # type: ignore[call-arg, unused-ignore]
            and _placement(arrays[output]) != _placement(other)
            for other in arrays.values()
        )
        for output in outputs
    )


def _placement(array: NDArray[Any]) -> tuple[object, ...]:
    return array.ctypes.data, array.shape, array.strides, array.itemsize


def _overlaps_itself(array: NDArray[Any]) -> bool:
    reach = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < reach:
            return True
        reach += stride * (extent - 1)
    return False
