"""Images, sound and tables with holes, against NumPy, SciPy and scikit-learn."""

import pickle

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import StandardScaler

import axnorm
from formulas import assert_close, formula, peak_bytes


@pytest.fixture
def table(rng):
    values = rng.normal(50, 3, (3000, 30))
    values[rng.random(values.shape) < 0.1] = np.nan
    return values


def nan_mean_var(x, axis, ddof=0):
    return np.nanmean(x, axis, np.float64), np.nanvar(x, axis, np.float64, ddof=ddof)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 3), None])
@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_small_integers_are_read_in_place(rng, dtype, axes, wrap):
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, (9, 3, 500, 3), dtype, endpoint=True)
    x = wrap(values)
    mean, var = axnorm.mean_var(x, axes)
    assert_allclose(mean, values.mean(axes), rtol=1e-14, atol=1e-15 * limits.max, strict=True)
    assert_allclose(var, values.var(axes), rtol=1e-12, strict=True)
    assert_allclose(axnorm.normalize(x, axes, eps=0), scipy.stats.zscore(values, axes), atol=1e-12)
    assert peak_bytes(lambda: axnorm.mean_var(x, axes)) < values.size / 4


@pytest.mark.parametrize(
    ("dtype", "normalized", "statistics"),
    [
        *((dtype, "f8", "f8") for dtype in ("u1", "i2", "i8", "?", ">u2", ml_dtypes.bfloat16)),
        (">f2", "f2", "f4"),
        (">f4", "f4", "f4"),
    ],
)
@pytest.mark.parametrize("size", [4, 100_000])
def test_result_types(dtype, normalized, statistics, size):
    x = np.ones(size, dtype)
    assert axnorm.normalize(x).dtype == normalized
    assert axnorm.mean_var(x)[0].dtype == statistics


def test_memory_mapped_file(rng, tmp_path):
    values = rng.integers(0, 256, (100, 30, 30, 3), np.uint8)
    np.save(tmp_path / "images.npy", values)
    x = np.load(tmp_path / "images.npy", mmap_mode="r")
    assert_allclose(axnorm.mean_var(x, (0, 1, 2))[1], values.var((0, 1, 2)), rtol=1e-11)
    assert peak_bytes(lambda: axnorm.mean_var(x, (0, 1, 2))) < x.size / 10


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-6), (np.float64, 1e-12)])
@pytest.mark.parametrize("axis", [0, 1, None])
def test_skip_nan(table, dtype, error, axis):
    x = table.astype(dtype)
    got = axnorm.mean_var(x, axis, correction=1, skip_nan=True)
    assert_allclose(got, nan_mean_var(x, axis, ddof=1), rtol=error)
    expected = scipy.stats.zscore(x.astype(float), axis, nan_policy="omit")
    assert_allclose(axnorm.normalize(x, axis, eps=0, skip_nan=True), expected, error, error)
    out = np.empty_like(x)
    assert peak_bytes(lambda: axnorm.normalize(x, axis, skip_nan=True, out=out)) < x.size / 10


def test_skip_nan_with_inf_masks_and_empty_sets():
    x = [[1, np.nan, 3], [1, np.inf, 3], [np.nan] * 3]
    assert_array_equal(axnorm.mean_var(x, 1, skip_nan=True)[0], [2, np.nan, np.nan])
    assert np.isnan(axnorm.mean_var(x, 1)).all()
    y = axnorm.layer_norm([1, np.nan, 3, np.nan, 9], eps=0, skip_nan=True, mask=[1, 1, 1, 0, 0])
    assert_close(y, [-1, np.nan, 1, 0, 0])


