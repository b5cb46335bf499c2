"""Norm classes of other libraries, running on the kernels."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch._jit_internal import is_scripting
from torch.fx import Proxy
from torch.nn.modules.batchnorm import _NormBase

from axnorm.torch import _activations, _forwards, _kernels, _symbolic
from axnorm.torch._derived import Derived
from axnorm.torch._dispatch import Extras
from axnorm.torch._ranks import Ranks, outside_graph
from axnorm.torch._recipes import RECIPES

# The children that timm's norms apply to their result, in this order.
TAIL = ("drop", "act")


class Adoption(NamedTuple):
    """How a layer is computed, and for which inputs that was seen to be right."""

    recipe: str
    dims: frozenset[int]  # the numbers of axes
    types: frozenset[tuple[torch.dtype, torch.dtype | None]]  # of x and of the parameters
    fuse: bool = False


def parameter_type(layer: nn.Module) -> torch.dtype | None:
    for parameter in layer._parameters.values():
        if parameter is not None:
            return parameter.dtype
    return None


def tail_of(layer: nn.Module, recipe: str) -> list[Any]:
    if recipe == "registered":
        return []
    return [layer._modules[name] for name in TAIL if layer._modules.get(name) is not None]


def as_extras(activation: nn.Module) -> Extras | None:
    found = _activations.of_module(activation)
    return None if found is None else {"activation": found[0], "negative_slope": found[1]}


def fusable_tail(tail: list[nn.Module]) -> Extras | None:
    """The one activation that `tail` amounts to, if it does."""
    acting = [m for m in tail if type(m) is not nn.Identity or not _activations.is_unobserved(m)]
    return as_extras(acting[0]) if len(acting) == 1 else None


def compute(
    layer: nn.Module, x: Tensor, extras: Extras, recipe: str, fuse: bool = False, *ranks: Ranks
) -> Any:
    """The recipe, and then the tail."""
    tail = tail_of(layer, recipe)
    if fuse and tail and not _kernels.is_watched() and (fused := fusable_tail(tail)):
        extras, tail = fused, []
    y = RECIPES[recipe](layer, x, extras, *ranks)
    for child in tail:
        y = child(y)
    return y


class Adopted(Derived):
    """Runs a recipe on inputs that it was checked for, and the class's own forward on others."""

    _adoption: Adoption
    _synchronized: bool
    process_group: Any

    def forward(self, x: Tensor) -> Tensor:
        if is_scripting():
            if self._synchronized and self.training:
                raise NotImplementedError("a scripted batch norm cannot be synchronized")
            return self._original_forward(x)
        y: Tensor = self._choose(x)  # apart, since TorchScript parses all of this method
        return y

    def _choose(self, x: Any) -> Any:
        if self._synchronized and isinstance(x, Proxy):
            return _symbolic.call_whole(self, x)
        if self._synchronized and _forwards.is_distributed(self):
            return outside_graph(self._synchronize)(x)
        if self._covers(x):
            try:
                return self._normalize(x, {})
            except (TypeError, ValueError):  # the class's own refusal may be of another type
                pass
        return self._original_forward(x)

    def _covers(self, x: Any) -> bool:
        # Running statistics are guarded against NaN on every path.
        guarded = self.training and isinstance(self, _NormBase) and isinstance(x, Tensor)
        if not guarded and not _kernels.can_serve(x, (x, *self._parameters.values())):
            return False
        _, dims, types, _ = self._adoption
        return x.dim() in dims and (x.dtype, parameter_type(self)) in types

    def _normalize(self, x: Tensor, extras: Extras) -> Any:
        return compute(self, x, extras, self._adoption.recipe, self._adoption.fuse)

    def _synchronize(self, x: Tensor) -> Any:
        return compute(self, x, {}, "batch norm", self._adoption.fuse, Ranks(self.process_group))
