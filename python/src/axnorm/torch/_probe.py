"""Finds the recipe for a layer of an unknown class, by running its own forward on small inputs."""

import copy
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from axnorm.torch import _recipes
from axnorm.torch._adopted import TAIL, Adoption, compute, parameter_type

# Types of x and of the parameters. The first must agree; the others are used if they do.
_TYPES = [
    (torch.float32, torch.float32),
    (torch.float64, torch.float64),
    *(
        (half, parameters)
        for half in (torch.bfloat16, torch.float16)
        for parameters in (half, torch.float32)
    ),
]
# Of the largest value. Many classes round several times, and compute float64 in float32.
_TOLERANCES = {torch.float64: 1e-4, torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 6e-2}
# Small values show where eps goes, and large ones a clamp.
_SCALES = (1e-3, 1e3)
_ANY_WIDTH = 12  # for a layer that does not say; it divides into the usual numbers of groups


class _Trial(NamedTuple):
    shape: tuple[int, ...]
    training: bool = False
    channels_last: bool = False
    scale: float = 1.0
    types: tuple[torch.dtype, torch.dtype] = _TYPES[0]
    autocast: bool = False


def _shapes(layer: nn.Module) -> Iterator[tuple[int, ...]]:
    """Of 2 to 5 axes, with the layer's features last, and on axis 1."""
    sizes = (
        getattr(layer, name, None) for name in ("num_features", "num_channels", "normalized_shape")
    )
    shapes = (tuple(parameter.shape) for parameter in layer.parameters(recurse=False))
    found: Any = next((size for size in (*sizes, *shapes) if size), _ANY_WIDTH)
    features = (found,) if isinstance(found, int) else tuple(found)
    for others in ((), (2,), (2, 3), (2, 2, 2)):
        yield (3, *others, *features)
        if others:
            yield (3, *features, *others)


def _stand_in(layer: nn.Module, trial: _Trial, registered: bool) -> nn.Module:
    """A copy with random state on the CPU, since `layer` may hold zeros, or no data at all."""

    def random(tensor: Tensor) -> Tensor:
        if tensor.is_floating_point():
            return (torch.rand(tensor.shape, dtype=torch.float32) + 0.5).to(trial.types[1])
        return torch.zeros(tensor.shape, dtype=tensor.dtype) if tensor.is_meta else tensor.clone()

    twin = copy.copy(layer)
    for name, value in vars(layer).items():
        if isinstance(value, list | dict | set):
            vars(twin)[name] = {} if name.endswith("_hooks") else copy.copy(value)
    for name, parameter in layer._parameters.items():
        if parameter is not None:
            twin._parameters[name] = nn.Parameter(random(parameter), parameter.is_floating_point())
    for name, buffer in layer._buffers.items():
        twin._buffers[name] = None if buffer is None else random(buffer)
    # Two functions that do not commute show whether the tail is applied, and in which order.
    markers = dict(zip(TAIL, (nn.Softsign(), nn.Softplus()), strict=True))
    for name, child in layer._modules.items():
        if child is not None:
            twin._modules[name] = _stand_in(child, trial, True) if registered else markers[name]
    twin.training = trial.training
    return twin


def _settings(layer: nn.Module) -> dict[str, object]:
    """Changes when forward leaves something behind, such as a count or its input."""
    return {
        name: len(value) if isinstance(value, list | dict | set) else id(value)
        for name, value in vars(layer).items()
    }


def _outcome(layer: nn.Module, forward: Callable[..., Any], trial: _Trial) -> list[Any] | None:
    """y, the gradients, x and the buffers afterwards, and whether the settings have stayed."""
    torch.default_generator.manual_seed(0)
    twin = _stand_in(layer, trial, type(layer) in _recipes.REGISTERED)
    x, dy = torch.randn(2, *trial.shape, dtype=torch.float32)
    x = ((x + 0.5) * trial.scale).to(trial.types[0])
    if trial.channels_last:
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)
    before, given = _settings(twin), x.requires_grad_().clone()
    try:
        with torch.autocast("cpu", enabled=trial.autocast):
            y = forward(twin, given)
        sources = [x, *(p for p in twin.parameters() if p.requires_grad)]
        gradients = torch.autograd.grad(y, sources, dy.to(y.dtype), materialize_grads=True)
    except Exception:  # whatever the class raises for an input that it does not take
        return None
    unchanged = torch.tensor(_settings(twin) == before)
    return [y, *gradients, given, *twin.buffers(), unchanged]


def _agree(got: list[Any] | None, expected: list[Any] | None, trial: _Trial) -> bool:
    if got is None or expected is None or got[0].stride() != expected[0].stride():
        return False
    for ours, theirs in zip(got, expected, strict=True):
        if ours.dtype != theirs.dtype or ours.shape != theirs.shape:
            return False
        ours, theirs = ours.double(), theirs.double()
        largest = theirs.abs().max().clamp(min=min(1, 1 / trial.scale)) if theirs.numel() else 0
        if not ((ours - theirs).abs() <= _TOLERANCES[trial.types[0]] * largest).all():
            return False
    return True


def _search(layer: nn.Module) -> Adoption | None:
    own = partial(_outcome, layer, type(layer).forward)
    taken = {t: found for t in map(_Trial, _shapes(layer)) if (found := own(t)) is not None}
    if not taken:
        return None
    usual = max(taken, key=lambda trial: len(trial.shape) == 4)
    variants = [trial._replace(channels_last=True, training=True) for trial in taken]
    variants += [usual._replace(scale=s, training=t) for s, t in product(_SCALES, (False, True))]
    variants.append(usual._replace(autocast=True))
    taken |= {trial: own(trial) for trial in variants}  # type: ignore[misc]

    for recipe in _recipes.candidates(layer):
        ours = partial(_outcome, layer, partial(compute, extras={}, recipe=recipe))
        if all(_agree(ours(trial), expected, trial) for trial, expected in taken.items()):
            typed = [usual._replace(types=types) for types in _TYPES]
            types = [trial.types for trial in typed if _agree(ours(trial), own(trial), trial)]
            bare = parameter_type(layer) is None
            return Adoption(
                recipe,
                frozenset(len(trial.shape) for trial in taken),
                frozenset((x, None if bare else parameters) for x, parameters in types),
            )
    return None


class Prober:
    """Remembers its findings, since a model has many layers that differ only in their weights."""

    def __init__(self) -> None:
        self._found: dict[object, Adoption | None] = {}

    def __call__(self, layer: nn.Module) -> Adoption | None:
        settings = [
            (name, value if isinstance(value, int | float | str) else id(value))
            for name, value in vars(layer).items()
            if name not in _MODULE_ATTRIBUTES
        ]
        state = [(name, t.shape) for name, t in (*layer.named_parameters(), *layer.named_buffers())]
        key = (type(layer), *settings, *state, *((n, type(m)) for n, m in layer._modules.items()))
        if key not in self._found:
            with (
                torch.random.fork_rng(devices=[]),
                torch.inference_mode(False),
                torch.enable_grad(),
                torch.device("cpu"),
                warnings.catch_warnings(action="ignore"),
            ):
                self._found[key] = _search(layer)
        return self._found[key]


_MODULE_ATTRIBUTES = frozenset(vars(nn.Module()))
