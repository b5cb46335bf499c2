"""The activations that the kernels can apply, as PyTorch's functions and modules."""

from torch import Tensor, nn
from torch.nn import functional as F

from axnorm._op import Activation

DEFAULT_SLOPE = 0.01

_MODULES: dict[type[nn.Module], Activation] = {
    nn.ReLU: "relu",
    nn.ReLU6: "relu6",
    nn.SiLU: "silu",
    nn.Hardswish: "hardswish",
    nn.GELU: "gelu",
    nn.LeakyReLU: "leaky_relu",
}


def check(activation: str | None) -> None:
    if activation is not None and activation not in _MODULES.values():
        raise ValueError(f"activation is {activation!r}; expected one of {[*_MODULES.values()]}")


def activate(y: Tensor, activation: str, negative_slope: float) -> Tensor:
    """A chain of tests rather than a table, since TorchScript compiles it."""
    if activation == "relu":
        return F.relu(y)
    if activation == "relu6":
        return F.relu6(y)
    if activation == "silu":
        return F.silu(y)
    if activation == "hardswish":
        return F.hardswish(y)
    if activation == "gelu":
        return F.gelu(y)
    if activation == "leaky_relu":
        return F.leaky_relu(y, negative_slope)
    raise ValueError("unknown activation: " + activation)


def is_unobserved(module: nn.Module) -> bool:
    """Whether calling `module` does nothing but run its class's forward."""
    return not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or nn.modules.module._has_any_global_hook()
        or module._compiled_call_impl is not None
        or "forward" in vars(module)
    )


def of_module(module: nn.Module) -> tuple[Activation, float] | None:
    """What `module` computes and its slope, if the kernels can do that in its place."""
    activation = _MODULES.get(type(module))
    if activation is None or not is_unobserved(module):
        return None
    settings = vars(module)
    if activation == "gelu" and settings["approximate"] != "none":
        return None
    if activation == "relu6" and (settings["min_val"], settings["max_val"]) != (0, 6):
        return None
    return activation, settings.get("negative_slope", DEFAULT_SLOPE)
