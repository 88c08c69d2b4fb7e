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


def table(rows: Sequence[dict[str, str]]) -> str:
    """An aligned Markdown table with the keys as headings: a label, then figures."""
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])])
    return "\n".join(
        f"| {' | '.join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])} |"
        for line in lines
    )
