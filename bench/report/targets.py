"""The project's speed targets, and how a run stands against each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from statistics import geometric_mean

from .results import Heat, Results

# A ratio and the case that it belongs to.
Figure = tuple[float, str]
Measure = Callable[[Results, int], list[Figure]]
Ratio = Callable[[Heat], float | None]

# "Never slower" allows this much for noise.
NEVER_SLOWER = 0.95
# A case that takes longer than this many copies has fallen off a cliff.
CLIFF = 6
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
    one_thread: bool = False  # at other counts the figure is shown, but not judged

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
        low = self.at_least is not None and value < self.at_least
        high = self.at_most is not None and value > self.at_most
        missed = (low or high) and (threads == 1 or not self.one_thread)
        return f"{value:.2f}{' **missed**' if missed else ''} ({where})"


def _each(suites: str, ratio: Ratio) -> Measure:
    """`suites` lists suites and classes, as in "widths rows:f32"."""
    names = set(suites.split())
    return lambda results, threads: [
        (value, heat.case)
        for heat in results.heats
        if heat.threads == threads
        and names & {heat.suite, f"{heat.suite}:{heat.part}"}
        and (value := ratio(heat)) is not None
    ]


def _speedups(suites: str) -> Measure:
    return _each(suites, lambda heat: heat.speedup)


def _against(contestant: str, suites: str) -> Measure:
    return _each(suites, lambda heat: heat.over_axnorm(contestant))


def _in_units_of(contestant: str, suites: str) -> Measure:
    return _each(suites, lambda heat: heat.in_units_of(contestant))


def _per_byte(suites: str) -> Measure:
    return _each(suites, lambda heat: heat.per_byte)


def _percent_off_a_cliff(results: Results, threads: int) -> list[Figure]:
    """Of each direction's random shapes."""
    percents = []
    for part in ("forward", "backward"):
        if copies := _in_units_of("copy", f"random:{part}")(results, threads):
            percents.append((100 * sum(ratio > CLIFF for ratio, _ in copies) / len(copies), part))
    return percents


def _on_avx2(results: Results, threads: int) -> list[Figure]:
    """The main suite itself, where all of its contestants ran on AVX2 anyway."""
    already = results.context["ISA"].lower() == "avx2" and "AVX512" not in results.title
    return _speedups("main" if already else "avx2")(results, threads)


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


def _decoding(results: Results, threads: int) -> list[Figure]:
    cases = ("layer f32 1x768", "rms f32 1x4096")
    return [figure for figure in _speedups("main")(results, threads) if figure[1] in cases]


_on_one_thread = partial(Target, one_thread=True)
_F32_ROWS = "rows:f32 rows:off-centre"
_CHEAP_FEATURES = "features:relu features:mask features:residual features:types"
_CLIFFS = "cliffs:qkv cliffs:per-head cliffs:small-maps cliffs:cropped cliffs:layouts"

# Those on build2 apply where that is the first release, 0.1.0, given by --against.
TARGETS = (
    Target("Rows: build2 / axnorm, geometric mean", _against("build2", "rows"), 1.35, mean=True),
    Target("Rows: build2 / axnorm", _against("build2", "rows:f32 rows:bf16"), 0.95),
    Target("16-bit rows up to 128: build2 / axnorm", _against("build2", "rows:narrow-bf16"), 0.9),
    Target("Off-centre rows: build2 / axnorm", _against("build2", "rows:off-centre"), 0.85),
    Target(
        "f32 rows: oneDNN / axnorm, geometric mean", _against("oneDNN", _F32_ROWS), 1.4, mean=True
    ),
    Target("f32 rows: oneDNN / axnorm", _against("oneDNN", _F32_ROWS), 1.0),
    Target("Main cases: faster peer / axnorm, geometric mean", _speedups("main"), 2.2, mean=True),
    Target("Main cases: faster peer / axnorm", _speedups("main"), 1.0),
    _on_one_thread(
        "ReLU, mask, residual, second type: per byte / plain",
        _per_byte(_CHEAP_FEATURES),
        at_most=1.5,
    ),
    _on_one_thread("SiLU: per byte / plain", _per_byte("features:silu"), at_most=3),
    _on_one_thread("Small calls: per byte / plain", _per_byte("small:options"), at_most=1.3),
    _on_one_thread("Small calls in heads: per byte / plain", _per_byte("small:heads"), at_most=1.5),
    _on_one_thread("Residual: unfused / fused", _against("unfused", "residual"), NEVER_SLOWER),
    _on_one_thread("Cliffs: axnorm / copy", _in_units_of("copy", _CLIFFS), at_most=CLIFF),
    _on_one_thread(f"Random shapes: % over {CLIFF} copies", _percent_off_a_cliff, at_most=5),
    _on_one_thread("Random shapes: axnorm / copy", _in_units_of("copy", "random"), at_most=16),
    _on_one_thread(
        "Widths, channels, maps: faster peer / axnorm", _speedups("widths channels maps"), 0.95
    ),
    _on_one_thread("Fusions at 8 MB: unfused / fused", _against("unfused", "fusions:8MB"), 1.2),
    _on_one_thread(
        "Fusions at any size: unfused / fused", _against("unfused", "fusions"), NEVER_SLOWER
    ),
    _on_one_thread(
        "RMS norm to int8 with row scales / to f32",
        _in_units_of("plain", "fusions:row-scales"),
        at_most=1.5,
    ),
    Target("Main cases: axnorm / copy, geometric mean", _in_units_of("copy", "main"), mean=True),
    Target("Short single rows: faster peer / axnorm", _decoding, 3.0),
    Target("All on AVX2: faster peer / axnorm, geometric mean", _on_avx2, 1.7, mean=True),
    Target("Ten times the data: change in time per byte, up or down", _scaling, at_most=1.2),
    Target("Scratch / the memory promise", _each("scaling", _scratch_share), at_most=1.0),
    Target("Threaded / one thread", _in_units_of("one_thread", "threads"), at_most=1.1),
    Target("oneTBB / OpenMP", _against("oneTBB", "pool"), at_most=1.15),
    Target("MPI ranks / threads", _against("ranks", "ranks")),
)
