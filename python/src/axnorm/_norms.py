"""The NumPy functions that normalize."""

from collections.abc import Callable, Sequence
from typing import Any, TypedDict, Unpack

import numpy as np

from axnorm import _chunked_forward, _core, _keywords, _tensors
from axnorm._arrays import Array, Floats, Input, as_floats, as_mask, as_x, empty_like
from axnorm._chunks import Deferred, Readable
from axnorm._op import Activation, Axes, Kind, MaskMode, Op, listed

_OUTPUT_NAMES = ("out", "sum_out", "scale_out", "running_mean", "running_var")
_PLAIN_OUTPUTS = frozenset((type(None), np.ndarray))


class Options(TypedDict, total=False):
    """The keywords that `normalize` and every named norm take.

    Attributes:
        activation: "relu", "relu6", "leaky_relu", "silu", "hardswish" or "gelu", applied last.
        negative_slope: the slope of "leaky_relu" below 0. The default is 0.01.
        gamma_offset: added to gamma, if there is one: 1 for Gemma and adaLN.
        mask_mode: "zero" (the default) writes 0 where the mask is false; "stats_only" leaves those
            elements out of the statistics and normalizes them like the rest.
        skip_nan: leaves NaNs out of the statistics. The result is NaN there.
        residual: added to x before the statistics. Of x's rank, with 1 on the axes to broadcast.
        bias: added to x before the statistics too, with gamma's choice of shapes. It is not beta.
        sum_out: an array that receives x + residual + bias. It may be x or residual.
        post_add: an array of x's shape, added after beta and before the activation. It may be out.
        scale_out: an array with one float32 or float64 per set, for layer and RMS norm into an
            int8 or FP8 `out`. It receives the scale at which each set fills that type's range:
            the result is then out * scale_out.
        running_mean: one value per set, updated in place when training and read when not.
        running_var: likewise.
        training: False normalizes by the running statistics. The default is True.
        momentum: the weight of this batch in the running statistics. The default is 0.1.
        running_correction: the running variance divides by n minus this. The default is 1.
        threads: the most to use. The default, 0, is OpenMP's setting.
    """

    activation: Activation
    negative_slope: float
    gamma_offset: float
    mask_mode: MaskMode
    skip_nan: bool
    residual: Input | None
    bias: Input | None
    sum_out: Array | None
    post_add: Input | None
    scale_out: Array | None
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
        x: an array or a CPU DLPack tensor of up to 8 axes, in any layout. No array is copied
            whole. Lists and integers give float64.
        axes: one axis, several, or None for all.
        gamma: the scale: a scalar, or an array of x's rank with 1 on the axes to broadcast. If
            there is one axis, also a vector of its length.
        beta: the shift, with the same choice of shapes.
        eps: added to the variance.
        mask: of x's rank, with 1 on the axes to broadcast. Where it is false, x is left out of the
            statistics and the result is 0.
        out: where to write the result. It may be x, and may have another float type, or be int8,
            uint8 or float8_e4m3fn, which round to nearest even and saturate.
        kind: "rms" is `x / sqrt(mean(x**2) + eps)`, and "l2" is `x / max(norm(x), eps)`.
        **options: fusions, running statistics and threads: see `Options`.

    Returns:
        `out`, or else a new NumPy array of x's type (float32 for a bfloat16 tensor).

    Raises:
        ValueError: a shape or a value is wrong. Nothing has been written.
        TypeError: an argument has the wrong type, or is not on the CPU.
    """
    data = as_x(x)
    axes = listed(axes, len(data.shape))
    return _forward(normalize, "axes", axes, eps, kind, 0, data, gamma, beta, mask, out, **options)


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
        layer_norm,
        "trailing",
        (trailing,),
        eps,
        "standard",
        0,
        as_x(x),
        gamma,
        beta,
        mask,
        out,
        **options,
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
        rms_norm, "trailing", (trailing,), eps, "rms", 0, as_x(x), gamma, beta, mask, out, **options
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
    axes = (channel_axis,)
    return _forward(
        batch_norm, "channel", axes, eps, "standard", 0, as_x(x), gamma, beta, mask, out, **options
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
        group_norm,
        "group",
        axes,
        eps,
        "standard",
        groups,
        as_x(x),
        gamma,
        beta,
        mask,
        out,
        **options,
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
    axes = (channel_axis,)
    return _forward(
        instance_norm,
        "instance",
        axes,
        eps,
        "standard",
        0,
        as_x(x),
        gamma,
        beta,
        mask,
        out,
        **options,
    )


def _forward(
    function: Callable[..., Floats],
    sets: str,
    axes: Sequence[int],
    eps: float,
    kind: Kind,
    groups: int,
    x: Readable,
    gamma: Any,
    beta: Any,
    mask: Any,
    out: Any,
    /,
    *,
    activation: Activation = None,
    negative_slope: float = 0.01,
    gamma_offset: float = 0.0,
    mask_mode: MaskMode = "zero",
    skip_nan: bool = False,
    residual: Any = None,
    bias: Any = None,
    sum_out: Array | None = None,
    post_add: Any = None,
    scale_out: Array | None = None,
    running_mean: Any = None,
    running_var: Any = None,
    training: bool = True,
    momentum: float = 0.1,
    running_correction: float = 1.0,
    threads: int = 0,
    **unknown: object,
) -> Floats:
    if unknown:
        _keywords.refuse(function, unknown)
    op = Op(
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
        negative_slope,
        skip_nan,
    )
    outputs: tuple[object, ...] = (out, sum_out, scale_out)
    if training:  # a converted copy would lose the update
        outputs += (running_mean, running_var)
    else:
        running_mean = as_floats("running_mean", running_mean)
        running_var = as_floats("running_var", running_var)
    plain = _PLAIN_OUTPUTS.issuperset(map(type, outputs))
    written = None if plain else _tensors.torch_outputs(zip(_OUTPUT_NAMES, outputs, strict=False))

    y: Floats = empty_like(x) if out is None else out
    if out is None and type(x) is Deferred:  # a new result has room for it, and saves the chunks
        x = x.store(y)
    # Each call, keyword and loop saved here is a visible part of a call on one row.
    gamma = None if gamma is None else as_floats("gamma", gamma)
    beta = None if beta is None else as_floats("beta", beta)
    mask = None if mask is None else as_mask(mask, stacklevel=3)
    residual = None if residual is None else as_floats("residual", residual)
    bias = None if bias is None else as_floats("bias", bias)
    post_add = None if post_add is None else as_floats("post_add", post_add)
    inputs = (x, gamma, beta, mask, residual, bias, post_add, running_mean, running_var)
    forward = _chunked_forward.forward if Deferred in map(type, inputs) else _core.forward
    forward(
        op,
        threads,
        x,
        y,
        gamma,
        beta,
        mask,
        running_mean,
        running_var,
        None,  # mean
        None,  # rstd
        None,  # ranks
        residual,
        sum_out,
        bias,
        post_add,
        scale_out,
    )
    if written:
        _tensors.mark_written(written)
    return y
