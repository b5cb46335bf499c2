# The extension module: see python/extension/module.cc. An `object` is an array, or None if absent.

from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from axnorm._op import Op

_Tensor = TypeVar("_Tensor")

class _Ranks(Protocol):
    @property
    def count(self) -> int: ...
    def all_gather(self, mine: bytes, /) -> bytes: ...

def forward(
    op: Op,
    threads: int,
    x: object,
    y: object,
    gamma: object = None,
    beta: object = None,
    mask: object = None,
    running_mean: object = None,
    running_var: object = None,
    mean: object = None,
    rstd: object = None,
    ranks: _Ranks | None = None,
    residual: object = None,
    sum: object = None,
    bias: object = None,
    post_add: object = None,
    y_scale: object = None,
) -> None: ...
def backward(
    op: Op,
    threads: int,
    dy: object,
    x: object,
    gamma: object = None,
    beta: object = None,
    mask: object = None,
    running_mean: object = None,
    running_var: object = None,
    mean: object = None,
    rstd: object = None,
    dx: object = None,
    dgamma: object = None,
    dbeta: object = None,
    ranks: _Ranks | None = None,
    dsum: object = None,
    post_add: object = None,
    dpost_add: object = None,
) -> None: ...
def mean_var(
    op: Op, threads: int, x: object, mask: object, correction: float, mean: object, var: object
) -> None: ...
def accumulate(
    op: Op, threads: int, x: object, mask: object, moments: NDArray[np.int64]
) -> None: ...
def merge(into: NDArray[np.int64], other: NDArray[np.int64]) -> None: ...
def finish(moments: NDArray[np.int64], correction: float, mean: object, var: object) -> None: ...
def view(name: str, array: object, writable: bool) -> tuple[NDArray[Any], str | None]: ...
def torch_inference(
    op: Op,
    x: _Tensor,
    gamma: object,
    beta: object,
    normalized_shape: tuple[int, ...],
    running_mean: object,
    running_var: object,
) -> _Tensor | None: ...
def isa_names() -> list[str]: ...
def version() -> str: ...
