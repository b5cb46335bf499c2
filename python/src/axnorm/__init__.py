"""Normalization over any axes, on the CPU.

The functions here take NumPy arrays and DLPack tensors. The PyTorch layers are in `axnorm.torch`.
"""

from axnorm import _core
from axnorm._norms import (
    Options,
    batch_norm,
    group_norm,
    instance_norm,
    layer_norm,
    normalize,
    rms_norm,
)
from axnorm._statistics import Accumulator, mean_var

__all__ = [
    "Accumulator",
    "Options",
    "batch_norm",
    "group_norm",
    "instance_norm",
    "isa_names",
    "layer_norm",
    "mean_var",
    "normalize",
    "rms_norm",
]

__version__ = _core.version()


def isa_names() -> list[str]:
    """The instruction sets that this CPU can run, best first. `AXNORM_ISA` may name any of them."""
    return _core.isa_names()
