"""Times Welch's estimate (Hann, 4096, half overlap) and the top 16 peaks of 2^20 complex int16
samples, each way beside a peer. Checks the answers."""

import argparse
import math
import sys

from harness import pipeline_job, pipeline_served, programs, report

PARTS = {
    "device": "signals that are already on the GPU, beside torch",
    "load": "many calls at once, beside a server that only receives them",
    "serial": "one call at a time on the GPU, beside SciPy",
    "cpu": "one call at a time on the CPU, beside SciPy",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench pipeline", description=__doc__)
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=PARTS,
        default=list(PARTS),
        help="; ".join(f"{name}: {what}" for name, what in PARTS.items()) + " (default: all)",
    )
    parser.add_argument("--runs", type=int, default=5, help="runs of each side (default: 5)")
    parser.add_argument(
        "--seconds",
        type=float,
        default=0.6,
        help="length of a run under load; one of single calls takes a third (default: 0.6)",
    )
    parser.add_argument("--connections", type=int, default=8, help="under load (default: 8)")
    parser.add_argument("--in_flight", type=int, default=2, help="on each connection (default: 2)")
    parser.add_argument(
        "--load_device", default="auto", help="spectrad's --device under load (default: auto)"
    )
    arguments = parser.parse_args()
    counts = arguments.runs, arguments.connections, arguments.in_flight
    if min(counts) < 1 or not 0 < arguments.seconds < math.inf:
        parser.error("--runs, --seconds, --connections and --in_flight must be positive")
    return arguments


def compare_on_device(runs: int) -> pipeline_job.Comparison:
    try:
        from harness import pipeline_on_gpu
    except ModuleNotFoundError as error:
        raise programs.BenchmarkError(f"needs a GPU and PyTorch ({error})") from error
    if not pipeline_on_gpu.has_gpu():
        raise programs.BenchmarkError("needs a GPU, but PyTorch finds none")
    return pipeline_on_gpu.compare(runs)


def compare(part: str, arguments: argparse.Namespace) -> pipeline_job.Comparison:
    runs, seconds = arguments.runs, arguments.seconds
    if part == "device":
        return compare_on_device(runs)
    if part == "load":
        return pipeline_served.compare_under_load(
            arguments.load_device, arguments.connections, arguments.in_flight, runs, seconds
        )
    if part == "cpu":
        return pipeline_served.compare_one_at_a_time("cpu", runs, seconds / 3)
    try:
        return pipeline_served.compare_one_at_a_time("cuda", runs, seconds / 3)
    except programs.StartError as error:
        raise programs.BenchmarkError(
            "needs a GPU, but spectrad --device=cuda did not start"
        ) from error


def print_table(comparisons: dict[str, pipeline_job.Comparison], runs: int) -> None:
    print(f"host: {report.describe_cpu()}; client and servers on loopback\n")
    print(report.table([{"part": part} | each.cells() for part, each in comparisons.items()]))
    print(f"\nMedians of {runs} runs, ± half their range.")
    for part, each in comparisons.items():
        print(f"{part}: on {each.device}; the peer is {each.peer}.")


def main() -> None:
    """A part that fails leaves the others to run, and makes the exit status 1."""
    arguments = parse_arguments()
    comparisons, failures = {}, []
    for part in arguments.parts:
        try:
            comparisons[part] = compare(part, arguments)
        except programs.BenchmarkError as error:
            failures.append(f"bench pipeline: {part}: {error}")
    if comparisons:
        print_table(comparisons, arguments.runs)
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
