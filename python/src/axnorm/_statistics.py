"""Means and variances, of one array or of a stream."""

import math
from typing import Self

import numpy as np
from numpy.typing import NDArray

from axnorm import _core
from axnorm._arrays import Floats, Input, as_mask, as_x, shape_and_dtype
from axnorm._op import Axes, Op, listed, statistics_shape


def mean_var(
    x: Input,
    axes: Axes = None,
    *,
    mask: Input | None = None,
    correction: float = 0.0,
    keepdims: bool = False,
    threads: int = 0,
) -> tuple[Floats, Floats]:
    """Returns the mean and the variance over `axes`, from one pass over x.

    Args:
        x: as for `normalize`.
        axes: one axis, several, or None for all.
        mask: of x's rank, with 1 on the axes to broadcast. Only true elements count.
        correction: the variance divides by n minus this (NumPy's `ddof`).
        keepdims: keeps the reduced axes, with extent 1.
        threads: the most to use; 0 is OpenMP's setting.

    Returns:
        Two arrays: float64 if x is, and otherwise float32. An empty set's mean is NaN, and so is
        the variance if n <= correction.
    """
    x = as_x(x)
    shape, dtype = shape_and_dtype(x)
    op = Op("axes", listed(axes, len(shape)), eps=0.0)
    mean = np.empty(statistics_shape(op, shape, keepdims), np.promote_types(dtype, np.float32))
    var = np.empty_like(mean)
    _core.mean_var(op, threads, x, as_mask(mask), correction, mean, var)
    return mean, var


class Accumulator:
    """The mean and variance of data that comes in chunks.

    Chunks may differ in type and along `axes`, and must agree along the other axes. An accumulator
    can be pickled. Give each thread or process its own, and `merge` them.

    Args:
        axes: the axes of each chunk to reduce: one, several, or None for all.
        threads: the most to use; 0 is OpenMP's setting.
    """

    def __init__(self, axes: Axes = 0, *, threads: int = 0) -> None:
        self._axes = axes
        self._threads = threads
        # The kept axes, then the four words of an axn_moments. None until the shape is known.
        self._moments: NDArray[np.int64] | None = None

    def update(self, x: Input, mask: Input | None = None) -> Self:
        """Adds the elements of x, or those where `mask` is true, and returns self."""
        x = as_x(x)
        shape, _ = shape_and_dtype(x)
        op = Op("axes", listed(self._axes, len(shape)), eps=0.0)
        moments = self._moments_for("x", tuple(statistics_shape(op, shape)))
        _core.accumulate(op, self._threads, x, as_mask(mask), _rows(moments))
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

    def _seen(self) -> NDArray[np.int64]:
        if self._moments is None:
            raise ValueError("the accumulator has seen no chunk; call update first")
        return self._moments

    def _moments_for(self, name: str, kept: tuple[int, ...]) -> NDArray[np.int64]:
        if self._moments is None:
            return np.zeros((*kept, 4), np.int64)
        if kept != (expected := self._moments.shape[:-1]):
            raise ValueError(f"{name} keeps axes of shape {kept}; expected {expected}, as before")
        return self._moments


def _rows(moments: NDArray[np.int64]) -> NDArray[np.int64]:
    return moments.reshape(math.prod(moments.shape[:-1]), 4)
