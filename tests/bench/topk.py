"""Times top-k as a caller sees it, and the kernels alone. Checks the results."""

import argparse
import sys

from harness import callers, programs, topk_cases, topk_on_cpu, topk_served

PARTS = {
    "caller": "through the Python client, beside NumPy and beside torch with its upload",
    "cpu": "the CPU's kernel alone on one thread, beside NumPy",
    "table": "on the device only, beside torch.topk",
    "sweep": "the same on random shapes",
    "patterns": "the same on sorted and repeated values",
}
GPU_PARTS = {"table", "sweep", "patterns"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench topk", description=__doc__)
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=PARTS,
        default=list(PARTS),
        help="; ".join(f"{name}: {what}" for name, what in PARTS.items()) + " (default: all)",
    )
    callers.add_flags(parser)
    parser.add_argument("--launches", type=int, default=21, help="on the device (default: 21)")
    parser.add_argument("--cases", type=int, default=300, help="in the sweep (default: 300)")
    parser.add_argument("--seed", type=int, default=1, help="of the sweep (default: 1)")
    arguments = parser.parse_args()
    if min(arguments.launches, arguments.cases) < 1:
        parser.error("--launches and --cases must be positive")
    return arguments


def run_on_gpu(arguments: argparse.Namespace) -> None:
    try:
        from harness import topk_on_gpu
    except ModuleNotFoundError as error:
        raise programs.BenchmarkError(
            f"the GPU's parts need a GPU and PyTorch ({error}); --parts caller cpu needs neither"
        ) from error
    launches = arguments.launches
    topk_on_gpu.print_device()
    if "table" in arguments.parts:
        topk_on_gpu.print_table(topk_cases.HEADLINE, launches)
    if "sweep" in arguments.parts:
        topk_on_gpu.print_sweep(topk_cases.sweep(arguments.seed, arguments.cases), launches)
    if "patterns" in arguments.parts:
        topk_on_gpu.print_patterns(topk_cases.HEADLINE, launches)


def main() -> None:
    arguments = parse_arguments()
    runs, seconds = arguments.runs, arguments.seconds
    if "caller" in arguments.parts:
        topk_served.print_table(topk_cases.SERVED, arguments.device, runs, seconds)
    if "cpu" in arguments.parts:
        topk_on_cpu.print_table(topk_cases.HEADLINE, runs)
    if GPU_PARTS & set(arguments.parts):
        run_on_gpu(arguments)


if __name__ == "__main__":
    try:
        main()
    except programs.BenchmarkError as error:
        sys.exit(f"bench topk: {error}")
