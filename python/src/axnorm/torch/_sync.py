"""Batch norm whose statistics span the processes of a group."""

from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

from axnorm.torch._functional import check_supported
from axnorm.torch._kernels import Ranks
from axnorm.torch._layers import BatchNorm1d, BatchNorm2d, BatchNorm3d, BatchNormBase

Model = TypeVar("Model", bound=nn.Module)

_STOCK_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


# Not a torch.nn.SyncBatchNorm, because DistributedDataParallel refuses those on the CPU.
class SyncBatchNorm(BatchNormBase):
    """`torch.nn.SyncBatchNorm` for the CPU, over a backend such as gloo, with an optional mask.

    In training, every process of the group must call forward, and backward, together. Their batches
    may differ in size, or be empty. The gradients of the parameters stay local, for
    `DistributedDataParallel` to reduce. In evaluation, or in one process, it is a plain batch norm.
    """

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
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype)
        if not bias:  # PyTorch 2.10's constructor has no such argument
            self.register_parameter("bias", None)
        self.process_group = process_group

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        distributed = self.training and dist.is_available() and dist.is_initialized()
        if not distributed or dist.get_world_size(self.process_group) < 2:
            return super().forward(input, mask)
        run = self._synchronize
        if torch.compiler.is_compiling():  # a compiler must not repeat or reorder the exchange
            run = torch.compiler.disable(run)
        return run(input, mask)

    def _synchronize(self, x: Tensor, mask: Tensor | None) -> Tensor:
        check_supported(x)
        return self._normalize(x, mask, Ranks(self.process_group))

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() < 2:
            raise ValueError(f"expected at least 2D input (got {input.dim()}D input)")

    @classmethod
    def convert_sync_batchnorm(
        cls, module: Model, process_group: "dist.ProcessGroup | None" = None
    ) -> Model:
        """Makes each batch norm in `module` synchronized, in place, and returns `module`.

        As in `replace_norms`, subclasses and layers with a patched `forward` are left alone.
        """
        convertible = (*_STOCK_BATCH_NORMS, BatchNorm1d, BatchNorm2d, BatchNorm3d, cls)
        for layer in module.modules():
            if type(layer) in convertible and "forward" not in vars(layer):
                layer.__class__ = cls
                vars(layer)["process_group"] = process_group
        return module
