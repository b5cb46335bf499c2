"""Races axnorm against a copy, oneDNN and PyTorch, and writes JSON, Markdown and a plot."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from . import markdown, plot, programs
from .results import Results

# The suites, with seconds per heat and rounds where the race's own pace is not the one to use.
# Together they keep the whole run under seven minutes.
PACES = {
    "main": (0.35, 13),
    "extra": (0.3, 11),
    "rows": None,
    "widths": (0.15, 9),
    "channels": (0.15, 9),
    "maps": None,
    "images": None,
    "features": None,
    "small": (0.1, 9),
    "residual": None,
    "fusions": None,
    "cliffs": None,
    "random": None,
    "scaling": None,
    "threads": (0.12, 15),
    "pool": (0.4, 3),  # each turn waits 0.2 s for idle workers to sleep
    "accuracy": (0.1, 1),
    "ranks": (0.4, 11),
    "avx2": None,
    "custom": (1.0, 21),
}
SUITES = [suite for suite in PACES if suite != "custom"]
# These ask about the kernels rather than about threads, so they run on one unless told otherwise.
ON_ONE_THREAD = ("features", "small", "residual", "fusions", "cliffs", "random")


@dataclass
class Step:
    suite: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="only print the table; the main suite by default")
    add("--suite", type=lambda text: text.split(","), metavar="A,B", help=", ".join(SUITES))
    add("--case", action="append", default=[], help="such as 'group backward f32 2x320x64x64 nhwc'")
    add("--filter", metavar="REGEX", help="keep the heats whose suite/case/t<threads> matches")
    add("--threads", metavar="A,B", help="the thread counts (1,2; in some suites 1)")
    add("--seconds", type=float, help="the time for one case at one thread count")
    add("--isas", action="store_true", help="also race each instruction set of this CPU")
    add("--routes", action="store_true", help="also race each route of each peer")
    add("--avx2", action="store_true", help="hold axnorm and the peers to AVX2")
    add("--lib", type=Path, help="the libaxnorm.so to race, in place of this tree's")
    add("--against", type=Path, metavar="LIB", help="another libaxnorm.so, raced as build2")
    add("--peers", type=Path, metavar="PREFIX", help="has oneDNN, libtorch or both; remembered")
    add("--get-peers", action="store_true", help="install both in build/peers, with micromamba")
    add("--no-peers", action="store_true", help="leave them out of this run")
    add("--programs", type=Path, metavar="DIR", help="build nothing, and run the programs in DIR")
    add("--out", type=Path, default=programs.BUILD / "report", metavar="DIR", help="for the report")
    args = parser.parse_args()
    if unknown := set(args.suite or []) - set(SUITES):
        parser.error(f"no suite {min(unknown)!r}; there are {', '.join(SUITES)}")
    return args


def default_suites(args: argparse.Namespace, folder: Path) -> list[str]:
    if args.case:
        return []
    if args.quick or args.isas or args.routes:
        return ["main"]
    wanted = {
        # Without AVX-512, the main suite is already that race.
        "avx2": "avx512f" in Path("/proc/cpuinfo").read_text() and not args.avx2,
        "ranks": (folder / "ranks").exists() and not args.filter,
    }
    return [suite for suite in SUITES if wanted.get(suite, True)]


def common_flags(args: argparse.Namespace, folder: Path) -> list[str]:
    flags = [f"--threads={args.threads}"] if args.threads else []
    if args.lib or args.against:
        flags.append(f"--lib={args.lib or folder.parent / 'src' / 'libaxnorm.so'}")
    flags += [f"--lib={args.against}"] if args.against else []
    flags += [f"--benchmark_filter={args.filter}"] if args.filter else []
    flags += ["--isas"] if args.isas else []
    flags += ["--routes"] if args.routes else []
    return flags + (["--no-peers"] if args.no_peers else [])


def plan(args: argparse.Namespace, folder: Path) -> list[Step]:
    """One process for each suite that has a heat left after the filter."""
    race = [str(folder.resolve() / "race"), *common_flags(args, folder)]
    steps = []
    for suite in (args.suite or default_suites(args, folder)) + (["custom"] if args.case else []):
        if suite == "ranks":
            command = ["mpirun", "-n", "2", str(folder.resolve() / "ranks"), *race[1:]]
            step = Step(suite, command, programs.MPI_ON_THIS_MACHINE)
        elif suite == "avx2":
            step = Step(suite, [*race, "--suite=main"], programs.HELD_TO_AVX2)
        elif suite == "custom":
            step = Step(suite, race + [f"--case={case}" for case in args.case])
        else:
            step = Step(suite, [*race, f"--suite={suite}"])
        if suite in ON_ONE_THREAD and not args.threads:
            step.command.append("--threads=1")
        if (pace := PACES[suite]) and not args.quick:
            step.command += [f"--seconds={pace[0]}", f"--rounds={pace[1]}"]
        if args.seconds is not None:
            step.command.append(f"--seconds={args.seconds}")
        if suite == "ranks" or programs.has_heats(step.command):
            steps.append(step)
    return steps


def measure(steps: list[Step]) -> Results:
    results = Results()
    start = time.monotonic()
    for number, step in enumerate(steps, 1):
        elapsed = time.monotonic() - start
        print(f"\n[{number}/{len(steps)}, {elapsed:.0f} s] {step.suite}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch) / "heats.json"
            status = programs.run([*step.command, f"--benchmark_out={output}"], step.environment)
            # Status 1 with output means that some heats failed, and the output says which.
            if status in (0, 1) and output.exists() and output.stat().st_size > 0:
                results.add(output, step.suite)
            else:
                results.failures.append(f"{step.suite}: the program ended with status {status}")
    print(f"\nMeasured in {time.monotonic() - start:.0f} s.")
    return results


def write_report(results: Results, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    picture = folder / "plot.png"
    picture.unlink(missing_ok=True)
    drawn = plot.draw(results, picture)
    (folder / "results.json").write_text(results.to_json())
    page = markdown.page(results, picture.name if drawn else None)
    (folder / "report.md").write_text(page, encoding="utf-8")
    print(f"\n{markdown.summary(results)}\n\nThe report is in {folder}.")


def main() -> str | None:
    """Returns what went wrong, if anything did. A missed target is a result, not a failure."""
    args = parse_arguments()
    if args.avx2:
        os.environ.update(programs.HELD_TO_AVX2)
    folder = args.programs or programs.build(programs.get_peers() if args.get_peers else args.peers)
    steps = plan(args, folder)
    if not steps:
        return "No heat is left to run."
    results = measure(steps)
    if results.heats and not args.quick:
        write_report(results, args.out)
    return "\n".join(["Failed:", *results.failures]) if results.failures else None


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
