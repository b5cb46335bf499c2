"""The tensors of other libraries: viewing them as NumPy arrays, and writing to PyTorch's."""

import sys
from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from axnorm import _core


class DLPackTensor(Protocol):
    """A tensor of PyTorch, JAX or any other library that speaks DLPack."""

    def __dlpack__(self) -> Any: ...


# NumPy has no bfloat16 or FP8, but can slice records. The extension reads the field's name.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])


def is_tensor(value: object) -> bool:
    return not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__")


def view(name: str, tensor: object, writable: bool = False) -> NDArray[Any]:
    """An array over the memory of a tensor or a buffer."""
    array, foreign = _core.view(name, tensor, writable)
    return array if foreign is None else array.view([(foreign, array.dtype)])


def torch_outputs(outputs: Iterable[tuple[str, Any]]) -> list[Any]:
    """Those that are PyTorch's. Refuses a write that would make a gradient or a trace wrong."""
    if (torch := sys.modules.get("torch")) is None:
        return []
    tensors = {name: value for name, value in outputs if isinstance(value, torch.Tensor)}
    for name, tensor in tensors.items():
        if (tensor.requires_grad and torch.is_grad_enabled()) or (
            torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None
        ):
            raise ValueError(
                f"{name} requires a gradient, and the NumPy functions record none; "
                "use axnorm.torch, or call under torch.no_grad()"
            )
        if _is_tracing(torch):
            raise ValueError(f"a tracer would miss the write to {name}; use axnorm.torch")
    return list(tensors.values())


def mark_written(tensors: list[Any]) -> None:
    """Makes autograd refuse a backward pass that needs what these tensors held before."""
    sys.modules["torch"].autograd.graph.increment_version(tensors)


def _is_tracing(torch: Any) -> bool:
    make_fx = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return torch.jit.is_tracing() or (make_fx is not None and make_fx.get_proxy_mode() is not None)