@pytest.mark.parametrize("dtype", ["Float64", "Float32", {0: "Float32", 1: "Int16"}])
@pytest.mark.parametrize("rows", [20, 3000])
def test_frame_with_nullable_columns(table, dtype, rows):
    values = table[:rows].round()
    frame = pd.DataFrame(values, index=range(rows, 0, -1)).astype(dtype)
    assert frame[0].dtype.na_value is pd.NA
    mean, var = axnorm.mean_var(frame, 0, skip_nan=True)
    assert mean.dtype == (np.float32 if dtype == "Float32" else np.float64)
    assert_allclose([mean, var], nan_mean_var(values, 0), rtol=1e-6)
    expected = StandardScaler().fit_transform(frame)
    assert_allclose(axnorm.normalize(frame, 0, eps=0, skip_nan=True), expected, atol=1e-5)
    assert_allclose(axnorm.mean_var(frame[1], skip_nan=True), [mean[1], var[1]], rtol=1e-6)
    assert_allclose(axnorm.mean_var(frame, 0, mask=frame.notna()), [mean, var], rtol=1e-6)


def test_empty_frame_and_nullable_mask():
    stream = axnorm.Accumulator().update(pd.DataFrame({"a": [], "b": []}, dtype="Float64"))
    assert_array_equal(stream.count, [0, 0])
    column = pd.Series([1, None, 3, -9], dtype="Int64")
    assert axnorm.mean_var(column, mask=column > 0) == (2, 1)


def test_plain_frame_is_read_in_place(table):
    frame = pd.DataFrame(table)
    assert peak_bytes(lambda: axnorm.mean_var(frame, 0)) < table.nbytes / 10


def test_frame_with_text_is_refused():
    with pytest.raises(TypeError, match="x has dtype object"):
        axnorm.mean_var(pd.DataFrame({"a": [1.0], "b": ["2"]}))


def test_type_of_the_statistics():
    x = np.float32([4e20, -4e20])
    assert axnorm.mean_var(x) == (0, np.inf)
    assert_allclose(axnorm.mean_var(x, dtype=np.float64), [0, float(x[0]) ** 2], rtol=1e-6)
    mean, var = axnorm.mean_var([1, 3], dtype="float16")
    assert (mean, var, mean.dtype, var.dtype) == (2, 1, np.float16, np.float16)
    with pytest.raises(TypeError, match="dtype is int32"):
        axnorm.mean_var(x, dtype=np.int32)


@pytest.mark.parametrize("scale", [1e170, 1e-170])
def test_any_finite_double(scale):
    assert_close(axnorm.normalize([3 * scale, 4 * scale], kind="l2", eps=0), [0.6, 0.8])
    assert axnorm.Accumulator().update([1e305] * 3).update([1e305]).mean_var() == (1e305, 0)
    assert axnorm.mean_var([1e200, 3e200]) == (2e200, np.inf)


def test_accumulator_is_a_standard_scaler(table):
    table[:, 3] = 7
    stream, scaler = axnorm.Accumulator(skip_nan=True), StandardScaler()
    for batch in np.array_split(table[:2000], 7):
        stream = pickle.loads(pickle.dumps(stream.update(batch)))
        scaler.partial_fit(batch)
    assert_array_equal(stream.count, scaler.n_samples_seen_)
    var = np.where(np.arange(30) == 3, 0, scaler.var_)  # scikit-learn leaves a rounding error there
    assert_allclose(stream.mean_var(), [scaler.mean_, var], rtol=1e-12)
    assert_allclose(stream.normalize(table[2000:]), scaler.transform(table[2000:]), atol=1e-12)
    assert_array_equal(stream.count, scaler.n_samples_seen_)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32])
def test_accumulator_normalizes_images(rng, dtype):
    x = rng.integers(0, 256, (40, 3, 30, 30)).astype(dtype)
    stream, out = axnorm.Accumulator((0, 2, 3)).update(x), np.empty(x.shape, np.float32)
    assert stream.normalize(x, 100, out) is out
    assert_close(out, formula(x, (0, 2, 3), eps=100))


def test_accumulator_normalize_at_the_edges():
    with pytest.raises(ValueError, match="no chunk"):
        axnorm.Accumulator().normalize([1])
    stream = axnorm.Accumulator(skip_nan=True).update([[5, 1, np.nan], [5, 3, np.nan]])
    assert_array_equal(stream.normalize([[9, 4, 1]]), [[0, 2, np.nan]])
    with pytest.raises(ValueError, match=r"\(3, 1\); expected \(3,\)"):
        stream.normalize(np.ones((1, 3, 1)))
