"""Turns each input into an array that the library reads, or defers that if it takes a copy."""

import warnings
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from axnorm._chunks import Readable, Source, chunks_by_sets, converted
from axnorm._frames import as_frame
from axnorm._tensors import BFLOAT16, DLPackTensor, is_tensor, view

Input: TypeAlias = ArrayLike | DLPackTensor
Array: TypeAlias = NDArray[Any] | DLPackTensor
Floats: TypeAlias = NDArray[np.floating[Any]]

_BOOL, _FLOAT32, _FLOAT64 = np.dtype(np.bool_), np.dtype(np.float32), np.dtype(np.float64)
_FLOAT_TYPES = frozenset((np.dtype(np.float16), _FLOAT32, _FLOAT64))
_BYTE_TYPES = frozenset(map(np.dtype, (np.bool_, np.int8, np.uint8)))
_INTEGER_TYPES = frozenset(map(np.dtype, (np.int8, np.uint8, np.int16, np.uint16)))


def as_floats(name: str, value: Any, integers: bool = False) -> Readable | None:
    """The same memory if it holds floats or, with `integers`, those of 8 or 16 bits."""
    if value is None:
        return None
    if type(value) is np.ndarray and value.dtype in _FLOAT_TYPES and value.flags.aligned:
        return value
    source = _source(name, value)
    dtype = source.dtype
    readable = is_float(dtype) or (integers and dtype in _INTEGER_TYPES)
    if readable and isinstance(source, np.ndarray) and source.flags.aligned:
        return source
    _check_real(name, dtype)
    return converted(source, _float_type(dtype))


def as_x(value: Input) -> Readable:
    """`as_floats` for the one input that cannot be absent, and may be integers."""
    x = as_floats("x", value, integers=True)
    if x is None:
        raise TypeError("x is None; expected an array")
    return x


def as_mask(value: Input | None, stacklevel: int) -> Readable | None:
    """The same memory if its elements are bytes. Nonzero is true.

    `stacklevel` is what the caller would give to `warnings.warn`.
    """
    if value is None:
        return None
    source = _source("mask", value)
    if source.dtype in _BYTE_TYPES and isinstance(source, np.ndarray):
        return source.view(_BOOL)
    _check_real("mask", source.dtype)
    if source.dtype.kind not in "biu" and not _holds_only_0_and_1(source):
        warnings.warn(
            "mask is a float array with values other than 0 and 1, and every nonzero one is read "
            "as true: it is neither a weight nor additive. For an additive mask, pass mask == 0",
            stacklevel=stacklevel + 1,
        )
    return converted(source, _BOOL)


def is_float(dtype: np.dtype[Any]) -> bool:
    """Whether the library reads it as floats. bfloat16 is a tensor's, or that of ml_dtypes."""
    if dtype in _FLOAT_TYPES or dtype == BFLOAT16:
        return True
    return dtype.type.__name__ == "bfloat16" and dtype.isnative


def result_type(x: Readable) -> np.dtype[Any]:
    """x's own float type; float32 for a bfloat16 tensor; otherwise float64."""
    if x.dtype in _FLOAT_TYPES:
        return x.dtype
    return _FLOAT32 if x.dtype == BFLOAT16 else _FLOAT64


def empty_like(x: Readable) -> Floats:
    """A result with x's order in memory, which the kernels write fastest."""
    if isinstance(x, np.ndarray):
        return np.empty_like(x) if x.dtype in _FLOAT_TYPES else np.empty_like(x, result_type(x))
    if isinstance(x.source, np.ndarray):
        return np.empty_like(x.source, x.dtype)
    return np.empty(x.shape, x.dtype, order="F")


def _source(name: str, value: Any) -> Source:
    if type(value) is np.ndarray:
        return value
    if is_tensor(value):
        return view(name, value)
    if frame := as_frame(value, is_mask=name == "mask"):
        return frame
    array = np.asanyarray(value)
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array; pass its data, and mask=~getmaskarray({name})")
    return np.asarray(array)


def _check_real(name: str, dtype: np.dtype[Any]) -> None:
    if not np.can_cast(dtype, _FLOAT64):
        raise TypeError(f"{name} has dtype {dtype}; expected real numbers of up to 64 bits")


def _float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(dtype.type) if issubclass(dtype.type, np.floating) else _FLOAT64


def _holds_only_0_and_1(source: Source) -> bool:
    parts = (source[chunk] for (chunk,) in chunks_by_sets(source, reduced=()))
    return all(((part == 0) | (part == 1)).all() for part in parts)
