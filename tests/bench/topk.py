"""Times top-k beside torch.topk on the GPU, and beside NumPy on one core. Checks every result."""

import argparse
import sys

from harness import programs, topk_cases, topk_on_cpu

GPU_PARTS = ["table", "sweep", "patterns"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench topk", description=__doc__)
    parts = [*GPU_PARTS, "cpu"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts, help="default: all")
    parser.add_argument("--runs", type=int, default=21, help="on the GPU (default: 21)")
    parser.add_argument("--cpu_runs", type=int, default=3, help="on the CPU (default: 3)")
    parser.add_argument("--cases", type=int, default=300, help="in the sweep (default: 300)")
    parser.add_argument("--seed", type=int, default=1, help="of the sweep (default: 1)")
    arguments = parser.parse_args()
    if min(arguments.runs, arguments.cpu_runs, arguments.cases) < 1:
        parser.error("--runs, --cpu_runs and --cases must be positive")
    return arguments


def run_on_gpu(arguments: argparse.Namespace) -> None:
    try:
        from harness import topk_on_gpu
    except ModuleNotFoundError as error:
        raise programs.BenchmarkError(
            f"the GPU's parts need a GPU and PyTorch ({error}); --parts cpu needs neither"
        ) from error
    topk_on_gpu.print_device()
    if "table" in arguments.parts:
        topk_on_gpu.print_table(topk_cases.HEADLINE, arguments.runs)
    if "sweep" in arguments.parts:
        topk_on_gpu.print_sweep(topk_cases.sweep(arguments.seed, arguments.cases), arguments.runs)
    if "patterns" in arguments.parts:
        topk_on_gpu.print_patterns(topk_cases.HEADLINE, arguments.runs)


def main() -> None:
    arguments = parse_arguments()
    if "cpu" in arguments.parts:
        topk_on_cpu.print_table(topk_cases.HEADLINE, arguments.cpu_runs)
    if set(GPU_PARTS) & set(arguments.parts):
        run_on_gpu(arguments)


if __name__ == "__main__":
    try:
        main()
    except programs.BenchmarkError as error:
        sys.exit(f"bench topk: {error}")
