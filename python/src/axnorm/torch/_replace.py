"""Moves an existing model onto axnorm's layers and back, and says what happened."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from axnorm.torch import _convert, _fusion, _layers
from axnorm.torch._adopted import Adopted, Adoption, fusable_tail, tail_of
from axnorm.torch._derived import Derived, derive
from axnorm.torch._probe import Prober
from axnorm.torch._recipes import REGISTERED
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
_ORIGINALS = {ours: stock for stock, ours in _REPLACEMENTS.items()}


def register_norm(cls: type[nn.Module], forward: Callable[[Any, Tensor], Tensor]) -> None:
    """Lets `replace_norms` convert layers of exactly the class `cls`.

    `forward(layer, x)` computes the layer with the functions of `axnorm.torch`. It is checked
    against the class's own forward, which still serves where the kernels cannot.
    """
    if not (isinstance(cls, type) and issubclass(cls, nn.Module)):
        raise TypeError(f"cls is {cls!r}; expected a subclass of torch.nn.Module")
    if not callable(forward):
        raise TypeError(f"forward is {forward!r}; expected a function of the layer and x")
    REGISTERED[cls] = forward


def _conversion(layer: nn.Module, probe: Prober) -> type[nn.Module] | Adoption | str:
    """The class that replaces `layer`'s, or how to adopt it, or the reason why it is left."""
    return (
        _convert.obstacle(layer)
        or _convert.device_obstacle(layer)
        or _REPLACEMENTS.get(type(layer))
        or _convert.adoption_of(layer, probe)
    )


def _joints(sequence: nn.Module) -> Iterator[tuple[Any, str]]:
    """The norms in `sequence` that can apply the activation after them, and its name."""
    for norm, following in pairwise(sequence._modules.values()):
        if joint := _fusion.joint_activation(norm, following):
            yield norm, str(joint["activation"])


def replace_norms(model: Model, fuse: bool = False) -> Model:
    """Moves the norm layers of `model` onto axnorm's kernels, in place, and returns `model`.

    Only classes change. Parameters, buffers, hooks and modes stay, so optimizers and tied weights
    stay valid. With `fuse`, a norm also applies the activation that follows it in an
    `nn.Sequential`, or that is its own child. Warns if no layer is ours in the end; `summary` says
    what happened to each.
    """
    probe = Prober()
    for layer in model.modules():
        if _convert.looks_like_a_norm(layer) and not _convert.is_ours(layer):
            conversion = _conversion(layer, probe)
            if isinstance(conversion, Adoption):
                _convert.adopt(layer, conversion)
            elif not isinstance(conversion, str):
                layer.__class__ = conversion
    for module in model.modules() if fuse else ():
        if isinstance(module, Adopted):
            module._adoption = module._adoption._replace(fuse=True)
        elif _fusion.is_plain_sequence(module) and any(_joints(module)):
            derive(module, _fusion.Fused)
    if not any(map(_convert.is_ours, model.modules())):
        warnings.warn(f"replace_norms converted nothing. {_summary(model, probe)}", stacklevel=2)
    return model


def restore_norms(model: Model) -> Model:
    """Undoes `replace_norms` and `convert_sync_batchnorm`, in place, and returns `model`.

    A layer that was built with an `activation` has no stock counterpart, and stays, with a warning.
    """
    kept = []
    for name, module in model.named_modules():
        state = vars(module)
        if isinstance(module, Derived) and "_original" not in vars(type(module)):
            kept.append(f"{name}, which was parametrized after its conversion")
        elif isinstance(module, Derived):
            module.__class__ = module._original  # type: ignore[assignment]
            state.pop("_adoption", None)
            if state.pop("_synchronized", False):
                del state["process_group"]
        elif isinstance(module, _layers.Layer) and module.activation is not None:
            kept.append(f"{name}, which has an activation")
        elif type(module) in _ORIGINALS:
            original = state.pop("_before_sync", type(module))
            module.__class__ = _ORIGINALS.get(original, original)
            if not isinstance(module, nn.SyncBatchNorm):
                state.pop("process_group", None)
        elif isinstance(module, _layers.Layer):
            kept.append(f"{name}, which is a {type(module).__name__}")
    if kept:
        warnings.warn(f"restore_norms left {'; '.join(kept)}", stacklevel=2)
    return model


@dataclass(frozen=True)
class Summary:
    """Each dictionary's keys are the layers' names in the model."""

    converted: dict[str, str]  # the class
    fused: dict[str, str]  # the activation
    left: dict[str, str]  # the class and the reason

    def __str__(self) -> str:
        lines = [f"{len(self.converted) + len(self.left)} norm layers found."]
        parts = {"Converted": self.converted, "Fused with": self.fused, "Left": self.left}
        for title, layers in parts.items():
            for what, count in Counter(layers.values()).items():
                first = next(name for name in layers if layers[name] == what) or "the model"
                lines.append(f"{title} {what}: {first}" + f" and {count - 1} more" * (count > 1))
        return "\n".join(lines)


def _summary(model: nn.Module, probe: Prober) -> Summary:
    report = Summary({}, {}, {})
    names = {module: name for name, module in model.named_modules()}
    for module, name in names.items():
        if isinstance(module, _fusion.Fused):
            report.fused.update((names[norm], joint) for norm, joint in _joints(module))
        if _convert.is_ours(module):
            report.converted[name] = type(module).__name__
        elif _convert.looks_like_a_norm(module):
            conversion = _conversion(module, probe)
            reason = conversion if isinstance(conversion, str) else "replace_norms has not seen it"
            report.left[name] = f"{type(module).__name__} ({reason})"
        if isinstance(module, Adopted) and module._adoption.fuse:
            if fused := fusable_tail(tail_of(module, module._adoption.recipe)):
                report.fused[name] = str(fused["activation"])
        elif isinstance(module, _layers.Layer) and module.activation is not None:
            report.fused[name] = module.activation
    return report


def summary(model: nn.Module) -> Summary:
    """Which norm layers of `model` are converted, fused and left, and why. Print it to read it."""
    return _summary(model, Prober())
