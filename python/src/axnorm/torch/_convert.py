"""Decides whether one layer can be converted, and changes its class."""

import inspect
from itertools import chain

from torch import nn
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.utils import parametrize

from axnorm.torch._adopted import TAIL, Adopted, Adoption
from axnorm.torch._derived import derive
from axnorm.torch._layers import Layer
from axnorm.torch._probe import Prober
from axnorm.torch._recipes import REGISTERED


def is_ours(module: nn.Module) -> bool:
    return isinstance(module, Layer | Adopted)


def looks_like_a_norm(module: nn.Module) -> bool:
    """Blocks that only contain a norm, such as Conv2dNormActivation, do not."""
    if isinstance(module, _NormBase | nn.LayerNorm | nn.RMSNorm | nn.GroupNorm | Adopted):
        return True
    named = "norm" in type(module).__name__.lower() and set(module._modules) <= set(TAIL)
    return named or type(module) in REGISTERED


def obstacle(layer: nn.Module) -> str | None:
    """Why `layer` must keep its class, whatever that is."""
    if "forward" in vars(layer):
        return "its forward is patched"
    if isinstance(layer, LazyModuleMixin):
        return "it is lazy, and has not run yet"
    if parametrize.is_parametrized(layer):
        return "it is parametrized"
    return None


def device_obstacle(layer: nn.Module) -> str | None:
    for tensor in chain(layer.parameters(), layer.buffers()):
        if not (tensor.is_cpu or tensor.is_meta):
            return f"it is on {tensor.device}"
    return None


def adoption_of(layer: nn.Module, probe: Prober) -> Adoption | str:
    """How to compute a layer of an unknown class, or the reason why not."""
    forward = type(layer).forward
    arguments = (
        inspect.signature(forward).parameters.values() if inspect.isfunction(forward) else ()
    )
    if [p.kind == p.POSITIONAL_OR_KEYWORD for p in arguments] != [True, True]:
        return "its forward takes more than the input"
    if isinstance(layer, nn.SyncBatchNorm):  # and DistributedDataParallel refuses it on the CPU
        return "it is a subclass of torch.nn.SyncBatchNorm"
    if type(layer) in REGISTERED:
        return probe(layer) or "the registered function does not compute what its forward does"
    if not set(layer._modules) <= set(TAIL):
        return "it has layers of its own"
    return probe(layer) or "its forward computes none of the known norms; see register_norm"


def adopt(layer: nn.Module, adoption: Adoption) -> None:
    derive(layer, Adopted)
    vars(layer).update(_adoption=adoption, _synchronized=False)
