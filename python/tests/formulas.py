"""What the tests of the NumPy functions share."""

import tracemalloc

import numpy as np
from numpy.testing import assert_allclose


def formula(x, axes, eps=1e-5, where=True):
    x = np.asarray(x, np.float64)
    mean = x.mean(axes, keepdims=True, where=where)
    return (x - mean) / np.sqrt(x.var(axes, keepdims=True, where=where) + eps)


def assert_close(got, expected):
    tolerance = 16 * np.finfo(got.dtype).eps
    assert got.shape == np.shape(expected)
    assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


def peak_bytes(call):
    """The most that Python and NumPy hold during the call."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


class OnlyDLPack:
    """A tensor of some other library, which offers nothing but the protocol."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()
