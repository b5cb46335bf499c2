"""Means and variances, of one array or of a stream."""

import math
from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import Never, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from axnorm import _core, _keywords
from axnorm._arrays import Array, Floats, Input, as_mask, as_x, is_float, result_type
from axnorm._chunks import Chunk, Deferred, Readable, broadcasts, chunks_by_sets, part, whole
from axnorm._norms import normalize
from axnorm._op import Axes, Op, listed, reduced_axes, statistics_shape

# The kept axes, then the four words of an axn_moments.
Moments: TypeAlias = NDArray[np.int64]


def mean_var(
    x: Input,
    axes: Axes = None,
    *,
    mask: Input | None = None,
    correction: float = 0.0,
    keepdims: bool = False,
    skip_nan: bool = False,
    dtype: DTypeLike | None = None,
    threads: int = 0,
    **unknown: Never,
) -> tuple[Floats, Floats]:
    """Returns the mean and the variance over `axes`, from one pass over x.

    Args:
        x: as for `normalize`.
        axes: one axis, several, or None for all.
        mask: of x's rank, with 1 on the axes to broadcast. Only true elements count.
        correction: the variance divides by n minus this (NumPy's `ddof`).
        keepdims: keeps the reduced axes, with extent 1.
        skip_nan: leaves NaNs out, as a mask would.
        dtype: the float type of the results.
        threads: the most to use; 0 is OpenMP's setting.

    Returns:
        Two arrays: by default float32 for float32 and float16 and for a bfloat16 tensor, and
        otherwise float64. An empty set's mean is NaN, and so is the variance if n <= correction.
    """
    if unknown:
        _keywords.refuse(mean_var, unknown)
    data, counted = as_x(x), as_mask(mask, stacklevel=2)
    op = Op("axes", listed(axes, len(data.shape)), eps=0.0, skip_nan=skip_nan)
    if dtype is None:
        dtype = np.promote_types(result_type(data), np.float32)
    elif not is_float(np.dtype(dtype)):
        raise TypeError(f"dtype is {np.dtype(dtype)}; expected a float type of 16 to 64 bits")
    mean = np.empty(statistics_shape(op, data.shape, keepdims), dtype)
    var = np.empty_like(mean)
    if (reduced := _reduced_if_chunked(op, data, counted)) is None:
        _core.mean_var(op, threads, whole(data), whole(counted), correction, mean, var)
        return mean, var
    kept = statistics_shape(op, data.shape)
    for sets, chunks in _sets_and_chunks(data, reduced):
        means, variances = mean.reshape(kept)[sets], var.reshape(kept)[sets]
        moments = np.zeros((means.size, 4), np.int64)
        _accumulate_chunks(op, threads, data, counted, chunks, moments)
        _core.finish(moments, correction, means, variances)
    return mean, var


class Accumulator:
    """The mean and variance of data that comes in chunks.

    Chunks may differ in type and along `axes`, and must agree along the other axes. An accumulator
    can be pickled. Give each thread or process its own, and `merge` them.

    Args:
        axes: the axes of each chunk to reduce: one, several, or None for all.
        skip_nan: leaves NaNs out, as a mask would.
        threads: the most to use; 0 is OpenMP's setting.
    """

    _skip_nan = False  # for pickles that lack it

    def __init__(
        self, axes: Axes = 0, *, skip_nan: bool = False, threads: int = 0, **unknown: Never
    ) -> None:
        if unknown:
            _keywords.refuse(Accumulator, unknown)
        self._axes = axes
        self._skip_nan = skip_nan
        self._threads = threads
        self._moments: Moments | None = None  # until the shape is known

    def update(self, x: Input, mask: Input | None = None) -> Self:
        """Adds the elements of x, or those where `mask` is true, and returns self."""
        data, counted = as_x(x), as_mask(mask, stacklevel=2)
        op = self._op(data)
        moments = self._moments_for("x", tuple(statistics_shape(op, data.shape)))
        if (reduced := _reduced_if_chunked(op, data, counted)) is None:
            _core.accumulate(op, self._threads, whole(data), whole(counted), _rows(moments))
        else:
            for sets, chunks in _sets_and_chunks(data, reduced):
                share = moments[sets].copy()
                _accumulate_chunks(op, self._threads, data, counted, chunks, _rows(share))
                moments[sets] = share
        self._moments = moments
        return self

    def merge(self, other: "Accumulator") -> Self:
        """Adds all that `other` has seen, and returns self."""
        if other._moments is not None:
            moments = self._moments_for("other", other._moments.shape[:-1])
            _core.merge(_rows(moments), _rows(other._moments))
            self._moments = moments
        return self

    @property
    def count(self) -> NDArray[np.int64]:
        """How many elements each set has counted."""
        return self._seen()[..., 0].copy()

    def mean_var(self, correction: float = 0.0) -> tuple[Floats, Floats]:
        """What `axnorm.mean_var` would give on all the data so far, in float64."""
        moments = self._seen()
        mean, var = np.empty(moments.shape[:-1]), np.empty(moments.shape[:-1])
        _core.finish(_rows(moments), correction, mean, var)
        return mean, var

    def normalize(self, x: Input, eps: float = 0.0, out: Array | None = None) -> Floats:
        """Returns `(x - mean) / sqrt(var + eps)` by the data so far, with a correction of 0.

        x is shaped like a chunk, and is not added. The result is 0 where var + eps is 0, and NaN
        where x is or in a set that has counted nothing. `out` is as for `axnorm.normalize`.
        """
        mean, var = self.mean_var()
        data = as_x(x)
        self._moments_for("x", tuple(statistics_shape(self._op(data), data.shape)))
        return normalize(
            x,
            self._axes,
            eps=eps,
            out=out,
            running_mean=mean,
            running_var=var,
            training=False,
            threads=self._threads,
        )

    def _op(self, x: Readable) -> Op:
        return Op("axes", listed(self._axes, len(x.shape)), eps=0.0, skip_nan=self._skip_nan)

    def _seen(self) -> Moments:
        if self._moments is None:
            raise ValueError("the accumulator has seen no chunk; call update first")
        return self._moments

    def _moments_for(self, name: str, kept: tuple[int, ...]) -> Moments:
        if self._moments is None:
            return np.zeros((*kept, 4), np.int64)
        if kept != (expected := self._moments.shape[:-1]):
            raise ValueError(f"{name} keeps axes of shape {kept}; expected {expected}, as before")
        return self._moments


def _rows(moments: Moments) -> Moments:
    return moments.reshape(math.prod(moments.shape[:-1]), 4)


def _reduced_if_chunked(op: Op, x: Readable, mask: Readable | None) -> Sequence[int] | None:
    """None if the library is to have the whole call: it can read it, or must refuse it."""
    if Deferred not in (type(x), type(mask)) or 0 in x.shape:
        return None
    if mask is not None and not broadcasts(mask.shape, x.shape):
        return None
    return reduced_axes(op, len(x.shape))


def _sets_and_chunks(
    x: Readable, reduced: Sequence[int]
) -> Iterator[tuple[tuple[slice | EllipsisType, ...], list[Chunk]]]:
    """Yields an index into the kept axes, and the chunks that make up those sets."""
    for chunks in chunks_by_sets(x, reduced):
        yield (*(cut for axis, cut in enumerate(chunks[0]) if axis not in reduced), ...), chunks


def _accumulate_chunks(
    op: Op, threads: int, x: Readable, mask: Readable | None, chunks: list[Chunk], moments: Moments
) -> None:
    for chunk in chunks:
        counted = None if mask is None else part(mask, chunk)
        _core.accumulate(op, threads, x[chunk], counted, moments)
