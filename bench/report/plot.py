"""The report's picture: every contestant's time over a copy's, with a column per thread count."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from .markdown import TITLES, threads_title
from .results import Heat, Results

# Okabe and Ito's colours, which stay apart for colour-blind readers. Others take the default cycle.
STYLES = {
    "axnorm": ("#0072b2", "o"),
    "oneDNN": ("#e69f00", "s"),
    "PyTorch": ("#cc79a7", "^"),
    "unfused": ("gray", "x"),
}
UNIT = "time / a copy's time (less is faster)"
PLAIN_NUMBERS = FuncFormatter(lambda value, _: f"{value:g}")


def _series(heats: list[Heat], places: list[int]) -> dict[str, tuple[list[int], list[float]]]:
    """For each contestant, the places of the heats that it ran, and its time there in copies."""
    series: dict[str, tuple[list[int], list[float]]] = {}
    for place, heat in zip(places, heats, strict=True):
        copy = heat.microseconds["copy"]
        for name, time in heat.microseconds.items():
            if name not in ("copy", "plain") and time and copy:
                where, copies = series.setdefault(name, ([], []))
                where.append(place)
                copies.append(time / copy)
    return dict(sorted(series.items(), key=lambda item: item[0] != "axnorm"))


def _line(axes: Axes, name: str, points: tuple[list[float], list[float]], join: str) -> None:
    color, marker = STYLES.get(name, (None, "x"))
    order = 3 if name == "axnorm" else 2
    axes.plot(*points, color=color, marker=marker, ms=5, ls=join, label=name, zorder=order)


def _cases(axes: Axes, heats: list[Heat]) -> None:
    rows = list(range(len(heats)))
    for name, (where, copies) in _series(heats, rows).items():
        _line(axes, name, (copies, [*where]), join="")
    axes.set_yticks(rows, [heat.case for heat in heats])
    axes.set(ylim=(len(heats) - 0.5, -0.5), xscale="log", xlabel=UNIT)
    axes.axvline(1, color="black", linewidth=0.8)


def _sweep(axes: Axes, heats: list[Heat]) -> None:
    """Along the second extent, which is the row width or the channel count."""
    extents = [int(heat.case.split()[2].split("x")[1]) for heat in heats]
    for name, (where, copies) in _series(heats, extents).items():
        _line(axes, name, ([*where], copies), join="-")
    axes.set(xscale="log", yscale="log", ylabel="time / a copy's time")
    axes.yaxis.set_major_formatter(PLAIN_NUMBERS)
    axes.axhline(1, color="black", linewidth=0.8)


@dataclass(frozen=True)
class Panel:
    title: str
    heats: list[Heat]
    draw: Callable[[Axes, list[Heat]], None]

    @property
    def inches(self) -> float:
        return 2.4 if self.draw is _sweep else 1 + 0.21 * len({heat.case for heat in self.heats})


def _panels(results: Results) -> list[Panel]:
    channels = results.select("channels")
    panels = [
        *(Panel(TITLES[s], results.select(s), _cases) for s in ("main", "rows", "extra", "custom")),
        Panel(TITLES["widths"], results.select("widths"), _sweep),
        Panel(f"{TITLES['channels']}, NCHW", [h for h in channels if "nhwc" not in h.case], _sweep),
        Panel(f"{TITLES['channels']}, NHWC", [h for h in channels if "nhwc" in h.case], _sweep),
    ]
    return [panel for panel in panels if panel.heats]


def draw(results: Results, path: Path) -> bool:
    """Returns whether the run had a suite to draw."""
    panels, counts = _panels(results), results.thread_counts
    if not panels:
        return False
    heights = [panel.inches for panel in panels]
    figure = Figure(figsize=(3.5 + 4.5 * len(counts), 0.5 + sum(heights)), layout="constrained")
    figure.suptitle(results.title, fontsize=10)
    grid = figure.add_gridspec(len(panels), len(counts), height_ratios=heights)
    for row, panel in enumerate(panels):
        first: Axes | None = None
        for column, threads in enumerate(counts):
            if not (heats := [heat for heat in panel.heats if heat.threads == threads]):
                continue
            axes = figure.add_subplot(grid[row, column], sharex=first, sharey=first)
            panel.draw(axes, heats)
            axes.set_title(f"{panel.title}, {threads_title(threads)}", fontsize=10)
            axes.xaxis.set_major_formatter(PLAIN_NUMBERS)
            axes.tick_params(labelsize=8, labelleft=first is None)
            axes.grid(alpha=0.3)
            if first is None:
                axes.legend(fontsize=8)
                first = axes
    figure.savefig(path, dpi=100)
    return True
