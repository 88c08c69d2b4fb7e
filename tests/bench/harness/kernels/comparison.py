"""Times a case's kernels beside torch's, and prints the tables."""

import dataclasses
import functools
import math
import statistics
from collections.abc import Callable, Sequence

import torch

from harness import programs, report, resident
from harness.gpu_timing import describe_gpu, micros
from harness.kernels.cases import DECIBELS, Case


@dataclasses.dataclass(frozen=True)
class Timing:
    ours: float
    theirs: float
    copy: float

    @property
    def speedup(self) -> float:
        return self.theirs / self.ours


def _noise(dtype: str, shape: Sequence[int]) -> torch.Tensor:
    return torch.randn(shape, dtype=getattr(torch, dtype), device="cuda")


def make_arguments(case: Case, mib: int) -> list[torch.Tensor]:
    """As many rows as fill that size, or one; and the operand, if there is one."""
    row_bytes = math.prod(case.row) * getattr(torch, case.dtype).itemsize
    x = _noise(case.dtype, [max(1, (mib << 20) // row_bytes), *case.row])
    return [x, _noise(*case.operand)] if case.operand else [x]


def _check(case: Case, found: torch.Tensor, expected: torch.Tensor) -> None:
    if DECIBELS in case.steps:
        # The decibels of a bin that is all but empty have few right digits.
        found, expected = 10 ** (found / 10), 10 ** (expected / 10)
    error = float((found - expected).norm() / expected.norm())
    if not error < (1e-13 if case.dtype in ("float64", "complex128") else 1e-5):
        raise programs.BenchmarkError(f"{case.name}: the result is {error:.1e} from torch's")


def _prepare(
    case: Case, arguments: Sequence[torch.Tensor]
) -> tuple[Callable[[], None], torch.Tensor]:
    """What runs the case once, and the bytes that then start with its result."""
    x, *operands = arguments
    program = resident.Program(case.dtype, x.shape, *case.steps)
    size, _, at = program.put_on_gpu(1, *(operand.data_ptr() for operand in operands))
    block = torch.full((size,), -1, dtype=torch.int8, device="cuda")
    stream = torch.cuda.current_stream().cuda_stream
    return functools.partial(program.enqueue, x.data_ptr(), block.data_ptr(), stream), block[at:]


def ask_for_kernels(cases: Sequence[Case], mib: int) -> None:
    """Runs each case once, so that their specialized kernels are compiled side by side."""
    for case in cases:
        arguments = make_arguments(case, mib)
        run, _result = _prepare(case, arguments)
        run()


def time_ours(case: Case, arguments: Sequence[torch.Tensor], launches: int) -> float:
    run, result = _prepare(case, arguments)
    resident.warm_up(run)
    ours = micros(run, launches)
    for way in case.in_torch:
        expected = way(*arguments)
        found = result[: expected.nbytes].view(expected.dtype).view(expected.shape)
        _check(case, found, expected)
    return ours


def measure(case: Case, mib: int, launches: int) -> Timing:
    arguments = make_arguments(case, mib)
    return Timing(
        time_ours(case, arguments, launches),
        min(micros(functools.partial(way, *arguments), launches) for way in case.in_torch),
        micros(arguments[0].clone, launches),
    )


def _cells(timing: Timing, mib: int) -> dict[str, str]:
    return {
        f"{mib} MiB: spectrad, µs": f"{timing.ours:,.0f}",
        f"{mib}: torch": f"{timing.theirs:,.0f}",
        f"{mib}: copy": f"{timing.copy:,.0f}",
        f"{mib}: torch / spectrad": f"{timing.speedup:.2f}",
    }


def _summary(timings: Sequence[Timing], mib: int) -> str:
    speedups = [timing.speedup for timing in timings]
    return (
        f"{len(timings)} cases of {mib} MiB: {statistics.geometric_mean(speedups):.2f}x torch in "
        f"the geometric mean, {min(speedups):.2f}x at the least."
    )


def print_device() -> None:
    print(f"On the device only, with no upload, download or gRPC; {describe_gpu()}\n")


def print_table(cases: Sequence[Case], sizes: Sequence[int], launches: int) -> None:
    for mib in sizes:
        ask_for_kernels(cases, mib)
    timings = {mib: [measure(case, mib, launches) for case in cases] for mib in sizes}
    rows = [{"Case": case.name} for case in cases]
    for mib, column in timings.items():
        for row, timing in zip(rows, column, strict=True):
            row.update(_cells(timing, mib))
    print(report.table(rows), "", *(_summary(timings[mib], mib) for mib in sizes), "", sep="\n")


def print_sweep(cases: Sequence[Case], mib: int, launches: int) -> None:
    ask_for_kernels(cases, mib)
    timings = [(case, measure(case, mib, launches)) for case in cases]
    timings.sort(key=lambda pair: pair[1].speedup)
    print("The cases of the sweep that gain least:\n")
    print(report.table([{"Case": case.name} | _cells(timing, mib) for case, timing in timings[:8]]))
    print(f"\n{_summary([timing for _, timing in timings], mib)}\n")
