"""What a norm class of another library may turn out to compute.

A recipe takes the layer, x and the `Extras`. Pickles hold the recipes' names.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.instancenorm import _InstanceNorm

from axnorm._op import Op
from axnorm.torch import _forwards
from axnorm.torch._dispatch import Extras, apply

Recipe: TypeAlias = Callable[..., Any]

REGISTERED: dict[type[nn.Module], Callable[[Any, Tensor], Tensor]] = {}


def _channels_first(layer: Any, x: Tensor, extras: Extras) -> Any:
    """Layer norm over axis 1. y is channels-last, whatever x is."""
    return _forwards.layer_norm(layer, x.movedim(1, -1), extras).movedim(-1, 1)


def _written_out_rms(offset: float, layer: Any, x: Tensor, extras: Extras) -> Any:
    """RMS norm in elementwise operators, so that y has x's order in memory."""
    eps = layer.variance_epsilon if "variance_epsilon" in vars(layer) else layer.eps
    extras = {**extras, "gamma_offset": offset} if offset else extras
    return apply(Op("axes", (-1,), eps, "rms"), x, layer.weight, None, (), extras)


def _registered(layer: Any, x: Tensor, _: Extras) -> Any:
    forward = REGISTERED.get(getattr(layer, "_original", type(layer)))
    # A process may load a pickled model without registering its classes.
    return layer._original_forward(x) if forward is None else forward(layer, x)


RECIPES: dict[str, Recipe] = {
    "batch norm": _forwards.batch_norm,
    "instance norm": _forwards.instance_norm,
    "group norm": _forwards.group_norm,
    "layer norm": _forwards.layer_norm,
    "layer norm over channels": _channels_first,
    "RMS norm": partial(_written_out_rms, 0.0),
    "RMS norm with 1 + weight": partial(_written_out_rms, 1.0),
    "torch.nn.RMSNorm": _forwards.rms_norm,
    "registered": _registered,
}


def candidates(layer: nn.Module) -> list[str]:
    if type(layer) in REGISTERED:
        return ["registered"]
    if isinstance(layer, _BatchNorm):
        return ["batch norm"]
    if isinstance(layer, _InstanceNorm):
        return ["instance norm"]
    if isinstance(layer, nn.GroupNorm):
        return ["group norm"]
    return [name for name in RECIPES if "layer norm" in name or "RMS" in name]
