"""The measurements of a run, read from Google Benchmark's JSON."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

PEERS = ("oneDNN", "PyTorch")

# Google Benchmark's own context, which the report leaves out or words differently.
_HARNESS_KEYS = {
    "caches",
    "cpu_scaling_enabled",
    "aslr_enabled",
    "executable",
    "host_name",
    "json_schema_version",
    "library_build_type",
    "library_version",
    "load_avg",
    "mhz_per_cpu",
    "num_cpus",
}


@dataclass(frozen=True)
class Heat:
    """One case at one thread count. A contestant that lacks the case has None."""

    suite: str
    part: str  # the class of cases within the suite, if it has classes
    case: str
    threads: int
    microseconds: dict[str, float | None]
    errors: dict[str, float | None]
    counters: dict[str, float]
    kernels: str

    def over_axnorm(self, contestant: str) -> float | None:
        """The contestant's time over axnorm's: above 1, axnorm is faster."""
        theirs, ours = self.microseconds.get(contestant), self.microseconds.get("axnorm")
        return theirs / ours if theirs and ours else None

    @property
    def speedup(self) -> float | None:
        """Against the faster peer."""
        return min(filter(None, map(self.over_axnorm, PEERS)), default=None)

    def in_units_of(self, contestant: str) -> float | None:
        """axnorm's time over the contestant's."""
        ratio = self.over_axnorm(contestant)
        return 1 / ratio if ratio else None

    @property
    def copies(self) -> float | None:
        return self.in_units_of("copy")

    @property
    def per_byte(self) -> float | None:
        """axnorm's time for each byte that it moves, over the plain call's."""
        return self.counters.get("over_plain_per_byte")


@dataclass
class Results:
    context: dict[str, str] = field(default_factory=dict)
    heats: list[Heat] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def add(self, path: Path, suite: str) -> None:
        """Reads one program's output. Where contexts differ, the first one stands."""
        data = json.loads(path.read_text())
        self.context = self.context | {
            key: value
            for key, value in _context(data["context"]).items()
            if key not in self.context
        }
        for run in data["benchmarks"]:
            if run.get("error_occurred"):
                self.failures.append(f"{run['name']}: {run['error_message']}")
            else:
                self.heats.append(_heat(run, suite))

    def select(self, suite: str, threads: int | None = None) -> list[Heat]:
        return [h for h in self.heats if h.suite == suite and threads in (None, h.threads)]

    @property
    def suites(self) -> list[str]:
        return list(dict.fromkeys(heat.suite for heat in self.heats))

    @property
    def thread_counts(self) -> list[int]:
        return sorted({heat.threads for heat in self.heats})

    @property
    def title(self) -> str:
        facts = [f"{name} {self.context[name]}" for name in PEERS if name in self.context]
        version = self.context["axnorm"].partition(" at ")[0]
        ours = f"axnorm {version} ({self.context['ISA']})"
        return ", ".join([self.context["CPU"], ours, *facts])

    def to_json(self) -> str:
        data = asdict(self)
        for heat in data["heats"]:  # JSON has no infinity.
            errors = heat["errors"]
            errors.update({name: "not finite" for name in errors if errors[name] == math.inf})
        return json.dumps(data, indent=1, allow_nan=False) + "\n"


def _context(raw: dict[str, Any]) -> dict[str, str]:
    caches = [f"L{c['level']} {c['size'] >> 10} kB" for c in raw["caches"] if c["type"][0] != "I"]
    facts = {key: str(value) for key, value in raw.items() if key not in _HARNESS_KEYS}
    return facts | {"cores": str(raw["num_cpus"]), "caches": ", ".join(caches)}


def _heat(run: dict[str, Any], suite: str) -> Heat:
    def by_contestant(suffix: str) -> dict[str, float | None]:
        return {
            key.removesuffix(suffix): None if math.isnan(value) else value
            for key, value in run.items()
            if key.endswith(suffix)
        }

    name, case, threads, *_ = run["name"].split("/")
    counters = ("x_bytes", "spread", "scratch_bytes", "sets_and_parameters", "over_plain_per_byte")
    return Heat(
        suite=suite,
        part=name.partition(":")[2],
        case=case,
        threads=int(threads.removeprefix("t")),
        microseconds=by_contestant("_us"),
        errors=by_contestant("_error"),
        counters={key: run[key] for key in counters if key in run},
        kernels=run.get("label", ""),
    )
