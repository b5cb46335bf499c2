"""The report as a Markdown page."""

import math
from collections.abc import Iterable, Sequence

from .results import PEERS, Heat, Results
from .targets import TARGETS, growth, scaling_pairs

TITLES = {
    "main": "Main cases",
    "avx2": "Main cases, all held to AVX2",
    "extra": "Masks, other axes, statistics and fusions",
    "widths": "Row widths at 8 MB",
    "channels": "Channel counts at 8 MB",
    "maps": "Group norm on small maps",
    "images": "Data like a network's feature maps",
    "rows": "Transformer rows",
    "features": "Features against the plain call",
    "small": "Small calls against the plain call",
    "residual": "A fused residual against the caller's own add",
    "fusions": "Fusions against the caller's own passes",
    "cliffs": "Slices, small maps, changes of layout and tiny extents",
    "random": "Random shapes",
    "scaling": "Ten times the data",
    "threads": "Threads against one thread",
    "pool": "oneTBB against OpenMP",
    "ranks": "MPI ranks against threads",
    "accuracy": "Worst error, in units of 2⁻²³·max(1, |x̂|)",
    "custom": "Your cases",
}
STANDING = ("copy", "axnorm", *PEERS)


def threads_title(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str = "--:") -> str:
    lines = [header, ["---"] + [align] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _number(value: float | None) -> str:
    if value is None:
        return "none"
    if math.isinf(value):
        return "not finite"
    return f"{value:.0f}" if 100 <= value < 1e6 else f"{value:.3g}"


def _ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _in_order(names: Iterable[str]) -> list[str]:
    present = set(names)
    return [name for name in STANDING if name in present] + sorted(present - set(STANDING))


def _times(heats: list[Heat]) -> str:
    names = _in_order(name for heat in heats for name in heat.microseconds)
    ratios = {"axnorm / copy": [heat.copies for heat in heats]}
    if set(names) & set(PEERS):
        ratios["faster peer / axnorm"] = [heat.speedup for heat in heats]
    for name in names:
        if name == "plain":
            ratios["axnorm / plain, per byte"] = [heat.per_byte for heat in heats]
        elif name not in STANDING:
            ratios[f"{name} / axnorm"] = [heat.over_axnorm(name) for heat in heats]
    rows = (
        [
            heat.case,
            *(_number(heat.microseconds[n]) if n in heat.microseconds else "" for n in names),
            *(_ratio(column[i]) for column in ratios.values()),
        ]
        for i, heat in enumerate(heats)
    )
    return _table(["Case", *names, *ratios], rows)


def _errors(heats: list[Heat]) -> str:
    names = _in_order(heats[0].errors)
    return _table(
        ["Case", *names], ([h.case, *(_number(h.errors[n]) for n in names)] for h in heats)
    )


def _scaling(pairs: list[tuple[Heat, Heat]]) -> str:
    def scratch(heat: Heat) -> str:
        size = heat.counters.get("scratch_bytes")
        return "" if size is None else _number(size / 1024)

    header = ["Case", "Time per byte, ×10 / ×1", "The copy's", "Scratch ×1, kB", "Scratch ×10, kB"]
    rows = (
        [
            pair[0].case,
            *(_ratio(growth(*pair, name)) for name in ("axnorm", "copy")),
            *map(scratch, pair),
        ]
        for pair in pairs
    )
    return _table(header, rows)


def _suite(results: Results, suite: str) -> list[str]:
    blocks = [f"## {TITLES[suite]}"]
    for threads in results.thread_counts:
        if heats := results.select(suite, threads):
            blocks.append(f"{threads_title(threads)}:")
            blocks.append(_errors(heats) if suite == "accuracy" else _times(heats))
        if suite == "scaling" and (pairs := scaling_pairs(results, threads)):
            blocks.append(_scaling(pairs))
    return blocks


def _losses(results: Results) -> list[str]:
    rows = [
        [f"{heat.case} ({heat.suite})", str(heat.threads), _ratio(heat.speedup)]
        for heat in results.heats
        if heat.speedup is not None and heat.speedup < 1
    ]
    table = _table(["Case", "Threads", "faster peer / axnorm"], rows)
    return ["## Where a peer wins", table] if rows else []


def summary(results: Results) -> str:
    """The targets that this run measured; empty if it measured none."""
    counts = results.thread_counts
    rows = [
        [target.title, target.bound, *(target.verdict(results, threads) for threads in counts)]
        for target in TARGETS
        if any(target.measure(results, threads) for threads in counts)
    ]
    return _table(["Measure", "Target", *map(threads_title, counts)], rows, "---") if rows else ""


def page(results: Results, plot_name: str | None) -> str:
    blocks = [
        "# axnorm benchmark",
        "\n".join(f"- {key}: {value}" for key, value in results.context.items()),
        "Times are median microseconds per call. Only ratios within one run count.",
    ]
    if results.failures:
        blocks += ["## Failed", "\n".join(f"- {failure}" for failure in results.failures)]
    if targets := summary(results):
        blocks += ["## Targets", targets]
    if plot_name:
        blocks.append(f"![Each contestant's time over that of a copy]({plot_name})")
    blocks += _losses(results)
    for suite in results.suites:
        blocks += _suite(results, suite)
    return "\n\n".join(blocks) + "\n"
