"""The project's speed targets, and how a run stands against each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from statistics import geometric_mean

from .results import Heat, Results

# A ratio and the case that it belongs to.
Figure = tuple[float, str]
Measure = Callable[[Results, int], list[Figure]]

DECODING_CASES = ("layer f32 1x768", "rms f32 1x4096")
# The memory promise is 1 MB per thread plus a fixed multiple of the statistics and parameters.
# This is the multiple that the report allows: two axn_moments for each.
SCRATCH_PER_VALUE = 64


@dataclass(frozen=True)
class Target:
    title: str
    measure: Measure
    at_least: float | None = None
    at_most: float | None = None
    mean: bool = False  # of the figures, instead of the worst

    @property
    def bound(self) -> str:
        if self.at_least is not None:
            return f"≥ {self.at_least:g}"
        return "none" if self.at_most is None else f"≤ {self.at_most:g}"

    def verdict(self, results: Results, threads: int) -> str:
        figures = self.measure(results, threads)
        if not figures:
            return "not run"
        if self.mean:
            value, where = geometric_mean(v for v, _ in figures), f"mean of {len(figures)}"
        else:
            value, case = max(figures) if self.at_least is None else min(figures)
            where = f"{case}; worst of {len(figures)}"
        missed = (self.at_least is not None and value < self.at_least) or (
            self.at_most is not None and value > self.at_most
        )
        return f"{value:.2f}{' **missed**' if missed else ''} ({where})"


def _figures(heats: Iterable[Heat], ratio: Callable[[Heat], float | None]) -> list[Figure]:
    return [(value, heat.case) for heat in heats if (value := ratio(heat)) is not None]


def _each(suite: str, ratio: Callable[[Heat], float | None]) -> Measure:
    return lambda results, threads: _figures(results.select(suite, threads), ratio)


def _speedups(suite: str) -> Measure:
    return _each(suite, lambda heat: heat.speedup)


def _decoding(results: Results, threads: int) -> list[Figure]:
    return [figure for figure in _speedups("main")(results, threads) if figure[1] in DECODING_CASES]


def _on_avx2(results: Results, threads: int) -> list[Figure]:
    """The main suite itself, where all of its contestants ran on AVX2 anyway."""
    already = results.context["ISA"].lower() == "avx2" and "AVX512" not in results.title
    return _speedups("main" if already else "avx2")(results, threads)


def _slowdown_from_threads(heat: Heat) -> float | None:
    ratio = heat.over_axnorm("one_thread")
    return 1 / ratio if ratio else None


def scaling_pairs(results: Results, threads: int) -> list[tuple[Heat, Heat]]:
    """Each case of the scaling suite with the one that has ten times its data."""
    heats = results.select("scaling", threads)
    return [
        (small, large)
        for small, large in pairwise(heats)
        if large.counters["x_bytes"] == 10 * small.counters["x_bytes"]
    ]


def growth(small: Heat, large: Heat, contestant: str) -> float:
    """The time per byte on the large case over that on the small one."""
    before, after = small.microseconds[contestant], large.microseconds[contestant]
    assert before and after
    return after / before / 10


def _scaling(results: Results, threads: int) -> list[Figure]:
    ratios = [(growth(s, big, "axnorm"), big.case) for s, big in scaling_pairs(results, threads)]
    return [(max(ratio, 1 / ratio), case) for ratio, case in ratios]


def _scratch_share(heat: Heat) -> float | None:
    if "scratch_bytes" not in heat.counters:
        return None
    allowed = (heat.threads << 20) + SCRATCH_PER_VALUE * heat.counters["sets_and_parameters"]
    return heat.counters["scratch_bytes"] / allowed


TARGETS = (
    Target("Main cases: faster peer / axnorm, geometric mean", _speedups("main"), 2.0, mean=True),
    Target("Main cases: faster peer / axnorm", _speedups("main"), 0.95),
    Target(
        "Main cases: axnorm / copy, geometric mean", _each("main", lambda h: h.copies), mean=True
    ),
    Target("Short single rows: faster peer / axnorm", _decoding, 3.0),
    Target("All on AVX2: faster peer / axnorm, geometric mean", _on_avx2, 1.7, mean=True),
    Target("Extra cases: axnorm / copy", _each("extra", lambda h: h.copies), at_most=2.0),
    Target("Fusions: unfused / fused", _each("extra", lambda h: h.over_axnorm("unfused")), 1.0),
    Target("Row widths: faster peer / axnorm", _speedups("widths"), 0.95),
    Target("Channel counts: faster peer / axnorm", _speedups("channels"), 0.95),
    Target("Ten times the data: change in time per byte, up or down", _scaling, at_most=1.2),
    Target("Scratch / the memory promise", _each("scaling", _scratch_share), at_most=1.0),
    Target("Threaded / one thread", _each("threads", _slowdown_from_threads), at_most=1.1),
    Target("oneTBB / OpenMP", _each("pool", lambda h: h.over_axnorm("oneTBB")), at_most=1.15),
    Target("MPI ranks / threads", _each("ranks", lambda h: h.over_axnorm("ranks"))),
)
