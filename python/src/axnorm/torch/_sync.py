"""Batch norm whose statistics span the processes of a group."""

import warnings
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.fx import Proxy
from torch.nn.modules.batchnorm import _BatchNorm

from axnorm._op import Activation
from axnorm.torch import _convert, _forwards, _symbolic
from axnorm.torch._activations import DEFAULT_SLOPE
from axnorm.torch._adopted import Adopted
from axnorm.torch._derived import renamed
from axnorm.torch._dispatch import Extras
from axnorm.torch._layers import BatchNorm1d, BatchNorm2d, BatchNorm3d, BatchNormBase, like_stock
from axnorm.torch._probe import Prober
from axnorm.torch._ranks import Ranks, outside_graph

Model = TypeVar("Model", bound=nn.Module)

_STOCK_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


# Not a torch.nn.SyncBatchNorm, because DistributedDataParallel refuses those on the CPU.
@like_stock
class SyncBatchNorm(BatchNormBase):
    """`torch.nn.SyncBatchNorm` for the CPU, over a backend such as gloo, with an optional mask.

    In training, every process of the group must call forward, and backward, together. Their batches
    may differ in size, or be empty. The gradients of the parameters stay local, for
    `DistributedDataParallel` to reduce. In evaluation, or in one process, it is a plain batch norm.
    """

    __jit_ignored_attributes__ = ("process_group", "_before_sync")

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: "dist.ProcessGroup | None" = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        bias: bool = True,
        activation: Activation = None,
        negative_slope: float = DEFAULT_SLOPE,
    ) -> None:
        stock = num_features, eps, momentum, affine, track_running_stats, device, dtype
        super().__init__(*stock, activation=activation, negative_slope=negative_slope)
        if not bias:  # PyTorch 2.10's constructor has no such argument
            self.register_parameter("bias", None)
        self.process_group = process_group

    def _normalize(self, x: Tensor, extras: Extras) -> Any:
        if not _forwards.is_distributed(self):
            return super()._normalize(x, extras)
        return outside_graph(self._synchronize)(x, extras)

    def _synchronize(self, x: Tensor, extras: Extras) -> Any:
        return _forwards.batch_norm(self, x, extras, Ranks(self.process_group))

    def _by_stock(self, x: Tensor, mask: Tensor | None) -> Tensor:
        self._check_input_dim(x)
        if self.training:
            raise NotImplementedError("a scripted batch norm cannot be synchronized")
        y: Tensor = self._by_stock_alone(x, mask)
        return y

    _by_stock_alone = renamed(BatchNormBase._by_stock, "_by_stock_alone")

    def _symbolic(self, x: Proxy, mask: Tensor | None) -> Any:
        return _symbolic.call_whole(self, x, mask)  # no stock operator exchanges on the CPU

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() < 2:
            raise ValueError(f"expected at least 2D input (got {input.dim()}D input)")
        if input.size(1) == 0:
            raise ValueError("SyncBatchNorm number of input channels should be non-zero")

    @classmethod
    def convert_sync_batchnorm(
        cls, module: Model, process_group: "dist.ProcessGroup | None" = None
    ) -> Model:
        """Makes each batch norm in `module` synchronized, in place, and returns `module`.

        Subclasses are checked as in `replace_norms`. A warning names those that are left out.
        """
        probe = Prober()
        left: list[str] = []
        for layer in module.modules():
            if isinstance(layer, _BatchNorm) or "BatchNorm" in type(layer).__name__:
                reason = _convert.looks_like_a_norm(layer) and cls._convert(layer, probe)
                if reason:
                    left.append(f"{type(layer).__name__} ({reason})")
                elif isinstance(layer, _BatchNorm):
                    vars(layer)["process_group"] = process_group
        if left:
            classes = "; ".join(dict.fromkeys(left))
            warnings.warn(f"These are not synchronized: {classes}", stacklevel=2)
        return module

    @classmethod
    def _convert(cls, layer: nn.Module, probe: Prober) -> str | None:
        """Returns the reason, if `layer` is left."""
        if reason := _convert.obstacle(layer):
            return reason
        if isinstance(layer, SyncBatchNorm):
            return None
        if type(layer) in (*_STOCK_BATCH_NORMS, BatchNorm1d, BatchNorm2d, BatchNorm3d):
            vars(layer)["_before_sync"] = type(layer)
            layer.__class__ = cls
            return None
        if isinstance(layer, BatchNormBase) or not isinstance(layer, _BatchNorm):
            return "it is not derived from a stock batch norm alone"
        adoption = (
            layer._adoption if isinstance(layer, Adopted) else _convert.adoption_of(layer, probe)
        )
        if isinstance(adoption, str):
            return adoption
        if adoption.recipe != "batch norm":
            return "a registered function computes it"
        if not isinstance(layer, Adopted):
            _convert.adopt(layer, adoption)
        vars(layer)["_synchronized"] = True
        return None
