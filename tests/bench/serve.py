"""Measures the server under load: mostly beside a gRPC server that only echoes, with one load
generator for both. Checks a sample of the answers."""

import argparse
import contextlib
import dataclasses
import importlib.util
import json
import math
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import programs, report, servers
from harness.serve import (
    batcher,
    closed_loop,
    cpu_transform,
    findings,
    footprint,
    keys,
    metrics_cost,
    open_loop,
    overload,
    plot,
    python_peer,
)
from harness.serve.bench import Bench, Keys

# In the order in which they run. New lengths come late, since they push other plans out.
LOADS: dict[str, tuple[str, Callable[[Bench], findings.Findings]]] = {
    **{name: (str(load), load) for name, load in closed_loop.LOADS.items()},
    "curve": ("latency against load", open_loop.curve),
    "idle": ("CPU time with no calls", footprint.idle),
    "connections": ("memory and time at ten times the connections", footprint.connections),
    "size": ("memory and time at ten times the request size", footprint.size),
    "batcher": ("no gRPC, beside fixed batch sizes", batcher.compare_with_fixed_sizes),
    "cpu": ("the CPU's transform without gRPC, beside scipy.fft", cpu_transform.compare_with_scipy),
    "cupy": ("beside a server of grpcio and CuPy", python_peer.compare_with_best),
    "neighbours": ("small requests beside 64 MiB ones and new lengths", open_loop.neighbours),
    "overload": ("throughput and memory at ten times capacity", overload.at_ten_times_capacity),
    "metrics": ("throughput with metrics and a scraper", metrics_cost.compare_with_none),
    "keys": ("memory over many keys and FFT lengths", keys.plateau),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench serve", description=__doc__)
    parser.add_argument("--device", default="auto", help="spectrad's --device (default: auto)")
    parser.add_argument("--seconds", type=float, default=1, help="length of a run (default: 1)")
    parser.add_argument("--runs", type=int, default=3, help="runs on each server (default: 3)")
    parser.add_argument(
        "--loads",
        nargs="+",
        choices=LOADS,
        metavar="LOAD",
        help="; ".join(f"{name}: {what}" for name, (what, _) in LOADS.items())
        + " (default: all but keys, and cupy only if it is installed)",
    )
    parser.add_argument(
        "--baseline",
        type=lambda folder: Path(folder).resolve(),
        metavar="DIR",
        help="another build or unpacked archive, whose server takes turns with ours on every load "
        "but cpu, cupy and keys",
    )
    parser.add_argument(
        "--only_baseline",
        action="store_true",
        help=f"compare only with --baseline, and only on the loads {' '.join(closed_loop.LOADS)}",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every run's figures")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="draw the load 'curve'")
    parser.add_argument(
        "--from_json", type=Path, metavar="FILE", help="print and plot saved figures; run nothing"
    )
    parser.add_argument(
        "--array_library",
        choices=["cupy", "numpy"],
        default="cupy",
        help="what the server of the load 'cupy' computes with (default: cupy)",
    )
    parser.add_argument(
        "--python_processes",
        type=int,
        nargs="+",
        default=[1, 2, 4, 8, 16],
        metavar="N",
        help="how many of that server to try (default: 1 2 4 8 16)",
    )
    for flag, kind, default, what in [
        ("--keys", int, Keys.keys, "distinct keys in"),
        ("--keys_lengths", int, Keys.lengths, "FFT lengths in"),
        ("--keys_seconds", float, Keys.seconds, "time limit of"),
    ]:
        text = f"{what} the load 'keys' (default: {default})"
        parser.add_argument(flag, type=kind, default=default, metavar="N", help=text)
    arguments = parser.parse_args()
    if not (1 <= arguments.keys_lengths <= arguments.keys and arguments.keys_seconds > 0):
        parser.error("--keys_lengths must be from 1 to --keys, and --keys_seconds positive")
    if min(arguments.runs, *arguments.python_processes) < 1 or not 0 < arguments.seconds < math.inf:
        parser.error("--runs, --seconds and --python_processes must be positive")
    if arguments.only_baseline:
        arguments.loads = arguments.loads or list(closed_loop.LOADS)
        if not arguments.baseline or set(arguments.loads) - set(closed_loop.LOADS):
            parser.error(
                f"--only_baseline needs --baseline, and loads of {list(closed_loop.LOADS)}"
            )
    if arguments.loads is None:
        arguments.loads = [name for name in LOADS if name != "keys"]
        if not arguments.from_json and not importlib.util.find_spec(arguments.array_library):
            print("cupy: left out, since CuPy is not installed", file=sys.stderr)
            arguments.loads.remove("cupy")
    if arguments.plot and "curve" not in arguments.loads:
        parser.error("--plot needs 'curve' among --loads")
    return arguments


def measure(arguments: argparse.Namespace, results: dict[str, Any]) -> None:
    """Fills `results`, and saves them after each load. One that fails leaves the others to run."""
    with (
        contextlib.nullcontext() if arguments.only_baseline else servers.echo() as echo,
        servers.each_build(arguments.device, arguments.baseline) as builds,
        tempfile.TemporaryDirectory() as folder,
    ):
        runs, seconds = arguments.runs, arguments.seconds
        bench = Bench(
            arguments.device,
            runs,
            seconds,
            arguments.array_library,
            arguments.python_processes,
            arguments.baseline,
            {"echo": echo} | builds if echo else builds,
            Path(folder),
            Keys(arguments.keys, arguments.keys_lengths, arguments.keys_seconds),
        )
        results.update(device=builds["spectrad"].devices(), host=report.describe_cpu())
        results.update(runs=runs, seconds=seconds)
        for name in arguments.loads:
            start = time.monotonic()
            try:
                found = LOADS[name][1](bench)
                results["loads"][name] = dataclasses.asdict(found)
                results["failures"] += [f"{name}: {failure}" for failure in found.failures]
                print(f"{name}: took {time.monotonic() - start:.1f} s", file=sys.stderr)
            except programs.BenchmarkError as error:
                results["failures"].append(f"{name}: {error}")
            except Exception:
                results["failures"].append(f"{name}: {traceback.format_exc()}")
            if arguments.json:
                arguments.json.write_text(json.dumps(results))


def print_tables(results: dict[str, Any]) -> None:
    print(f"device: {results['device']}")
    print(f"host:   {results['host']}; client and servers on loopback\n")
    for table in findings.tables([*map(findings.Findings.from_json, results["loads"].values())]):
        print(table, end="\n\n")
    print("A load is a request, then connections x calls in flight on each. GB/s count one way.")
    print("A ratio is spectrad's figure over the peer's, so for times and sizes less is better.")
    print(report.describe_runs(results["runs"], results["seconds"]))


def read_results(path: Path) -> dict[str, Any]:
    try:
        saved = json.loads(path.read_text())
        return {key: saved[key] for key in ("device", "host", "runs", "seconds", "loads")}
    except (ValueError, KeyError, TypeError) as error:
        raise programs.BenchmarkError(f"{path} was not written by --json") from error


def draw_curve(results: dict[str, Any], path: Path) -> None:
    if "curve" not in results["loads"]:
        raise programs.BenchmarkError("--plot needs the figures of the load 'curve'")
    points = findings.Findings.from_json(results["loads"]["curve"]).series
    plot.draw(points, f"complex64[1024] on {results['device']}", path)


def main() -> None:
    """The exit status is 1 if a load failed."""
    arguments = parse_arguments()
    results: dict[str, Any] = {"loads": {}, "failures": []}
    try:
        if arguments.from_json:
            results |= read_results(arguments.from_json)
        else:
            measure(arguments, results)
        if arguments.plot:
            draw_curve(results, arguments.plot)
    except (programs.BenchmarkError, OSError) as error:
        results["failures"].append(str(error))
    if results["loads"]:
        print_tables(results)
    if results["failures"]:
        sys.exit("\n".join(f"bench serve: {failure}" for failure in results["failures"]))


if __name__ == "__main__":
    main()
