"""Loads spectrad with ghz and the scenarios in deploy/ghz, and prints rates and latencies."""

import argparse
import math
import statistics
import sys
import tempfile
from pathlib import Path

from harness import ghz_process, ghz_scenarios, programs, report, servers
from harness.ghz_scenarios import READY, Scenario


def summarize(scenario: Scenario, runs: list[ghz_process.Run]) -> dict[str, str]:
    connections = scenario.config["connections"]
    rates = [run.calls_per_second * scenario.requests_per_call for run in runs]
    row = {
        "scenario": scenario.name,
        "in flight": f"{connections} x {scenario.config['concurrency'] // connections}",
        "requests/call": str(scenario.requests_per_call),
        "requests/s": report.median_with_spread(rates),
    }
    for percentile in 50, 90, 99:
        latency = statistics.median(run.latency_millis[percentile] for run in runs)
        row[f"p{percentile}"] = f"{latency:.2f}"
    row["ghz cores"] = f"{statistics.median(run.ghz_cores for run in runs):.1f}"
    if server_cores := [run.server_cores for run in runs if run.server_cores is not None]:
        row["server cores"] = f"{statistics.median(server_cores):.1f}"
    return row


def measure(
    name: str, ghz: str, server: servers.Server, arguments: argparse.Namespace
) -> dict[str, str]:
    scenario = Scenario.read(READY[name])
    pid = None if arguments.server else server.pid
    try:
        ghz_scenarios.check(scenario, server)
        with tempfile.TemporaryDirectory() as folder:
            config = READY[name] if arguments.templates else scenario.write(Path(folder))
            runs = [
                ghz_process.run(ghz, config, server.address, arguments.seconds, pid)
                for _ in range(arguments.runs)
            ]
    except programs.BenchmarkError as error:
        raise programs.BenchmarkError(f"{name}: {error}") from error
    return summarize(scenario, runs)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench ghz", description=__doc__)
    target = parser.add_mutually_exclusive_group()
    target.add_argument(
        "--server", metavar="HOST:PORT", help="a running server (default: start one)"
    )
    target.add_argument("--device", default="auto", help="spectrad's --device (default: auto)")
    target.add_argument(
        "--export",
        type=Path,
        metavar="DIR",
        help="only write the scenarios, with fixed payloads, to DIR/NAME.json",
    )
    parser.add_argument(
        "--ghz", metavar="PATH", help="the ghz to run (default: ./dev's, else the one on PATH)"
    )
    parser.add_argument("--seconds", type=float, default=3, help="length of a run (default: 3)")
    parser.add_argument("--runs", type=int, default=3, help="runs of each scenario (default: 3)")
    parser.add_argument(
        "--scenarios",
        nargs="+",
        choices=READY,
        default=list(READY),
        help="which to run (default: all)",
    )
    parser.add_argument(
        "--templates",
        action="store_true",
        help="run the files as they are, so that ghz makes a payload for every call "
        "(default: fill the payloads in once)",
    )
    arguments = parser.parse_args()
    if arguments.runs < 1 or not 0.001 <= arguments.seconds < math.inf:
        parser.error("--runs must be at least 1, and --seconds at least 0.001")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    if arguments.export:
        arguments.export.mkdir(parents=True, exist_ok=True)
        for name in arguments.scenarios:
            print(Scenario.read(READY[name]).write(arguments.export))
        return

    ghz = ghz_process.find(arguments.ghz)
    with (
        servers.connected(arguments.server, pid=0)
        if arguments.server
        else servers.spectrad(arguments.device)
    ) as server:
        place = f"server at {server.address}" if arguments.server else "ghz and server on loopback"
        payloads = "made for every call" if arguments.templates else "fixed"
        print(f"device: {server.devices()}")
        print(f"host:   {report.describe_cpu()}; {place}")
        print(f"ghz:    {ghz_process.version(ghz)}; payloads {payloads}\n", flush=True)
        rows = [measure(name, ghz, server, arguments) for name in arguments.scenarios]
    print(report.table(rows))
    print("\nIn flight is connections x calls. Latencies are in ms, of a call or a whole stream.")
    print(f"Medians of {arguments.runs} runs of {arguments.seconds:g} s, ± half their range.")


if __name__ == "__main__":
    try:
        main()
    except (programs.BenchmarkError, OSError) as error:
        sys.exit(f"bench ghz: {error}")
