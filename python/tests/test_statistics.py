"""mean_var and Accumulator, against NumPy."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import axnorm


@pytest.mark.parametrize("axes", [None, 0, -1, (2, 0)])
@pytest.mark.parametrize("keepdims", [False, True])
def test_mean_var(rng, axes, keepdims):
    x = rng.normal(100, 1, (5, 6, 7))
    mask = np.array([1, 0, 1, 1, 1], bool)[:, None, None] | (axes == -1)
    mean, var = axnorm.mean_var(x, axes, mask=mask, correction=1, keepdims=keepdims)
    assert_allclose(mean, x.mean(axes, keepdims=keepdims, where=mask), rtol=1e-13, strict=True)
    expected = x.var(axes, ddof=1, keepdims=keepdims, where=mask)
    assert_allclose(var, expected, rtol=1e-12, strict=True)


def test_float16_statistics_do_not_overflow():
    mean, var = axnorm.mean_var(np.array([600, -600], np.float16))
    assert (mean, var, var.dtype) == (0, 360000, np.float32)


def test_empty_set_is_nan():
    assert np.isnan(axnorm.mean_var(np.empty((0, 2)), 0)).all()


def test_bad_axis_is_refused():
    with pytest.raises(ValueError, match=r"ax[ie]s"):
        axnorm.mean_var(np.ones((2, 3)), 2)


def test_stream_equals_the_whole(rng):
    x = rng.normal(1e6, 1, (100, 3, 4))
    mask = rng.random((100, 1, 1)) < 0.7
    first, second = axnorm.Accumulator(), axnorm.Accumulator()
    for start, stop in [(0, 0), (0, 1), (1, 60)]:
        first.update(x[start:stop], mask[start:stop])
    second.update(x[60:], mask[60:])
    total = axnorm.Accumulator().merge(first).merge(pickle.loads(pickle.dumps(second)))
    mean, var = total.merge(axnorm.Accumulator()).mean_var(correction=1)
    assert_array_equal(total.count, np.full((3, 4), mask.sum()), strict=True)
    assert_allclose(mean, x.mean(0, where=mask), rtol=1e-14)
    assert_allclose(var, (x - 1e6).var(0, ddof=1, where=mask), rtol=1e-12)
    assert (first.count == mask[:60].sum()).all()


def test_stream_of_lists():
    stream = axnorm.Accumulator(None).update([1, 3]).update([[10]])
    assert_allclose(stream.mean_var(), [14 / 3, 134 / 9])


def test_stream_refusals():
    stream = axnorm.Accumulator()
    with pytest.raises(ValueError, match="mask"):
        stream.update(np.ones((2, 5)), mask=[True])
    with pytest.raises(ValueError, match="no chunk"):
        stream.mean_var()
    stream.update(np.ones((4, 2, 3)))
    with pytest.raises(ValueError, match=r"\(3, 2\); expected \(2, 3\)"):
        stream.update(np.ones((4, 3, 2)))
    with pytest.raises(ValueError, match="other"):
        stream.merge(axnorm.Accumulator().update(np.ones((4, 6))))
    assert (stream.count == 4).all()


def test_accumulator_pickled_by_version_0_1_0():
    """It has seen [[1, 10], [3, 30], [8, 20]]."""
    stream = pickle.loads((Path(__file__).parent / "released/accumulator.pickle").read_bytes())
    assert_allclose(stream.mean_var(), [[4, 20], [26 / 3, 200 / 3]], rtol=1e-15)
    assert_allclose(stream.normalize([[4, 30]]), [[0, 1.5**0.5]], rtol=1e-15)
    assert_allclose(stream.update([[4, np.nan]]).mean_var(), [[4, np.nan], [6.5, np.nan]])
