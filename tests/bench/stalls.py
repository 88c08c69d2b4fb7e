"""Measures how long one caller's work can hold up another's, and how soon abandoned work stops."""

import argparse
import sys

from harness import metrics, programs, report, servers
from harness.stalls import abandoned, first_calls, new_shapes, turns

PARTS = ["abandoned", "turns", "first_calls", "new_shapes"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench stalls", description=__doc__)
    parser.add_argument("--device", default="auto", help="the server's (default: auto)")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    parser.add_argument(
        "--log2_size", type=int, default=26, help="of the rows that are abandoned (default: 26)"
    )
    parser.add_argument("--runs", type=int, default=5, help="of each case (default: 5)")
    parser.add_argument("--lengths", type=int, default=300, help="for first calls (default: 300)")
    parser.add_argument(
        "--longest", type=int, default=2**25, help="of those lengths (default: 2^25)"
    )
    parser.add_argument(
        "--seconds", type=float, default=5, help="for each kind of new shape (default: 5)"
    )
    arguments = parser.parse_args()
    if min(arguments.runs, arguments.lengths, arguments.longest - 99, arguments.log2_size - 17) < 1:
        parser.error("--runs and --lengths start at 1, --longest at 100, and --log2_size at 18")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    with servers.spectrad(arguments.device, metrics.FLAG, f"--max_request_cost={2**62}") as server:
        print(f"{server.devices()}; {report.describe_cpu()}")
        if "abandoned" in arguments.parts:
            print(
                f"\n{report.table(abandoned.rows(server, 2**arguments.log2_size, arguments.runs))}"
            )
        if "turns" in arguments.parts:
            print(f"\n{report.table(turns.rows(server, arguments.runs))}")
        if "first_calls" in arguments.parts:
            print(
                f"\n{report.table(first_calls.rows(server, arguments.lengths, arguments.longest))}"
            )
        if "new_shapes" in arguments.parts:
            print(f"\n{report.table(new_shapes.rows(server, arguments.seconds))}")


if __name__ == "__main__":
    try:
        main()
    except programs.BenchmarkError as error:
        sys.exit(f"bench stalls: {error}")
