"""Subclasses made at run time, which give other people's classes a forward of ours."""

import functools
import inspect
from types import FunctionType
from typing import Any, ClassVar

from torch import Tensor, nn


class Derived(nn.Module):
    """The base of a mixin, whose forward takes one tensor."""

    _original: ClassVar[type[nn.Module]]

    def _original_forward(self, x: Any) -> Tensor:
        raise NotImplementedError

    def _get_name(self) -> str:
        return f"axnorm.{type(self).__name__}"

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle cannot find this class by name, so it is told how to make it."""
        return new, type(self).__bases__, self.__getstate__()  # type: ignore[no-untyped-call]


def renamed(method: Any, name: str) -> Any:
    """A copy to call under another name. TorchScript has no super(), and goes by `__name__`."""
    copy = FunctionType(
        method.__code__, method.__globals__, name, method.__defaults__, method.__closure__
    )
    copy.__annotations__ = method.__annotations__
    vars(copy).update(vars(method))
    return copy


def derive(module: nn.Module, mixin: Any) -> None:
    """Puts `mixin`, a `Derived`, in front of the class of `module`."""
    original: Any = type(module)
    module.__class__ = _subclass(mixin, original)


@functools.cache
def _subclass(mixin: type[Derived], original: type[nn.Module]) -> type[Any]:
    """It keeps the name of `original`, which libraries look at, and that of forward's argument."""
    _, argument = inspect.signature(original.forward).parameters
    ours: Any = mixin.forward
    code = ours.__code__.replace(co_varnames=("self", argument, *ours.__code__.co_varnames[2:]))
    members = {
        "forward": FunctionType(code, ours.__globals__),
        "_original": original,
        "_original_forward": renamed(original.forward, "_original_forward"),
        "__module__": __name__,
        "__jit_ignored_attributes__": [
            *getattr(original, "__jit_ignored_attributes__", ()),
            "_adoption",
        ],
    }
    return type(original.__name__, (mixin, original), members)


def new(mixin: Any, original: Any) -> Any:
    """Pickles name this function."""
    return object.__new__(_subclass(mixin, original))
