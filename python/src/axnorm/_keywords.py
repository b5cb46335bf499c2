"""Refuses an unknown keyword, and says what it is called here."""

import inspect
from collections.abc import Callable, Iterable
from typing import NoReturn

_AXIS_NAMES = ("axes", "trailing", "channel_axis")
# What NumPy, SciPy, PyTorch and Keras call our arguments.
_OUR_NAMES = {
    **dict.fromkeys(("axis", "dim", "dims", "normalized_shape", *_AXIS_NAMES), _AXIS_NAMES),
    "ddof": ("correction",),
    "epsilon": ("eps",),
    "num_groups": ("groups",),
    "weight": ("gamma",),
    "where": ("mask",),
}


def refuse(function: Callable[..., object], unknown: Iterable[str]) -> NoReturn:
    keyword = next(iter(unknown))
    message = f"{function.__qualname__}() got an unexpected keyword argument {keyword!r}"
    for ours in _OUR_NAMES.get(keyword, ()):
        if ours in inspect.signature(function).parameters:
            message += f"; it takes {ours!r}"
            if ours != "axes" and ours in _AXIS_NAMES:
                message += ", and normalize() takes any 'axes'"
    raise TypeError(message)
