"""Times Welch's estimate (Hann, 4096, half overlap) and the top 16 peaks of 2^20 complex int16
samples, beside peers. Checks the answers."""

import argparse
import sys

from harness import callers, flags, pipeline_served, programs

PARTS = {
    "caller": "one call at a time through the Python client, beside SciPy and torch",
    "load": "many calls at once from the load generator, beside a server that only receives them",
    "device": "on the device only: signals that are already on the GPU, beside torch",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench pipeline", description=__doc__)
    flags.add_parts(parser, PARTS)
    callers.add_flags(parser)
    parser.add_argument("--connections", type=int, default=8, help="under load (default: 8)")
    parser.add_argument("--in_flight", type=int, default=2, help="on each connection (default: 2)")
    arguments = parser.parse_args()
    if min(arguments.connections, arguments.in_flight) < 1:
        parser.error("--connections and --in_flight must be positive")
    return arguments


def print_on_device(runs: int) -> None:
    try:
        from harness import pipeline_on_gpu
    except ModuleNotFoundError as error:
        raise programs.BenchmarkError(f"needs a GPU and PyTorch ({error})") from error
    if not pipeline_on_gpu.has_gpu():
        raise programs.BenchmarkError("needs a GPU, but PyTorch finds none")
    pipeline_on_gpu.print_table(runs)


def run(part: str, arguments: argparse.Namespace) -> None:
    device, runs, seconds = arguments.device, arguments.runs, arguments.seconds
    if part == "caller":
        pipeline_served.print_single_calls(device, runs, seconds)
    elif part == "load":
        pipeline_served.print_under_load(
            device, arguments.connections, arguments.in_flight, runs, seconds
        )
    else:
        print_on_device(runs)


def main() -> None:
    """A part that fails leaves the others to run, and makes the exit status 1."""
    arguments = parse_arguments()
    failures = []
    for part in arguments.parts:
        try:
            run(part, arguments)
        except programs.BenchmarkError as error:
            failures.append(f"bench pipeline: {part}: {error}")
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
