"""Our layers as nodes of a torch.fx graph.

FX keeps a stock layer whole, but steps into ours, with inputs that have neither shape nor type.
"""

import operator
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.modules.batchnorm import _BatchNorm, _NormBase

from axnorm.torch._activations import activate


def call_whole(layer: nn.Module, x: Any, *rest: Any) -> Any:
    """Keeps `layer` in the graph, which then needs axnorm."""
    return x.tracer.create_proxy("call_module", x.tracer.path_of_module(layer), (x, *rest), {})


def _batch_norm(x: Any, training: Any, mean: Any, var: Any, count: Any, layer: Any) -> Any:
    momentum = layer.momentum or 0.0
    if count is not None and layer.track_running_stats:
        count = count.add_(training)
        if layer.momentum is None:
            momentum = 1.0 / count.clamp(min=1).item()
    training = True if mean is None and var is None else training
    if not layer.track_running_stats:  # buffers left from before are read, and never written
        momentum = 0.0
    return F.batch_norm(x, mean, var, layer.weight, layer.bias, training, momentum, layer.eps)


def _instance_norm(x: Any, training: Any, mean: Any, var: Any, layer: Any) -> Any:
    shape, spatial = x.shape, layer._get_no_batch_dim()
    batch = x.reshape((-1,) + shape[-spatial:])  # noqa: RUF005 (a proxy cannot be unpacked)
    from_input = training if layer.track_running_stats else True
    arguments = layer.weight, layer.bias, from_input, layer.momentum or 0.0, layer.eps
    return F.instance_norm(batch, mean, var, *arguments).reshape(shape)


def _with_running_statistics(layer: _NormBase, x: Any, path: str) -> Any:
    def attribute(name: str) -> Any:
        """Read when the graph runs, so that it follows `train()` and `eval()`."""
        if getattr(layer, name) is None:
            return None
        return x.tracer.create_proxy("get_attr", f"{path}.{name}".lstrip("."), (), {})

    training, mean, var, count = map(
        attribute, ("training", "running_mean", "running_var", "num_batches_tracked")
    )
    if isinstance(layer, _BatchNorm):
        return _batch_norm(x, training, mean, var, count, layer)
    return _instance_norm(x, training, mean, var, layer)


def trace(layer: Any, x: Any, mask: Any) -> Any:
    path = x.tracer.path_of_module(layer)
    if mask is not None and path:
        return call_whole(layer, x, mask)
    if mask is not None:  # the root, all of whose arguments are proxies, given or not
        absent = x.tracer.create_proxy("call_function", operator.is_, (mask, None), {})
        torch._assert(absent, "a layer that was traced by itself takes no mask")
    if isinstance(layer, _NormBase):
        y = _with_running_statistics(layer, x, path)
    else:
        y = layer._stock_forward(x)
    return y if layer.activation is None else activate(y, layer.activation, layer.negative_slope)
