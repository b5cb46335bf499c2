"""The NumPy functions, against the formulas in float64."""

import sys
import threading

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import axnorm
from formulas import OnlyDLPack, assert_close, formula, peak_bytes


def read_only(x):
    x.flags.writeable = False
    return x


LAYOUTS = {
    "dense": lambda x: x,
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, :, ::-1],
    "sliced": lambda x: x[:, ::2, 1::3],
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
    "read-only": read_only,
    "torch": lambda x: torch.from_numpy(x).permute(2, 0, 1)[1:],
    "dlpack": lambda x: OnlyDLPack(read_only(x.transpose(1, 2, 0)[1:])),
}


@pytest.fixture
def x(rng):
    return rng.standard_normal((4, 6, 37), dtype=np.float32)


@pytest.mark.parametrize("axes", [-1, 0, (0, 2), [-1, 0], None, (), np.int64(1)])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_axes_type_and_layout(x, axes, dtype, layout):
    given = LAYOUTS[layout](x.astype(dtype))
    y = axnorm.normalize(given, axes)
    assert y.dtype == dtype
    assert_close(y, formula(np.from_dlpack(given), tuple(axes) if type(axes) is list else axes))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_input_is_not_copied(layout):
    given = LAYOUTS[layout](np.ones((64, 64, 256), np.float32))
    out = np.empty(np.from_dlpack(given).shape, np.float32)
    assert peak_bytes(lambda: axnorm.normalize(given, out=out)) < out.nbytes / 10


def test_result_keeps_the_order_in_memory(x):
    x = x.transpose(2, 0, 1)
    assert axnorm.normalize(x).strides == x.strides
    assert axnorm.normalize(torch.from_numpy(x)).strides == x.strides


def test_bfloat16_gives_float32_or_fills_out(x):
    given = torch.from_numpy(x).bfloat16()
    y = axnorm.normalize(given)
    assert y.dtype == np.float32
    assert_close(y, formula(given.float().numpy(), -1))
    out = torch.empty_like(given)
    assert axnorm.normalize(given, out=out) is out
    torch.testing.assert_close(out, torch.from_numpy(y).bfloat16())


@pytest.mark.parametrize(
    ("given", "dtype"),
    [
        ([1, 3], np.float64),
        ((1.0, 3.0), np.float64),
        (np.array([1, 3], np.uint8), np.float64),
        (np.array([False, True]), np.float64),
        (torch.tensor([1, 3]), np.float64),
        (np.array([1, 3], ">f4"), np.float32),
        (np.array([(0, 1), (0, 3)], "u1,f4")["f1"], np.float32),  # misaligned
    ],
)
def test_conversions(given, dtype):
    y = axnorm.normalize(given, gamma=[2, 5], beta=10, eps=0)
    assert y.dtype == dtype
    assert_close(y, [8, 15])


def test_scalars_and_empty_arrays():
    assert axnorm.normalize(3.0, None, beta=2) == 2
    assert axnorm.normalize(torch.tensor(3.0), None, beta=2) == 2
    assert axnorm.normalize(np.empty((0, 3))).shape == (0, 3)


def test_named_norms(x, rng):
    gamma, beta = rng.standard_normal((2, 6, 37))
    assert_close(axnorm.layer_norm(x, gamma, beta, trailing=2), formula(x, (1, 2)) * gamma + beta)
    rms = np.sqrt(np.mean(x.astype(float) ** 2, -1, keepdims=True) + 0.5)
    assert_close(axnorm.rms_norm(x, gamma[0], eps=0.5), x / rms * gamma[0])
    scale = gamma[:, :1]
    assert_close(axnorm.batch_norm(x, scale.ravel()), formula(x, (0, 2)) * scale)
    assert_close(axnorm.batch_norm(x, channel_axis=-1), formula(x, (0, 1)))
    assert_close(axnorm.instance_norm(x, scale.ravel()), formula(x, 2) * scale)
    grouped = formula(x.reshape(4, 3, -1), 2).reshape(x.shape)
    assert_close(axnorm.group_norm(x, 3, scale.ravel()), grouped * scale)


def test_kinds_and_fusions(x):
    assert_close(axnorm.normalize([3, 4], kind="l2"), [0.6, 0.8])
    plain = formula(x, -1)
    assert_close(axnorm.normalize(x, activation="relu"), np.maximum(plain, 0))
    assert_close(axnorm.normalize(x, activation="silu"), plain / (1 + np.exp(-plain)))
    assert_close(axnorm.normalize(x, gamma=0.5, gamma_offset=1), plain * 1.5)
    residual = x[::-1].copy()
    total = x + residual
    assert_close(axnorm.normalize(x, residual=residual, sum_out=residual), formula(total, -1))
    assert_array_equal(residual, total)


