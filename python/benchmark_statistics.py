"""Times per-channel statistics against NumPy's on one thread, and prints Markdown tables.

The sides of each comparison take turns in one process, after a check that their results agree.
Times are medians. It needs Linux, 2 GB of memory and 1 GB in the temporary folder.
"""

import argparse
import os
import re
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import axnorm

NUMPY_ROUNDS = 3  # it takes seconds
FILE_ROUNDS = 7
FILE_COPIES = 10


class Case(NamedTuple):
    name: str
    x: NDArray[Any]
    axes: tuple[int, ...]
    skip_nan: bool = False

    def ours(self, x: NDArray[Any]) -> Any:
        return axnorm.mean_var(x, self.axes, skip_nan=self.skip_nan, threads=1)

    def numpy(self, x: NDArray[Any]) -> Any:
        if self.skip_nan:
            return np.nanmean(x, self.axes), np.nanvar(x, self.axes)
        return x.mean(self.axes), x.var(self.axes)


def cases(size: int) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (max(1, size // (3 * 224 * 224)), 3, 224, 224), np.uint8)
    yield Case("uint8 images, NCHW", images, (0, 2, 3))
    yield Case("uint8 images, NHWC", images.reshape(-1, 224, 224, 3), (0, 1, 2))
    table = rng.standard_normal((size // 400, 100), np.float32) + 5
    table[rng.random(table.shape, np.float32) < 0.1] = np.nan
    yield Case("f32 table of 100 columns, a tenth NaN", table, (0,), skip_nan=True)


def median_seconds(rounds: int, *sides: Callable[[], Any]) -> list[float]:
    times: list[list[float]] = [[] for _ in sides]
    for _ in range(rounds):
        for side, taken in zip(sides, times, strict=True):
            start = time.perf_counter()
            side()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def peak_resident_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def extra_megabytes(call: Callable[[], Any]) -> float:
    """The larger of two peaks: tracemalloc misses the library's scratch, and Linux reused pages."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak_resident_bytes()
    tracemalloc.start()
    call()
    traced = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return max(traced, peak_resident_bytes() - before) / 1e6


def against_numpy(case: Case) -> str:
    sides = (lambda: case.numpy(case.x), lambda: case.ours(case.x))
    # NumPy sums a float32 column in float32, one value at a time.
    np.testing.assert_allclose(sides[1](), sides[0](), rtol=1e-2 if case.skip_nan else 1e-9)
    numpy, ours = median_seconds(NUMPY_ROUNDS, *sides)
    memory = " | ".join(f"{extra_megabytes(side):.2f}" for side in sides)
    return (
        f"| {case.name} | {numpy * 1e3:.0f} | {ours * 1e3:.1f} | {numpy / ours:.1f}× | {memory} |"
    )


def from_a_file(case: Case) -> str:
    with tempfile.NamedTemporaryFile() as file:
        for _ in range(FILE_COPIES):
            case.x.tofile(file.file)
        file.flush()
        os.fsync(file.fileno())  # so that writing it back does not run beside the timing
        shape = (FILE_COPIES * len(case.x), *case.x.shape[1:])

        def new_map() -> NDArray[Any]:
            return np.memmap(file.name, case.x.dtype, "r", shape=shape)

        mapped = new_map()
        np.testing.assert_allclose(case.ours(mapped), case.ours(case.x), rtol=1e-6)
        in_memory, *from_file = median_seconds(
            FILE_ROUNDS,
            lambda: case.ours(case.x),
            lambda: case.ours(mapped),
            lambda: case.ours(new_map()),
        )
        ratios = " | ".join(f"{seconds / FILE_COPIES / in_memory:.2f}" for seconds in from_file)
        return f"| {case.name} | {ratios} | {extra_megabytes(lambda: case.ours(mapped)):.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=100, help="of each array in memory")
    size = parser.parse_args().megabytes
    listed = list(cases(size * 10**6))

    print(f"Mean and variance of {size} MB, on {axnorm.isa_names()[0]}, NumPy {np.__version__}:\n")
    print("| Case | NumPy, ms | axnorm, ms | Speed-up | NumPy, extra MB | axnorm, extra MB |")
    print("|---|--:|--:|--:|--:|--:|")
    for case in listed:
        print(against_numpy(case), flush=True)

    print(f"\nA cached file of {FILE_COPIES * size} MB, in time per byte over the array's:\n")
    print("| Case | Mapped already | Mapped anew, with its page faults | Extra MB |")
    print("|---|--:|--:|--:|")
    for case in listed:
        print(from_a_file(case), flush=True)


if __name__ == "__main__":
    main()
