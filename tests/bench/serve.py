"""Measures spectrad against its targets: mostly beside a gRPC server that only echoes, with one
load generator for both. Checks a sample of the answers."""

import argparse
import dataclasses
import json
import math
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import programs, report, servers
from harness.serve import closed_loop, findings, open_loop
from harness.serve.bench import Bench

# In the order in which they run. New lengths come late, since they push other plans out.
LOADS: dict[str, tuple[str, Callable[[Bench], findings.Findings]]] = {
    **{name: (str(load), load) for name, load in closed_loop.LOADS.items()},
    "curve": ("latency against load", open_loop.curve),
    "neighbours": ("small requests beside 64 MiB ones and new lengths", open_loop.neighbours),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench serve", description=__doc__)
    parser.add_argument("--device", default="auto", help="spectrad's --device (default: auto)")
    parser.add_argument("--seconds", type=float, default=0.5, help="length of a run (default: 0.5)")
    parser.add_argument("--runs", type=int, default=3, help="runs on each server (default: 3)")
    parser.add_argument(
        "--loads",
        nargs="+",
        choices=LOADS,
        metavar="LOAD",
        default=list(LOADS),
        help="; ".join(f"{name}: {what}" for name, (what, _) in LOADS.items()) + " (default: all)",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every run's figures")
    arguments = parser.parse_args()
    if arguments.runs < 1 or not 0 < arguments.seconds < math.inf:
        parser.error("--runs and --seconds must be positive")
    return arguments


def measure(arguments: argparse.Namespace, results: dict[str, Any]) -> None:
    """Fills `results`, and saves them after each load. One that fails leaves the others to run."""
    with (
        servers.echo() as echo,
        servers.spectrad(arguments.device) as spectrad,
        tempfile.TemporaryDirectory() as folder,
    ):
        runs, seconds = arguments.runs, arguments.seconds
        bench = Bench(arguments.device, runs, seconds, echo, spectrad, Path(folder))
        results.update(device=spectrad.devices(), host=report.describe_cpu())
        results.update(runs=runs, seconds=seconds)
        for name in arguments.loads:
            start = time.monotonic()
            try:
                results["loads"][name] = dataclasses.asdict(LOADS[name][1](bench))
                print(f"{name}: took {time.monotonic() - start:.1f} s", file=sys.stderr)
            except programs.BenchmarkError as error:
                results["failures"].append(f"{name}: {error}")
            if arguments.json:
                arguments.json.write_text(json.dumps(results))


def print_tables(results: dict[str, Any]) -> None:
    print(f"device: {results['device']}")
    print(f"host:   {results['host']}; client and servers on loopback\n")
    for table in findings.tables([*map(findings.Findings.from_json, results["loads"].values())]):
        print(table, end="\n\n")
    print("A load is a request, then connections x calls in flight on each. GB/s count one way.")
    print(f"Medians of {results['runs']} runs of {results['seconds']:g} s, ± half their range.")


def main() -> None:
    """The exit status is 1 if a load failed. A missed target is only a result."""
    arguments = parse_arguments()
    results: dict[str, Any] = {"loads": {}, "failures": []}
    try:
        measure(arguments, results)
    except (programs.BenchmarkError, OSError) as error:
        results["failures"].append(str(error))
    if results["loads"]:
        print_tables(results)
    if results["failures"]:
        sys.exit("\n".join(f"bench serve: {failure}" for failure in results["failures"]))


if __name__ == "__main__":
    main()
