"""Times transforms and fused pipelines on the device only, beside torch and a copy. Checks each
result against torch's."""

import argparse
import sys

from harness import flags, programs

PARTS = {
    "transforms": "bare transforms, beside cuFFT through torch",
    "pipelines": "several steps, beside the same job in eager torch",
    "sweep": "bare transforms of random lengths and ranks",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench kernels", description=__doc__)
    flags.add_parts(parser, PARTS)
    parser.add_argument(
        "--mib",
        nargs="+",
        type=int,
        default=[128, 8],
        help="sizes of the input; the sweep takes the first (default: 128 8)",
    )
    parser.add_argument("--launches", type=int, default=21, help="of each case (default: 21)")
    parser.add_argument("--cases", type=int, default=200, help="in the sweep (default: 200)")
    parser.add_argument("--seed", type=int, default=1, help="of the sweep (default: 1)")
    arguments = parser.parse_args()
    if min(arguments.launches, arguments.cases, *arguments.mib) < 1:
        parser.error("--mib, --launches and --cases must be positive")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    try:
        from harness.kernels import cases, comparison
    except ModuleNotFoundError as error:
        raise programs.BenchmarkError(f"it needs a GPU and PyTorch ({error})") from error
    comparison.print_device()
    for part, listed in ("transforms", cases.TRANSFORMS), ("pipelines", cases.PIPELINES):
        if part in arguments.parts:
            comparison.print_table(listed, arguments.mib, arguments.launches)
    if "sweep" in arguments.parts:
        swept = cases.sweep(arguments.seed, arguments.cases)
        comparison.print_sweep(swept, arguments.mib[0], arguments.launches)


if __name__ == "__main__":
    try:
        main()
    except programs.BenchmarkError as error:
        sys.exit(f"bench kernels: {error}")
