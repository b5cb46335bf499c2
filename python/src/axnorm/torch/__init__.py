"""Drop-in PyTorch layers that run on axnorm's kernels, on the CPU.

Each layer takes the arguments of its namesake in `torch.nn` and has the same `state_dict`. Its
`forward` also takes a `mask` of the input's rank, with 1 on the axes to broadcast: where that is
false, the input is left out of the statistics, and the output and the gradient are 0. Where the
kernels cannot serve, a layer computes with PyTorch's own operators.
"""

from axnorm.torch._dispatch import Extras
from axnorm.torch._functional import (
    batch_norm,
    group_norm,
    instance_norm,
    layer_norm,
    normalize,
    rms_norm,
)
from axnorm.torch._layers import (
    BatchNorm1d,
    BatchNorm2d,
    BatchNorm3d,
    GroupNorm,
    InstanceNorm1d,
    InstanceNorm2d,
    InstanceNorm3d,
    LayerNorm,
    RMSNorm,
)
from axnorm.torch._replace import Summary, register_norm, replace_norms, restore_norms, summary
from axnorm.torch._sync import SyncBatchNorm

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "Extras",
    "GroupNorm",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LayerNorm",
    "RMSNorm",
    "Summary",
    "SyncBatchNorm",
    "batch_norm",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "normalize",
    "register_norm",
    "replace_norms",
    "restore_norms",
    "rms_norm",
    "summary",
]
