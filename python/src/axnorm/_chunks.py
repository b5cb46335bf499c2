"""Cuts an array into chunks, so that one which the library cannot read is never converted whole."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from axnorm._frames import Frame

# In elements. As float64 it stays in L2, and takes longer to convert than Python takes to slice it.
CHUNK_SIZE = 1 << 16
# Where sets are interleaved, a chunk takes this many side by side, to use whole cache lines.
_NEIGHBOURS = 32

Chunk: TypeAlias = tuple[slice, ...]
Source: TypeAlias = NDArray[Any] | Frame


class Deferred:
    """An input that is converted to `dtype` as it is sliced. The index `()` gives all of it."""

    def __init__(self, source: Source, dtype: np.dtype[Any]) -> None:
        self.source = source
        self.dtype = dtype
        self.shape: tuple[int, ...] = source.shape
        self.strides: tuple[int, ...] = source.strides

    def __getitem__(self, chunk: Chunk) -> NDArray[Any]:
        values = np.asarray(self.source[chunk])
        return values.astype(self.dtype, copy=not values.flags.aligned)

    def store(self, into: NDArray[Any]) -> NDArray[Any]:
        for (chunk,) in chunks_by_sets(self, reduced=()):
            into[chunk] = self.source[chunk]
        return into


Readable: TypeAlias = NDArray[Any] | Deferred


def converted(source: Source, dtype: np.dtype[Any]) -> Readable:
    """Converts it now if it is one chunk at most."""
    deferred = Deferred(source, dtype)
    return deferred if math.prod(source.shape) > CHUNK_SIZE else deferred[()]


def whole(value: Any) -> Any:
    return value[()] if type(value) is Deferred else value


def broadcasts(shape: Sequence[int], to: Sequence[int]) -> bool:
    """By the library's rule, which wants equal ranks."""
    return len(shape) == len(to) and all(a in (1, b) for a, b in zip(shape, to, strict=True))


def part(value: Readable, chunk: Chunk) -> NDArray[Any]:
    """The share of a chunk in a value that broadcasts to the chunked array."""
    extents = zip(value.shape, chunk, strict=True)
    return value[tuple(slice(None) if extent == 1 else cut for extent, cut in extents)]


def chunks_by_sets(
    x: Source | Deferred,
    reduced: Collection[int],
    uncut: Collection[int] = (),
    most_per_set: int | None = None,
) -> Iterator[list[Chunk]]:
    """Covers x with chunks. Each list has all the chunks of some sets, and no other set's."""
    extents = _extents(x, reduced, uncut, most_per_set)
    cuts = [
        [slice(start, start + extent) for start in range(0, length, extent)]
        for length, extent in zip(x.shape, extents, strict=True)
    ]
    choices = [
        [along] if axis in reduced else [[cut] for cut in along] for axis, along in enumerate(cuts)
    ]
    for chosen in itertools.product(*choices):
        yield list(itertools.product(*chosen))


def _extents(
    x: Source | Deferred, reduced: Collection[int], uncut: Collection[int], most_per_set: int | None
) -> list[int]:
    """A chunk's shape: as much of each set as fits, and then as many sets."""
    shape = [max(length, 1) for length in x.shape]
    extents = [length if axis in uncut else 1 for axis, length in enumerate(shape)]
    free = [axis for axis, length in enumerate(shape) if axis not in uncut and length > 1]
    free.sort(key=lambda axis: abs(x.strides[axis]) or math.inf)  # innermost first

    def widen(axes: Sequence[int], size: int) -> None:
        for axis in axes:
            others = math.prod(extents) // extents[axis]
            extents[axis] = min(shape[axis], max(extents[axis], size // others))

    inner_kept = list(itertools.takewhile(lambda axis: axis not in reduced, free))
    widen(inner_kept, _NEIGHBOURS)
    size = CHUNK_SIZE
    if most_per_set is not None:
        spans = (shape[axis] if axis in reduced else extent for axis, extent in enumerate(extents))
        size = max(size, math.prod(spans) // most_per_set)
    widen([axis for axis in free if axis in reduced], size)
    widen([axis for axis in free if axis not in reduced], size)
    return extents
