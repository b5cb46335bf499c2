"""The layers. Each inherits its constructor and its state from PyTorch's, and replaces forward."""

import warnings

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.instancenorm import _InstanceNorm

from axnorm._op import Op
from axnorm.torch._functional import apply, check_supported
from axnorm.torch._kernels import Ranks


def _count_trailing(x: Tensor, normalized_shape: tuple[int, ...]) -> int:
    check_supported(x)
    trailing = len(normalized_shape)
    if x.shape[-trailing:] != tuple(normalized_shape):
        raise RuntimeError(
            f"expected an input that ends in {list(normalized_shape)}, got {list(x.shape)}"
        )
    return trailing


def _check_channels(x: Tensor, per_channel: Tensor | None) -> None:
    """The library would broadcast a parameter of one element, where PyTorch refuses."""
    if per_channel is not None and x.shape[1:2] != per_channel.shape:
        raise RuntimeError(f"expected {len(per_channel)} channels, got input size {list(x.shape)}")


def _check_several_values(x: Tensor, sets: int, what: str) -> None:
    if sets > 0 and x.numel() == sets:
        raise ValueError(f"Expected more than 1 {what} when training, got input size {x.shape}")


class LayerNorm(nn.LayerNorm):
    """`torch.nn.LayerNorm`, with an optional mask."""

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        op = Op("trailing", (_count_trailing(input, self.normalized_shape),), self.eps)
        return apply(op, input, self.weight, self.bias, mask)


class RMSNorm(nn.RMSNorm):
    """`torch.nn.RMSNorm`, with an optional mask."""

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        if x.dim() < len(self.normalized_shape):  # a ValueError in PyTorch, unlike LayerNorm's
            raise ValueError(f"expected at least {len(self.normalized_shape)} axes, got {x.dim()}")
        eps = self.eps
        if eps is None:  # that of the arithmetic, so float32's for the 16-bit types
            eps = torch.finfo(torch.float64 if x.dtype == torch.float64 else torch.float32).eps
        op = Op("trailing", (_count_trailing(x, self.normalized_shape),), eps, "rms")
        return apply(op, x, self.weight, None, mask)


class GroupNorm(nn.GroupNorm):
    """`torch.nn.GroupNorm`, with an optional mask."""

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        check_supported(input)
        weight = self.weight
        _check_channels(input, weight)
        _check_several_values(input, self.num_groups, "value per channel")
        op = Op("group", (1,), self.eps, "standard", self.num_groups)
        return apply(op, input, weight, self.bias, mask)


class BatchNormBase(_BatchNorm):
    """What the batch norms share."""

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        check_supported(input)
        self._check_input_dim(input)  # type: ignore[no-untyped-call]
        return self._normalize(input, mask)

    def _normalize(self, x: Tensor, mask: Tensor | None, ranks: Ranks | None = None) -> Tensor:
        weight, mean, var = self.weight, self.running_mean, self.running_var
        if self.training and not self.track_running_stats:
            mean = var = None
        frozen = not self.training and (mean is not None or var is not None)
        # Across ranks one value is a fine shard, and only the library can fail them all together.
        if ranks is None:
            _check_channels(x, mean if weight is None else weight)
            if not frozen:
                _check_several_values(x, x.shape[1], "value per channel")
        op = Op("channel", (1,), self.eps, "standard", 0, frozen, self._count_batch())
        return apply(op, x, weight, self.bias, mask, mean, var, ranks)

    def _count_batch(self) -> float:
        """Returns the weight of this batch in the running statistics."""
        if not self.training or not self.track_running_stats or self.num_batches_tracked is None:
            return self.momentum or 0.0
        self.num_batches_tracked.add_(1)
        return 1.0 / float(self.num_batches_tracked) if self.momentum is None else self.momentum


class BatchNorm1d(BatchNormBase, nn.BatchNorm1d):
    """`torch.nn.BatchNorm1d`, with an optional mask."""


class BatchNorm2d(BatchNormBase, nn.BatchNorm2d):
    """`torch.nn.BatchNorm2d`, with an optional mask."""


class BatchNorm3d(BatchNormBase, nn.BatchNorm3d):
    """`torch.nn.BatchNorm3d`, with an optional mask."""


class _InstanceNormBase(_InstanceNorm):
    def forward(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        check_supported(input)
        self._check_input_dim(input)  # type: ignore[no-untyped-call]
        if input.dim() == self._get_no_batch_dim():  # type: ignore[no-untyped-call]
            return self._normalize(input[None], None if mask is None else mask[None]).squeeze(0)
        return self._normalize(input, mask)

    def _normalize(self, x: Tensor, mask: Tensor | None) -> Tensor:
        samples, channels = x.shape[:2]
        if channels != self.num_features:
            message = f"expected {self.num_features} channels (num_features), got {channels}"
            if self.affine:
                raise ValueError(message)
            warnings.warn(message, stacklevel=2)
        frozen = not self.training and self.track_running_stats
        if not frozen:
            _check_several_values(x, samples * channels, "spatial element")
        op = Op("instance", (1,), self.eps, "standard", 0, frozen, self.momentum or 0.0)
        if self.running_mean is None or self.running_var is None:
            return apply(op, x, self.weight, self.bias, mask)

        # The library has running statistics per set, and PyTorch their average over the samples.
        mean, var = self.running_mean.repeat(samples, 1), self.running_var.repeat(samples, 1)
        y = apply(op, x, self.weight, self.bias, mask, mean, var)
        if not frozen and samples > 0:
            self.running_mean.copy_(mean.mean(0))
            self.running_var.copy_(var.mean(0))
        return y


class InstanceNorm1d(_InstanceNormBase, nn.InstanceNorm1d):
    """`torch.nn.InstanceNorm1d`, with an optional mask."""


class InstanceNorm2d(_InstanceNormBase, nn.InstanceNorm2d):
    """`torch.nn.InstanceNorm2d`, with an optional mask."""


class InstanceNorm3d(_InstanceNormBase, nn.InstanceNorm3d):
    """`torch.nn.InstanceNorm3d`, with an optional mask."""
