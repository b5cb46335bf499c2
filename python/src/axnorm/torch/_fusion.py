"""An nn.Sequential that runs each norm and the activation after it as one call.

The pairs are found anew at each call, and the children stay what they were. So a slice, a layer
that is shared with another place, and a hook that is added later all see what they would have.
"""

from typing import Any

from torch import Tensor, nn
from torch._jit_internal import is_scripting

from axnorm.torch import _activations, _kernels
from axnorm.torch._adopted import Adopted, as_extras
from axnorm.torch._derived import Derived
from axnorm.torch._dispatch import Extras
from axnorm.torch._layers import Layer, LayerNorm, RMSNorm


def joint_activation(norm: Any, following: Any) -> Extras | None:
    """The activation that `norm` can apply in place of `following`."""
    if isinstance(norm, Layer):
        own_forward = type(norm).forward in (Layer.forward, LayerNorm.forward, RMSNorm.forward)
        free = own_forward and norm.activation is None
    elif isinstance(norm, Adopted):
        free = not (norm._modules or norm._synchronized or norm._adoption.recipe == "registered")
    else:
        return None
    return as_extras(following) if free and _activations.is_unobserved(norm) else None


def is_plain_sequence(module: nn.Module) -> bool:
    """Whether `module` just calls its children in turn, and no tool depends on its exact type."""
    return (
        type(module).forward is nn.Sequential.forward
        and type(module).__iter__ is nn.Sequential.__iter__  # type: ignore[attr-defined]
        and "forward" not in vars(module)
        and not type(module).__module__.startswith(("torch.ao.", "torch.nn.utils."))
    )


def _run(modules: list[Any], x: Tensor) -> Tensor:
    index = 0
    while index < len(modules):
        module = modules[index]
        index += 1
        joint = joint_activation(module, modules[index]) if index < len(modules) else None
        if joint is not None and (
            module._covers(x) if isinstance(module, Adopted) else _kernels.can_serve(x, (x,))
        ):
            x = module._normalize(x, joint)
            index += 1
        else:
            x = module(x)
    return x


class Fused(Derived):
    def forward(self, input: Tensor) -> Tensor:
        if is_scripting():
            return self._original_forward(input)
        if _kernels.is_watched():
            return self._original_forward(input)
        return _run(list(self._modules.values()), input)
