"""Draws latency against load."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness import programs
from harness.serve.findings import Series

_COLOURS = {"echo": "#777777", "spectrad": "#0b62a4"}
# Text stays text, and ids are the same in every drawing.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "spectrad", "font.size": 10}


def _matplotlib() -> Any:
    try:
        import matplotlib.figure  # type: ignore[import-not-found, unused-ignore]
    except ModuleNotFoundError as error:
        raise programs.BenchmarkError(
            "--plot needs matplotlib: save with --json, and draw elsewhere with --from_json"
        ) from error
    return matplotlib


def draw(points: Sequence[Series], title: str, path: Path) -> None:
    matplotlib, svg = _matplotlib(), io.StringIO()
    with matplotlib.rc_context(_STYLE):
        figure = matplotlib.figure.Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        for server, colour in _COLOURS.items():
            own = [point for point in points if point.server == server]
            rates = [(point.offered or 0) / 1000 for point in own]
            for percentile, line in ("p99", "--"), ("p50", "-"):
                millis = [point.median(f"{percentile}_micros") / 1000 for point in own]
                label = f"{server}, {percentile}"
                axes.plot(rates, millis, line, color=colour, marker=".", label=label)
        axes.set(title=title, xlabel="offered load, thousand calls/s", ylabel="latency, ms")
        axes.set(yscale="log", xlim=(0, None))
        axes.yaxis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        axes.grid(color="#e5e5e5")
        axes.legend(frameon=False)
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(svg, format="svg", metadata=metadata)
    text = svg.getvalue()
    path.write_text(re.sub(r"\s*\n\s*", "\n", text[text.index("<svg") :]))