@pytest.mark.parametrize("convert", [np.asarray, np.int64, np.ndarray.tolist, torch.from_numpy])
def test_mask(x, convert):
    mask = (np.arange(6) < np.array([[1], [3], [6], [2]]))[..., None]
    expected = formula(x, (0, 1), where=mask)
    assert_close(axnorm.normalize(x, (0, 1), mask=convert(mask), mask_mode="stats_only"), expected)
    padded = np.where(mask, x, np.float32("nan"))
    assert_close(axnorm.normalize(padded, (0, 1), mask=convert(mask)), expected * mask)


def test_running_statistics():
    mean, var = np.zeros(1), np.ones(1)
    axnorm.batch_norm([[2], [4], [6], [12]], running_mean=mean, running_var=var)
    assert_close(np.append(mean, var), [0.6, 0.9 + 5.6 / 3])
    frozen = {"running_mean": read_only(np.ones(1)), "running_var": [4], "training": False}
    assert_close(axnorm.batch_norm([[7]], eps=0, **frozen), [[3]])


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy, OnlyDLPack])
def test_in_place(x, wrap):
    expected = formula(x, 1)
    given = wrap(x)
    assert axnorm.normalize(given, 1, out=given) is given
    assert_close(x, expected)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"axes": 2}, ValueError, "ax[ie]s"),
        ({"axes": (1, -1)}, ValueError, "ax[ie]s"),
        ({"axes": range(9)}, ValueError, "9"),
        ({"axes": 1.5}, TypeError, "axis is 1.5"),
        ({"axes": 2**70}, TypeError, "64-bit"),
        ({"eps": -1}, ValueError, "eps"),
        ({"eps": "small"}, TypeError, "eps"),
        ({"gamma": [1, 2]}, ValueError, "gamma"),
        ({"mask": [1, 0, 1]}, ValueError, "mask"),
        ({"mask": torch.ones(2, 3, device="meta")}, TypeError, "mask.*CPU"),
        ({"out": np.empty((2, 3), bool)}, TypeError, "out has dtype bool"),
        ({"kind": "l1"}, ValueError, "kind is 'l1'.*'l2'"),
        ({"activation": "tanh"}, ValueError, "activation"),
        ({"threads": -1}, ValueError, "threads"),
        ({"training": False}, ValueError, "running_mean"),
        ({"running_mean": [0.0, 0.0]}, TypeError, "running_mean is a list"),
        ({"running_mean": read_only(np.zeros(2))}, ValueError, "read-only"),
        ({"out": np.empty((3, 2))}, ValueError, "shape"),
        ({"out": np.empty((2, 3), int)}, TypeError, "out has dtype int64"),
        ({"out": np.empty((2, 3), ">f4")}, TypeError, "byte order"),
        ({"out": read_only(np.empty((2, 3)))}, ValueError, "read-only"),
        ({"out": OnlyDLPack(read_only(np.empty((2, 3))))}, ValueError, "read-only"),
        ({"x": None}, TypeError, "x is None"),
        ({"x": np.ones((2, 3), complex)}, TypeError, "complex"),
        ({"x": ["a"]}, TypeError, "dtype"),
        ({"x": np.ma.ones((2, 3))}, TypeError, "masked array"),
        ({"x": np.ones((1,) * 9)}, ValueError, "9 axes"),
        ({"x": torch.ones(2, 3, device="meta")}, TypeError, "CPU"),
        ({"axis": 0}, TypeError, "axis"),
    ],
)
def test_refusals(arguments, error, message):
    out = np.full((2, 3), 7.0)
    with pytest.raises(error, match=message):
        axnorm.normalize(**{"x": np.ones((2, 3)), "out": out, **arguments})
    assert (out == 7).all()


def test_calls_hold_no_references(x):
    arrays = [x, torch.ones(37), OnlyDLPack(np.ones(37))]
    before = list(map(sys.getrefcount, arrays))
    axnorm.layer_norm(*arrays)
    with pytest.raises(TypeError):
        axnorm.layer_norm(*arrays, out=[])
    assert list(map(sys.getrefcount, arrays)) == before


def test_gil_is_released():
    x = np.ones((256, 4096), np.float32)
    started, seen = threading.Event(), threading.Event()
    watcher = threading.Thread(target=lambda: started.wait() and seen.set())
    watcher.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # the watcher now runs only if this thread lets go
    try:
        started.set()
        for _ in range(1000):
            axnorm.normalize(x, out=x, threads=1)
            if seen.is_set():
                break
        assert seen.is_set()
    finally:
        sys.setswitchinterval(interval)
        watcher.join()
