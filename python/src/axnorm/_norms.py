"""The NumPy functions that normalize."""

from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

from axnorm import _core
from axnorm._arrays import (
    Array,
    Floats,
    Input,
    as_floats,
    as_mask,
    as_x,
    empty_like,
    shape_and_dtype,
)
from axnorm._op import Activation, Axes, Kind, MaskMode, Op, listed


class Options(TypedDict, total=False):
    """The keywords that `normalize` and every named norm take.

    Attributes:
        activation: "relu" or "silu", applied last.
        gamma_offset: added to gamma, if there is one: 1 for Gemma and adaLN.
        mask_mode: "zero" (the default) writes 0 where the mask is false; "stats_only" leaves those
            elements out of the statistics and normalizes them like the rest.
        residual: an array of x's shape; what is normalized is then x + residual.
        sum_out: an array that receives x + residual. It may be x or residual.
        running_mean: one value per set, updated in place when training and read when not.
        running_var: likewise.
        training: False normalizes by the running statistics. The default is True.
        momentum: the weight of this batch in the running statistics. The default is 0.1.
        running_correction: the running variance divides by n minus this. The default is 1.
        threads: the most to use. The default, 0, is OpenMP's setting.
    """

    activation: Activation
    gamma_offset: float
    mask_mode: MaskMode
    residual: Input | None
    sum_out: Array | None
    running_mean: Input | None
    running_var: Input | None
    training: bool
    momentum: float
    running_correction: float
    threads: int


def normalize(
    x: Input,
    axes: Axes = -1,
    gamma: Input | None = None,
    beta: Input | None = None,
    eps: float = 1e-5,
    mask: Input | None = None,
    out: Array | None = None,
    *,
    kind: Kind = "standard",
    **options: Unpack[Options],
) -> Floats:
    """Returns `(x - mean) / sqrt(var + eps) * gamma + beta`, with the statistics over `axes`.

    Args:
        x: an array or a CPU DLPack tensor of up to 8 axes, in any layout. Floats are not copied;
            lists and integers become float64.
        axes: one axis, several, or None for all.
        gamma: the scale: a scalar, or an array of x's rank with 1 on the axes to broadcast. If
            there is one axis, also a vector of its length.
        beta: the shift, with the same choice of shapes.
        eps: added to the variance.
        mask: of x's rank, with 1 on the axes to broadcast. Where it is false, x is left out of the
            statistics and the result is 0.
        out: where to write the result. It may be x, and may have another float type.
        kind: "rms" is `x / sqrt(mean(x**2) + eps)`, and "l2" is `x / max(norm(x), eps)`.
        **options: fusions, running statistics and threads: see `Options`.

    Returns:
        `out`, or else a new NumPy array of x's type (float32 for bfloat16).

    Raises:
        ValueError: a shape or a value is wrong. Nothing has been written.
        TypeError: an argument has the wrong type, or is not on the CPU.
    """
    x = as_x(x)
    axes = listed(axes, len(shape_and_dtype(x)[0]))
    return _forward("axes", axes, eps, kind, 0, x, gamma, beta, mask, out, **options)


def layer_norm(
    x: Input,
    gamma: Input | None = None,
    beta: Input | None = None,
    eps: float = 1e-5,
    *,
    trailing: int = 1,
    mask: Input | None = None,
    out: Array | None = None,
    **options: Unpack[Options],
) -> Floats:
    """`normalize` over the last `trailing` axes. gamma and beta may have those axes' shape."""
    return _forward(
        "trailing", (trailing,), eps, "standard", 0, as_x(x), gamma, beta, mask, out, **options
    )


def rms_norm(
    x: Input,
    gamma: Input | None = None,
    beta: Input | None = None,
    eps: float = 1e-5,
    *,
    trailing: int = 1,
    mask: Input | None = None,
    out: Array | None = None,
    **options: Unpack[Options],
) -> Floats:
    """`layer_norm` without centring: `x / sqrt(mean(x**2) + eps) * gamma + beta`."""
    return _forward(
        "trailing", (trailing,), eps, "rms", 0, as_x(x), gamma, beta, mask, out, **options
    )


def batch_norm(
    x: Input,
    gamma: Input | None = None,
    beta: Input | None = None,
    eps: float = 1e-5,
    *,
    channel_axis: int = 1,
    mask: Input | None = None,
    out: Array | None = None,
    **options: Unpack[Options],
) -> Floats:
    """`normalize` over all axes but the channel. gamma and beta may have one value per channel.

    `running_mean` and `running_var` are updated in place, or used if `training=False`.
    """
    return _forward(
        "channel", (channel_axis,), eps, "standard", 0, as_x(x), gamma, beta, mask, out, **options
    )


def group_norm(
    x: Input,
    groups: int,
    gamma: Input | None = None,
    beta: Input | None = None,
    eps: float = 1e-5,
    *,
    channel_axis: int = 1,
    mask: Input | None = None,
    out: Array | None = None,
    **options: Unpack[Options],
) -> Floats:
    """`normalize` over each sample (axis 0) and each of `groups` runs of adjacent channels.

    gamma and beta may have one value per channel.
    """
    axes = (channel_axis,)
    return _forward(
        "group", axes, eps, "standard", groups, as_x(x), gamma, beta, mask, out, **options
    )


def instance_norm(
    x: Input,
    gamma: Input | None = None,
    beta: Input | None = None,
    eps: float = 1e-5,
    *,
    channel_axis: int = 1,
    mask: Input | None = None,
    out: Array | None = None,
    **options: Unpack[Options],
) -> Floats:
    """`normalize` over each sample (axis 0) and channel. gamma and beta may be per channel."""
    return _forward(
        "instance", (channel_axis,), eps, "standard", 0, as_x(x), gamma, beta, mask, out, **options
    )


def _forward(
    sets: str,
    axes: Sequence[int],
    eps: float,
    kind: Kind,
    groups: int,
    x: Array,
    gamma: Input | None,
    beta: Input | None,
    mask: Input | None,
    out: Any,
    *,
    activation: Activation = None,
    gamma_offset: float = 0.0,
    mask_mode: MaskMode = "zero",
    residual: Input | None = None,
    sum_out: Array | None = None,
    running_mean: Input | None = None,
    running_var: Input | None = None,
    training: bool = True,
    momentum: float = 0.1,
    running_correction: float = 1.0,
    threads: int = 0,
) -> Floats:
    if not training:  # when training they are outputs, and a converted copy would lose the update
        running_mean = as_floats("running_mean", running_mean)
        running_var = as_floats("running_var", running_var)
    y: Floats = empty_like(x) if out is None else out
    # By position, since matching keywords is a visible part of a call on one row.
    _core.forward(
        Op(
            sets,
            axes,
            eps,
            kind,
            groups,
            not training,
            momentum,
            running_correction,
            gamma_offset,
            activation,
            mask_mode,
        ),
        threads,
        x,
        y,
        as_floats("gamma", gamma),
        as_floats("beta", beta),
        as_mask(mask),
        running_mean,
        running_var,
        None,  # mean
        None,  # rstd
        None,  # ranks
        as_floats("residual", residual),
        sum_out,
    )
    return y
