"""Puts one server through good, bad and unruly clients on both transports, overload, reloads and
faults, all at once, and stops it under load. Checks every answer, and that memory stays flat."""

import argparse
import math
import sys
import traceback

from harness import programs
from harness.checked import pool
from harness.soak import course, verdict


def parse_options() -> course.Options:
    parser = argparse.ArgumentParser(prog="./dev bench soak", description=__doc__)
    parser.add_argument("--device", default="auto", help="spectrad's --device (default: auto)")
    parser.add_argument(
        "--seconds",
        type=float,
        default=300,
        help=f"how long (default: 300); memory is judged from {verdict.SECONDS_TO_JUDGE_MEMORY} on",
    )
    parser.add_argument(
        "--processes",
        type=int,
        default=min(12, max(2, pool.cores() * 5 // 8)),
        help="client processes (default: by the number of cores)",
    )
    parser.add_argument(
        "--memory_budget_bytes",
        type=int,
        default=256 << 20,
        metavar="BYTES",
        help="the server's; bursts of overload grow with it (default: 256 MiB)",
    )
    parser.add_argument(
        "--fault_every",
        type=int,
        default=997,
        metavar="N",
        help="fail one in N batches, plans and responses, and poison memory (default: 997); "
        "0 runs the shipped server",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the clients' inputs and choices")
    options = course.Options(**vars(parser.parse_args()))
    if not 0 < options.seconds < math.inf or options.fault_every < 0 or options.processes < 2:
        parser.error("--seconds must be positive, --fault_every from 0, and --processes from 2")
    if options.memory_budget_bytes < 128 << 20:
        parser.error("--memory_budget_bytes must be at least 128 MiB, for the largest requests")
    return options


def main() -> None:
    """The exit status is 1 if an answer was wrong or lost, or anything else was amiss."""
    options, record = parse_options(), course.Record()
    try:
        course.run(options, record)
    except programs.BenchmarkError as error:
        record.failures.append(str(error))
    except (Exception, KeyboardInterrupt):
        record.failures.append(traceback.format_exc())
    print(*verdict.paragraphs(options, record), sep="\n\n", flush=True)
    if failures := list(verdict.failures(options, record)):
        sys.exit("\n".join(f"bench soak: {failure}" for failure in failures))
    print("passed")


if __name__ == "__main__":
    main()
