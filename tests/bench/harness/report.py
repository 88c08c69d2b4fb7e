"""Formats measurements for a terminal and for the docs."""

import os
import platform
import re
import statistics
from collections.abc import Sequence
from pathlib import Path

import grpc  # type: ignore[import-untyped]
import numpy as np
import scipy  # type: ignore[import-untyped]


def describe_cpu() -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def describe_libraries() -> str:
    return f"NumPy {np.__version__}, SciPy {scipy.__version__}, grpcio {grpc.__version__}"


def describe_runs(runs: int, seconds: float) -> str:
    return f"Medians of {runs} runs of {seconds:g} s, ± half their range."


def median_with_spread(samples: Sequence[float], format_spec: str = ",.0f") -> str:
    """The median, and half the range as a share of it."""
    median = statistics.median(samples)
    spread = (max(samples) - min(samples)) / 2 / median if median else 0
    return f"{median:{format_spec}} ±{spread:.0%}"


def ratio(over: Sequence[float], under: Sequence[float]) -> str:
    """Of two sides that ran in turns, run by run."""
    return median_with_spread([a / b for a, b in zip(over, under, strict=True)], ".2f")


def table(rows: Sequence[dict[str, str]]) -> str:
    """An aligned Markdown table with the keys as headings: a label, then figures."""
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, _rule(widths))
    return "\n".join(_line(line, widths) for line in lines)


class LiveTable:
    """As `table`, but prints each row as it comes. The headings go out at once."""

    def __init__(self, headings: Sequence[str], label_width: int = 0) -> None:
        label, *figures = headings
        self._widths = [max(len(label), label_width), *(max(len(each), 12) for each in figures)]
        self.print(headings)
        self.print(_rule(self._widths))

    def print(self, cells: Sequence[str]) -> None:
        print(_line(cells, self._widths), flush=True)


def _rule(widths: Sequence[int]) -> list[str]:
    return ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])]


def _line(cells: Sequence[str], widths: Sequence[int]) -> str:
    return f"| {' | '.join([cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])])} |"
