"""What a load finds, and its form in tables and in JSON."""

import dataclasses
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from harness import report
from harness.load import Run


@dataclasses.dataclass(frozen=True)
class Comparison:
    """spectrad's figure over a peer's, run by run."""

    load: str
    unit: str
    peer: str
    theirs: list[float]
    ours: list[float]

    def cells(self) -> dict[str, str]:
        ratios = [a / b for a, b in zip(self.ours, self.theirs, strict=True)]
        digits = ",.0f" if min(self.ours + self.theirs) >= 100 else ",.2f"
        return {
            "load": self.load,
            "unit": self.unit,
            "peer": self.peer,
            "peer's": report.median_with_spread(self.theirs, digits),
            "spectrad's": report.median_with_spread(self.ours, digits),
            "ratio": report.median_with_spread(ratios, ".2f"),
        }


@dataclasses.dataclass(frozen=True)
class Series:
    """Runs of one load on one server."""

    load: str
    server: str
    runs: list[Run] = dataclasses.field(default_factory=list)
    # Calls a second, for an open loop.
    offered: float | None = None

    def values(self, figure: str, scale: float = 1) -> list[float]:
        return [scale * getattr(run, figure) for run in self.runs]

    def median(self, figure: str) -> float:
        return statistics.median(self.values(figure))

    def cells(self) -> dict[str, str]:
        has_cpu = self.runs[0].cpu_micros_per_call is not None
        return {
            "load": self.load,
            "server": self.server,
            "calls/s": report.median_with_spread(self.values("calls_per_second")),
            "p50, ms": f"{self.median('p50_micros') / 1000:.2f}",
            "p99, ms": f"{self.median('p99_micros') / 1000:.2f}",
            "CPU us/call": f"{self.median('cpu_micros_per_call'):,.1f}" if has_cpu else "",
            "mean batch": f"{self.median('mean_batch'):.1f}",
        }


@dataclasses.dataclass(frozen=True)
class Findings:
    comparisons: list[Comparison] = dataclasses.field(default_factory=list)
    series: list[Series] = dataclasses.field(default_factory=list)
    # A table of the load's own.
    details: list[dict[str, str]] = dataclasses.field(default_factory=list)
    # Lines that go below that table.
    notes: list[str] = dataclasses.field(default_factory=list)
    # What went wrong in a load that has figures all the same.
    failures: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Findings":
        """The inverse of dataclasses.asdict."""
        return cls(
            [Comparison(**each) for each in saved["comparisons"]],
            [
                Series(**each | {"runs": [Run(**run) for run in each["runs"]]})
                for each in saved["series"]
            ],
            saved["details"],
            saved.get("notes", []),
            saved.get("failures", []),
        )


# For each unit, the figure of a Run and its factor.
_UNITS = {
    "calls/s": ("calls_per_second", 1),
    "GB/s": ("calls_per_second", 1e-9),
    "p50, ms": ("p50_micros", 1e-3),
    "p99, ms": ("p99_micros", 1e-3),
}


def series_of(load: str, runs: Mapping[str, list[Run]]) -> list[Series]:
    return [Series(load, server, each) for server, each in runs.items()]


def compare(series: Sequence[Series], unit: str, call_bytes: int = 1) -> list[Comparison]:
    """Compares the series of the server "spectrad" with each of the others."""
    figure, scale = _UNITS[unit]
    scale *= call_bytes if unit == "GB/s" else 1
    (ours,) = (each for each in series if each.server == "spectrad")
    values = ours.values(figure, scale)
    return [
        Comparison(ours.load, unit, peer.server, peer.values(figure, scale), values)
        for peer in series
        if peer is not ours
    ]


def tables(findings: Sequence[Findings]) -> Iterable[str]:
    """The ratios, then the figures behind them."""
    ratios = [each.cells() for found in findings for each in found.comparisons]
    series = [each.cells() for found in findings for each in found.series]
    yield from map(report.table, filter(None, [ratios, series]))
    for found in findings:
        if found.details:
            yield report.table(found.details)
        if found.notes:
            yield "\n".join(found.notes)
