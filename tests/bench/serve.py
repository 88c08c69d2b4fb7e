"""Measures spectrad beside a gRPC server that only echoes, with one load generator for both."""

import argparse
import dataclasses
import math
import statistics
import sys

from harness import programs, report
from harness.load import ECHO_SERVER, LOAD_GENERATOR, Run, generate_load


@dataclasses.dataclass(frozen=True)
class Load:
    """FFTs of complex64[rows, length], with `in_flight` calls on each connection."""

    rows: int
    length: int
    connections: int
    in_flight: int

    def __str__(self) -> str:
        shape = [self.rows, self.length] if self.rows > 1 else [self.length]
        return f"complex64{shape}, {self.connections} x {self.in_flight}"


LOADS = {
    "small": Load(rows=1, length=1024, connections=8, in_flight=32),
    "serial": Load(rows=1, length=1024, connections=1, in_flight=1),
    "large": Load(rows=128, length=1024, connections=8, in_flight=4),
}


def measure(address: str, load: Load, seconds: float, *, echo: bool) -> Run:
    return generate_load(address, seconds, echo=echo, **dataclasses.asdict(load))


def latencies(runs: list[Run]) -> str:
    p50 = statistics.median(run.p50_micros for run in runs)
    p99 = statistics.median(run.p99_micros for run in runs)
    return f"{p50 / 1000:.2f} / {p99 / 1000:.2f}"


def compare(load: Load, echo: str, spectrad: str, runs: int, seconds: float) -> dict[str, str]:
    """One row of the table. The servers take turns, so that a drift of the machine hits both."""
    echoed, served, ratios = [], [], []
    for _ in range(runs):
        echoed.append(measure(echo, load, seconds, echo=True))
        served.append(measure(spectrad, load, seconds, echo=False))
        ratios.append(served[-1].calls_per_second / echoed[-1].calls_per_second)
    return {
        "load": str(load),
        "echo calls/s": report.median_with_spread([run.calls_per_second for run in echoed]),
        "spectrad calls/s": report.median_with_spread([run.calls_per_second for run in served]),
        "ratio": report.median_with_spread(ratios, ".2f"),
        "echo p50 / p99": latencies(echoed),
        "spectrad p50 / p99": latencies(served),
        "mean batch": f"{statistics.median(run.mean_batch for run in served):.1f}",
    }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench serve", description=__doc__)
    parser.add_argument("--device", default="auto", help="spectrad's --device (default: auto)")
    parser.add_argument("--seconds", type=float, default=1, help="length of a run (default: 1)")
    parser.add_argument("--runs", type=int, default=5, help="runs on each server (default: 5)")
    parser.add_argument(
        "--loads",
        nargs="+",
        choices=LOADS,
        default=list(LOADS),
        help="; ".join(f"{name}: {load}" for name, load in LOADS.items()) + " (default: all)",
    )
    arguments = parser.parse_args()
    if arguments.runs < 1 or not 0 < arguments.seconds < math.inf:
        parser.error("--runs and --seconds must be positive")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    spectrad_flags = ["--listen=127.0.0.1:0", f"--device={arguments.device}"]
    with (
        programs.serving(ECHO_SERVER) as echo,
        programs.serving("bin/spectrad", *spectrad_flags) as spectrad,
    ):
        devices = programs.output_of(LOAD_GENERATOR, f"--server={spectrad}", "--describe")
        print(f"device: {', '.join(devices.splitlines())}")
        print(f"host:   {report.describe_cpu()}; client and servers on loopback\n", flush=True)
        rows = [
            compare(LOADS[name], echo, spectrad, arguments.runs, arguments.seconds)
            for name in arguments.loads
        ]
    print(report.table(rows))
    print("\nA load is a request, then connections x calls in flight on each. Latencies are in ms.")
    print(f"Medians of {arguments.runs} runs of {arguments.seconds:g} s, ± half their range.")


if __name__ == "__main__":
    try:
        main()
    except programs.BenchmarkError as error:
        sys.exit(f"bench serve: {error}")
