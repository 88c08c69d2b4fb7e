"""Top-k on device-resident data, beside torch.topk and a kernel that only reads the input."""

import dataclasses
import math
import statistics
from collections.abc import Sequence

import torch

from harness import programs, report, resident
from harness.gpu_timing import describe_gpu, micros
from harness.topk_cases import Case

PATTERNS = ["all equal", "two-valued", "ascending", "descending", "shared high bits"]


def make_input(case: Case, pattern: str = "noise") -> torch.Tensor:
    if case.dtype == "int64":
        return torch.randint(-(2**62), 2**62, case.shape, device="cuda")
    noise = torch.randn(case.shape, dtype=getattr(torch, case.dtype), device="cuda")
    if pattern == "all equal":
        return torch.full_like(noise, 1.5)
    if pattern == "two-valued":
        return (noise > 0).to(noise.dtype)
    if pattern == "shared high bits":
        return (noise.view(torch.int32) & 0xFFF | 0x3F800000).view(torch.float32)
    return noise if pattern == "noise" else noise.sort(1, descending=pattern == "descending")[0]


@dataclasses.dataclass(frozen=True)
class Timing:
    ours: float
    theirs: float
    read: float
    # As a share of the input and the outputs together.
    scratch: float

    @property
    def speedup(self) -> float:
        return self.theirs / self.ours


def measure(case: Case, runs: int, pattern: str = "noise") -> Timing:
    x = make_input(case, pattern)
    step = resident.TopK(case.dtype, case.shape, 1, case.k)
    size, scratch, values_at, indices_at = step.put_on_gpu(outputs=2)
    block = torch.full((size,), -1, dtype=torch.int8, device="cuda")
    stream = torch.cuda.current_stream().cuda_stream
    ours = micros(lambda: step.enqueue(x.data_ptr(), block.data_ptr(), stream), runs)

    expected, order = (part[:, : case.k] for part in x.sort(dim=1, descending=True, stable=True))
    for at, wanted in (values_at, expected), (indices_at, order):
        if not torch.equal(block[at : at + wanted.nbytes].view(wanted.dtype), wanted.flatten()):
            raise programs.BenchmarkError(f"{case}, {pattern}: the result is not a stable sort's")
    return Timing(
        ours,
        micros(lambda: torch.topk(x, case.k, 1), runs),
        micros(lambda: resident.read_once(x.data_ptr(), max(16, x.nbytes), stream), runs),
        (size - scratch) / (x.nbytes + expected.nbytes + order.nbytes),
    )


def _print_timings(timings: dict[Case, Timing], shown: Sequence[Case]) -> None:
    rows = [
        {
            "rows x n": str(case),
            "spectrad, µs": f"{timing.ours:,.1f}",
            "torch, µs": f"{timing.theirs:,.1f}",
            "one read, µs": f"{timing.read:,.1f}",
            "torch / spectrad": f"{timing.speedup:.1f}",
            "spectrad / read": f"{timing.ours / timing.read:.1f}",
        }
        for case, timing in zip(shown, map(timings.__getitem__, shown), strict=True)
    ]
    speedups = [timing.speedup for timing in timings.values()]
    print(
        f"{report.table(rows)}\n\nOver {len(timings)} cases: "
        f"{statistics.geometric_mean(speedups):.1f}x torch in the geometric mean, "
        f"{min(speedups):.2f}x at the least; scratch at most "
        f"{max(timing.scratch for timing in timings.values()):.2f}x the input and output.\n"
    )


def print_device() -> None:
    print(f"On the device only, with no upload, download or gRPC; {describe_gpu()}\n")


def print_table(cases: Sequence[Case], runs: int) -> None:
    _print_timings({case: measure(case, runs) for case in cases}, cases)


def print_sweep(cases: Sequence[Case], runs: int) -> None:
    timings = {case: measure(case, runs) for case in cases}
    print("The cases of the sweep that gain least:\n")
    _print_timings(timings, sorted(timings, key=lambda case: timings[case].speedup)[:8])


def print_patterns(cases: Sequence[Case], runs: int) -> None:
    rows, slowest, least = [], 0.0, math.inf
    for case in cases:
        noise = measure(case, runs).ours
        rows.append({"rows x n": str(case)})
        for pattern in PATTERNS:
            timing = measure(case, runs, pattern)
            rows[-1][pattern] = f"{timing.ours / noise:.2f} ({timing.speedup:.1f})"
            slowest, least = max(slowest, timing.ours / noise), min(least, timing.speedup)
    print("Time as a multiple of that on noise (and torch / spectrad on the same input):\n")
    print(f"{report.table(rows)}\n\nAt most {slowest:.2f}x noise; at least {least:.1f}x torch.\n")
