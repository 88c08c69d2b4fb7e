"""Times whole jobs as their caller sees them, from NumPy arrays to NumPy arrays, beside SciPy and
CuPy; and the transports beside their ceilings. Checks the answers. For a quick pass, give
--runs 1 --seconds 0.2."""

import argparse
import os
import sys
import time

# NumPy would spread a product of matrices over all cores.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

from harness import callers, flags, report, servers
from harness.jobs import catalogue, ceilings, functions, processes, recipes, single_calls
from harness.jobs.bench import Bench

PARTS = {
    "calls": (single_calls.run, "each job, one call at a time, beside SciPy and CuPy"),
    "processes": (processes.rates, "small calls from many processes, beside CuPy in as many"),
    "recipes": (functions.each_recipe, "the recipes through `run`, beside NumPy and CuPy"),
    "filters": (functions.each_filter, "resample_poly and sosfilt, beside SciPy and CuPy"),
    "workers": (functions.workers, "log-mel from forked workers, beside CuPy in as many processes"),
    "tracing": (functions.tracing, "what `run` spends on a function of 20 operations"),
    "socket": (ceilings.small_call, "a small call from C++, beside a bare socket and cuFFT"),
    "grpc_python": (ceilings.grpc_from_python, "large arrays over gRPC, beside a bare grpcio call"),
    "grpc_cpp": (ceilings.grpc_from_cpp, "the same from C++, beside the echo on 8 connections"),
    "pinning": (processes.pinning, "small calls while another process makes a large shared array"),
    "idle": (processes.idle, "the CPU time of a server and a client after their last call"),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench jobs", description=__doc__)
    flags.add_parts(parser, {name: what for name, (_, what) in PARTS.items()})
    parser.add_argument(
        "--jobs",
        nargs="+",
        choices=catalogue.JOBS,
        default=list(catalogue.JOBS),
        help="for the part 'calls' (default: all)",
    )
    parser.add_argument(
        "--recipes",
        nargs="+",
        choices=recipes.RECIPES,
        default=list(recipes.RECIPES),
        help="for the part 'recipes' (default: all)",
    )
    parser.add_argument(
        "--shrink",
        type=int,
        choices=[1, 2, 4, 8, 16, 32, 64],
        default=1,
        help="divides the sizes in 'recipes', 'filters' and 'workers' (default: 1)",
    )
    callers.add_flags(parser)
    parser.add_argument("--processes", type=int, default=16, help="that call at once (default: 16)")
    parser.add_argument(
        "--mib", nargs="+", type=int, default=[16, 128], help="sizes over gRPC (default: 16 128)"
    )
    parser.add_argument("--buffer_mib", type=int, default=1024, help="to pin (default: 1024)")
    arguments = parser.parse_args()
    if min(arguments.processes, arguments.buffer_mib, *arguments.mib) < 1:
        parser.error("--processes, --mib and --buffer_mib must be positive")
    return arguments


def main() -> None:
    """What fails leaves the rest to run, and makes the exit status 1."""
    options = vars(parse_arguments())
    parts = options.pop("parts")
    bench = Bench(**options)
    print(f"{report.describe_cpu()}; {report.describe_libraries()}\n", flush=True)
    for part in parts:
        start = time.monotonic()
        with bench.attempt(part), servers.spectrad(bench.device) as server:
            PARTS[part][0](bench, server)
        print(f"{part} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    if bench.summary:
        print(report.table([{"summary": name, "figure": it} for name, it in bench.summary.items()]))
    print(f"\n{report.describe_runs(bench.runs, bench.seconds)}")
    if bench.failures:
        sys.exit("\n".join(f"bench jobs: {failure}" for failure in bench.failures))


if __name__ == "__main__":
    main()
