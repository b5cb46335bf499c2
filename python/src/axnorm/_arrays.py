"""Converts what the library cannot read, passes the rest through, and allocates results."""

from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from axnorm import _core


class DLPackTensor(Protocol):
    """A tensor of PyTorch, JAX or any other library that speaks DLPack."""

    def __dlpack__(self) -> Any: ...


Input: TypeAlias = ArrayLike | DLPackTensor
Array: TypeAlias = NDArray[Any] | DLPackTensor
Floats: TypeAlias = NDArray[np.floating[Any]]

_FLOAT_TYPES = frozenset(map(np.dtype, (np.float16, np.float32, np.float64)))
_FLOAT_NAMES = ("float16", "bfloat16", "float32", "float64")


def _is_tensor(value: object) -> bool:
    return not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__")


def _real_array(name: str, value: Any) -> NDArray[Any]:
    try:
        array = np.from_dlpack(value) if _is_tensor(value) else np.asanyarray(value)
    except (BufferError, RuntimeError) as error:  # which one depends on NumPy's version
        raise TypeError(f"{name} cannot be viewed as a CPU array: {error}") from error
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array; pass its data, and mask=~getmaskarray({name})")
    if not np.can_cast(array.dtype, np.float64):
        raise TypeError(f"{name} has dtype {array.dtype}; expected real numbers of up to 64 bits")
    return np.asarray(array)


def as_floats(name: str, value: Any) -> Any:
    """The same memory if it holds floats, or None for None. Integers and lists become float64."""
    if value is None:
        return None
    if type(value) is np.ndarray and value.dtype in _FLOAT_TYPES and value.flags.aligned:
        return value
    if _is_tensor(value) and _core.describe(name, value)[0] in _FLOAT_NAMES:
        return value
    array = _real_array(name, value)
    dtype = array.dtype.newbyteorder("=") if array.dtype.kind == "f" else np.float64
    return array.astype(dtype, copy=not array.flags.aligned)


def as_x(value: Input) -> Array:
    """`as_floats` for the one input that cannot be absent."""
    x: Array | None = as_floats("x", value)
    if x is None:
        raise TypeError("x is None; expected an array")
    return x


def as_mask(value: Input | None) -> Array | None:
    """The same memory if it holds booleans. Otherwise nonzero becomes True."""
    return None if value is None else _real_array("mask", value).astype(np.bool_, copy=False)


def shape_and_dtype(x: Array) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """NumPy has no bfloat16, so that gives float32."""
    if isinstance(x, np.ndarray):
        return x.shape, x.dtype
    name, shape, _ = _core.describe("x", x)
    return tuple(shape), np.dtype("float32" if name == "bfloat16" else name)


def empty_like(x: Array) -> Floats:
    """A result with x's order in memory, which the kernels write fastest."""
    if isinstance(x, np.ndarray):
        return np.empty_like(x)
    shape, dtype = shape_and_dtype(x)
    strides = _core.describe("x", x)[2]
    order = sorted(range(len(shape)), key=lambda axis: -abs(strides[axis]))
    return np.empty([shape[axis] for axis in order], dtype).transpose(np.argsort(order))
