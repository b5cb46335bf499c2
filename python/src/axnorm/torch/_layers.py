"""The layers. Each inherits its constructor and its state from PyTorch's, and replaces forward.

Pickled models name these classes and this module.
"""

import functools
import inspect
from typing import Any, TypeVar

from torch import Tensor, nn
from torch._jit_internal import is_scripting
from torch.autograd import profiler
from torch.fx import Proxy
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.instancenorm import _InstanceNorm

from axnorm import _core
from axnorm._op import Activation, Op
from axnorm.torch import _activations, _forwards, _symbolic
from axnorm.torch._activations import DEFAULT_SLOPE, activate
from axnorm.torch._derived import renamed
from axnorm.torch._dispatch import Extras
from axnorm.torch._kernels import is_watched


class Layer(nn.Module):
    """What the layers share. It comes before the stock class among the bases."""

    # On the class, since converted layers and old pickles have neither.
    activation: Activation = None
    negative_slope: float = DEFAULT_SLOPE

    def __init__(
        self,
        *args: Any,
        activation: Activation = None,
        negative_slope: float = DEFAULT_SLOPE,
        **kwargs: Any,
    ) -> None:
        _activations.check(activation)
        super().__init__(*args, **kwargs)
        if activation is not None:
            self.activation, self.negative_slope = activation, float(negative_slope)

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        if is_scripting():  # TorchScript compiles this branch alone
            return self._by_stock(input, mask)
        if not isinstance(input, Tensor):
            return (self._symbolic if isinstance(input, Proxy) else self._by_stock)(input, mask)
        if mask is None and self.activation is None:
            return self._normalize(input, {})
        activation, slope = self.activation, self.negative_slope
        extras: Extras = {"mask": mask, "activation": activation, "negative_slope": slope}
        return self._normalize(input, extras)

    def _normalize(self, x: Tensor, extras: Extras) -> Tensor:
        raise NotImplementedError

    def _stock_forward(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _by_stock(self, x: Tensor, mask: Tensor | None) -> Tensor:
        """For TorchScript, and for inputs that are no tensors."""
        if mask is not None:
            raise NotImplementedError("a scripted layer takes no mask; use torch.jit.trace")
        y = self._stock_forward(x)
        if self.activation is not None:
            y = activate(y, self.activation, self.negative_slope)
        return y

    def _symbolic(self, x: Proxy, mask: Tensor | None) -> Any:
        return _symbolic.trace(self, x, mask)

    def _get_name(self) -> str:
        name = type(self).__name__
        return f"axnorm.{name}" if type(self).__module__.startswith("axnorm.") else name

    def extra_repr(self) -> str:
        settings = super().extra_repr()
        if self.activation is not None:
            settings += f", activation={self.activation!r}"
        if self.activation == "leaky_relu":
            settings += f", negative_slope={self.negative_slope}"
        return settings


_Class = TypeVar("_Class", bound=type[Layer])


def like_stock(cls: _Class) -> _Class:
    """Gives `cls` what tools read from its stock base: the signature, and TorchScript's parts."""
    stock: Any = next(base for base in cls.__mro__ if not issubclass(base, Layer))
    ours: Any = cls
    ours._stock_forward = renamed(stock.forward, "_stock_forward")
    ours.__constants__ = [*stock.__constants__, "activation", "negative_slope"]
    if "__init__" not in vars(cls):

        def __init__(self: Layer, *args: Any, **kwargs: Any) -> None:
            super(ours, self).__init__(*args, **kwargs)

        signature = inspect.signature(stock.__init__)
        added = inspect.signature(Layer.__init__).parameters
        parameters = [*signature.parameters.values(), added["activation"], added["negative_slope"]]
        ours.__init__ = __init__
        ours.__init__.__signature__ = signature.replace(parameters=parameters)
    return cls


@functools.lru_cache
def _layer_norm_op(trailing: int, eps: float, activation: Activation, slope: float) -> Op:
    return Op("trailing", (trailing,), eps, activation=activation, negative_slope=slope)


@like_stock
class LayerNorm(Layer, nn.LayerNorm):
    """`torch.nn.LayerNorm`, with an optional mask and activation."""

    _normalize = _forwards.layer_norm

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        if is_scripting():
            return self._by_stock(input, mask)
        # The general path tries this too, but on one row its detours take longer than the norm.
        if mask is None and not is_watched() and not profiler._is_profiler_enabled:
            shape, own = self.normalized_shape, self._parameters
            if type(shape) is tuple and "weight" in own and "bias" in own:
                op = _layer_norm_op(len(shape), self.eps, self.activation, self.negative_slope)
                weight, bias = own["weight"], own["bias"]
                y = _core.torch_inference(op, input, weight, bias, shape, None, None)
                if y is not None:
                    return y
        return super().forward(input, mask)


@like_stock
class RMSNorm(Layer, nn.RMSNorm):
    """`torch.nn.RMSNorm`, with an optional mask and activation."""

    _normalize = _forwards.rms_norm

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:  # PyTorch calls it x here
        if is_scripting():
            return self._by_stock(x, mask)
        return super().forward(x, mask)


@like_stock
class GroupNorm(Layer, nn.GroupNorm):
    """`torch.nn.GroupNorm`, with an optional mask and activation."""

    _normalize = _forwards.group_norm


class BatchNormBase(Layer, _BatchNorm):
    def _normalize(self, x: Tensor, extras: Extras) -> Any:
        self._check_input_dim(x)  # type: ignore[no-untyped-call]
        return _forwards.batch_norm(self, x, extras)


@like_stock
class BatchNorm1d(BatchNormBase, nn.BatchNorm1d):
    """`torch.nn.BatchNorm1d`, with an optional mask and activation."""


@like_stock
class BatchNorm2d(BatchNormBase, nn.BatchNorm2d):
    """`torch.nn.BatchNorm2d`, with an optional mask and activation."""


@like_stock
class BatchNorm3d(BatchNormBase, nn.BatchNorm3d):
    """`torch.nn.BatchNorm3d`, with an optional mask and activation."""


class _InstanceNormBase(Layer, _InstanceNorm):
    def _normalize(self, x: Tensor, extras: Extras) -> Any:
        self._check_input_dim(x)  # type: ignore[no-untyped-call]
        return _forwards.instance_norm(self, x, extras)


@like_stock
class InstanceNorm1d(_InstanceNormBase, nn.InstanceNorm1d):
    """`torch.nn.InstanceNorm1d`, with an optional mask and activation."""


@like_stock
class InstanceNorm2d(_InstanceNormBase, nn.InstanceNorm2d):
    """`torch.nn.InstanceNorm2d`, with an optional mask and activation."""


@like_stock
class InstanceNorm3d(_InstanceNormBase, nn.InstanceNorm3d):
    """`torch.nn.InstanceNorm3d`, with an optional mask and activation."""
