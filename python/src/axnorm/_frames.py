"""Reads pandas objects whose values are not one NumPy array. pandas is never imported here."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Frame:
    """A DataFrame or a Series, which slices as an array does."""

    def __init__(self, data: Any, dtype: np.dtype[Any]) -> None:
        self._data = data
        self.dtype = dtype
        self.shape: tuple[int, ...] = data.shape
        self.strides = (1, len(data))[: data.ndim]  # for their order: a column is in one piece

    def __getitem__(self, index: tuple[slice, ...]) -> NDArray[Any]:
        part = self._data.iloc[index] if index else self._data
        missing = np.nan if self.dtype.kind == "f" else False
        return np.asarray(part.to_numpy(self.dtype, na_value=missing))


def as_frame(value: Any, is_mask: bool) -> Frame | None:
    """None unless `value` is a pandas object of numbers that NumPy cannot view.

    A missing value becomes NaN, or False in a boolean mask, as when pandas indexes by one.
    """
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(value, pandas.DataFrame | pandas.Series):
        return None
    columns = set(value.dtypes) if value.ndim == 2 else {value.dtype}
    types = [getattr(column, "numpy_dtype", column) for column in columns]
    if not types or not all(
        isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in types
    ):
        return None
    first_row = value.iloc[:1]
    if all(isinstance(column, np.dtype) for column in columns) and np.may_share_memory(
        first_row.to_numpy(), first_row.to_numpy()
    ):
        return None
    common = np.result_type(*types)
    keeps_type = common.kind == "f" or (is_mask and common.kind == "b")
    return Frame(value, common if keeps_type else np.dtype(np.float64))
