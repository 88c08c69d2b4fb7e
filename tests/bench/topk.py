"""Times the top-k kernels alone. Checks the results."""

import argparse
import sys

from harness import flags, programs, topk_cases, topk_on_cpu

PARTS = {
    "cpu": "the CPU's kernel alone on one thread, beside NumPy",
    "table": "on the device only, beside torch.topk",
    "sweep": "the same on random shapes",
    "patterns": "the same on sorted and repeated values",
}
GPU_PARTS = {"table", "sweep", "patterns"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench topk", description=__doc__)
    flags.add_parts(parser, PARTS)
    parser.add_argument("--runs", type=int, default=3, help="on the CPU (default: 3)")
    parser.add_argument("--launches", type=int, default=21, help="on the device (default: 21)")
    parser.add_argument("--cases", type=int, default=300, help="in the sweep (default: 300)")
    parser.add_argument("--seed", type=int, default=1, help="of the sweep (default: 1)")
    arguments = parser.parse_args()
    if min(arguments.runs, arguments.launches, arguments.cases) < 1:
        parser.error("--runs, --launches and --cases must be positive")
    return arguments


def run_on_gpu(arguments: argparse.Namespace) -> None:
    try:
        from harness import topk_on_gpu
    except ModuleNotFoundError as error:
        raise programs.BenchmarkError(
            f"the GPU's parts need a GPU and PyTorch ({error}); --parts cpu needs neither"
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
    if "cpu" in arguments.parts:
        topk_on_cpu.print_table(topk_cases.HEADLINE, arguments.runs)
    if GPU_PARTS & set(arguments.parts):
        run_on_gpu(arguments)


if __name__ == "__main__":
    try:
        main()
    except programs.BenchmarkError as error:
        sys.exit(f"bench topk: {error}")
