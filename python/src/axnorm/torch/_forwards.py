"""What each kind of layer computes. `layer` is anything with the stock layer's attributes."""

import warnings
from typing import Any

import torch.distributed as dist
from torch import Tensor

from axnorm._op import Op
from axnorm.torch import _functional
from axnorm.torch._dispatch import Extras, apply
from axnorm.torch._ranks import Ranks


def _pair(layer: Any, table: dict[str, Any], first: str, second: str) -> tuple[Any, Any]:
    """Two attributes. `table` usually has them, and a module's `__getattr__` is slow."""
    try:
        return table[first], table[second]
    except KeyError:  # pruned or parametrized
        return getattr(layer, first), getattr(layer, second)


def layer_norm(layer: Any, x: Tensor, extras: Extras) -> Any:
    weight, bias = _pair(layer, layer._parameters, "weight", "bias")
    shape = tuple(layer.normalized_shape)
    return apply(Op("trailing", (len(shape),), layer.eps), x, weight, bias, shape, extras)


def rms_norm(layer: Any, x: Tensor, extras: Extras) -> Any:
    return _functional.rms_norm(x, layer.normalized_shape, layer.weight, layer.eps, **extras)


def group_norm(layer: Any, x: Tensor, extras: Extras) -> Any:
    weight, bias = _pair(layer, layer._parameters, "weight", "bias")
    return _functional.group_norm(x, layer.num_groups, weight, bias, layer.eps, **extras)


def is_distributed(layer: Any) -> bool:
    """Whether a synchronized `layer` has other ranks to share this batch with."""
    running = layer.training and dist.is_available() and dist.is_initialized()
    return bool(running and dist.get_world_size(layer.process_group) > 1)


def batch_norm(layer: Any, x: Tensor, extras: Extras, ranks: Ranks | None = None) -> Any:
    weight, bias = _pair(layer, layer._parameters, "weight", "bias")
    mean = var = counter = None
    if layer.track_running_stats or not layer.training:
        mean, var = _pair(layer, layer._buffers, "running_mean", "running_var")
    if layer.track_running_stats and layer.training:
        counter = layer.num_batches_tracked
    frozen = not layer.training and (mean is not None or var is not None)
    cumulative = counter if layer.momentum is None else None
    momentum = (layer.momentum or 0.0) if cumulative is None else 1 / (float(cumulative) + 1)
    op = Op("channel", (1,), layer.eps, "standard", 0, frozen, momentum)
    y = apply(op, x, weight, bias, (), extras, mean, var, cumulative, ranks)
    if counter is not None and cumulative is None:
        counter.add_(1)
    return y


def instance_norm(layer: Any, x: Tensor, extras: Extras) -> Any:
    if x.dim() == layer._get_no_batch_dim():
        if (mask := extras.get("mask")) is not None:
            extras = {**extras, "mask": mask[None]}
        return instance_norm(layer, x.unsqueeze(0), extras).squeeze(0)
    if x.size(1) != layer.num_features:
        message = f"expected {layer.num_features} channels (num_features), got {x.size(1)}"
        if layer.affine:
            raise ValueError(message)
        warnings.warn(f"input's size does not match num_features: {message}", stacklevel=2)
    from_input = layer.training or not layer.track_running_stats
    operands = (
        layer.running_mean,
        layer.running_var,
        *_pair(layer, layer._parameters, "weight", "bias"),
    )
    momentum = layer.momentum or 0.0
    return _functional.instance_norm(x, *operands, from_input, momentum, layer.eps, **extras)
