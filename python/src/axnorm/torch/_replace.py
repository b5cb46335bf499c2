"""Moves an existing model onto axnorm's layers."""

from itertools import chain

from torch import nn

from axnorm.torch import _layers
from axnorm.torch._sync import Model, SyncBatchNorm

_REPLACEMENTS: dict[type[nn.Module], type[nn.Module]] = {
    nn.LayerNorm: _layers.LayerNorm,
    nn.RMSNorm: _layers.RMSNorm,
    nn.GroupNorm: _layers.GroupNorm,
    nn.BatchNorm1d: _layers.BatchNorm1d,
    nn.BatchNorm2d: _layers.BatchNorm2d,
    nn.BatchNorm3d: _layers.BatchNorm3d,
    nn.InstanceNorm1d: _layers.InstanceNorm1d,
    nn.InstanceNorm2d: _layers.InstanceNorm2d,
    nn.InstanceNorm3d: _layers.InstanceNorm3d,
    nn.SyncBatchNorm: SyncBatchNorm,
}


def replace_norms(model: Model) -> Model:
    """Swaps PyTorch's norm layers in `model` for axnorm's, in place, and returns `model`.

    Only a layer's class changes. It keeps its parameters, buffers, hooks and mode, so optimizers
    and tied weights stay valid. What might compute something else is left alone: a subclass, a
    layer whose `forward` was patched, and a layer that is not on the CPU.
    """
    for layer in model.modules():
        replacement = _REPLACEMENTS.get(type(layer))
        if replacement is None or "forward" in vars(layer):
            continue
        if all(tensor.is_cpu for tensor in chain(layer.parameters(), layer.buffers())):
            layer.__class__ = replacement
    return model
