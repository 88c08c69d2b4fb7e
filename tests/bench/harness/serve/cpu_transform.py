"""The CPU back end's transforms, in this process, beside scipy.fft on as many threads."""

import os
import statistics
import time
from collections.abc import Callable

import numpy as np
import scipy.fft  # type: ignore[import-untyped]

from harness import resident
from harness.serve.bench import Bench
from harness.serve.calls import Call, check_transform
from harness.serve.findings import Comparison, Findings

# For powers of two, smooth lengths and primes: a short row, a long one, and the row of a batch. The
# short ones are long enough that SciPy's time is not that of Python's calls.
_LENGTHS = (16384, 2**19, 1024), (15000, 486_000, 1000), (16381, 131_071, 1021)
CASES = [
    *(
        Call(dtype, shape, kind)
        for short, long, batched in _LENGTHS
        for shape in [(short,), (long,), (512, batched)]
        for dtype, kind in [("complex64", "fft"), ("float64", "rfft")]
    ),
    *(Call("complex128", shape, axes=3) for shape in [(36,) * 3, (120,) * 3, (192, 54, 54)]),
    Call("complex64", (64, 64, 64), axes=3),
    Call("complex64", (32, 24, 24, 24), axes=3),
    Call("float32", (96, 96, 96), "rfft", axes=3),
]


def _repeat(timed: Callable[[], tuple[float, ...]], seconds: float) -> list[float]:
    """The median of each of the times that a call returns, in microseconds."""
    end, samples = time.perf_counter() + seconds, [timed()]
    while time.perf_counter() < end:
        samples.append(timed())
    return [1e6 * statistics.median(times) for times in zip(*samples, strict=True)]


def _measure(case: Call, threads: int, runs: int, seconds: float) -> list[list[float]]:
    """For each run: SciPy's time, ours, and ours with the copies in and out."""
    x, axes = case.input(), tuple(range(-case.axes, 0))
    theirs = getattr(scipy.fft, case.kind if case.axes == 1 else f"{case.kind}n")
    options = {"workers": threads} | ({"axes": axes} if case.axes > 1 else {})
    expected = theirs(x, **options)
    output = np.zeros_like(expected, order="C")
    ours = resident.Fft(case.dtype, case.shape, case.kind, case.axes)

    def time_ours() -> tuple[float, float]:
        return ours.time_on_cpu(threads, x.ctypes.data, output.ctypes.data)

    def time_theirs() -> tuple[float]:
        start = time.perf_counter()
        theirs(x, **options)
        return (time.perf_counter() - start,)

    time_ours()
    check_transform(output, expected, case)
    return [_repeat(time_theirs, seconds) + _repeat(time_ours, seconds) for _ in range(runs)]


def compare_with_scipy(bench: Bench) -> Findings:
    threads = len(os.sched_getaffinity(0))
    # By case, run, and side.
    micros = np.array([_measure(case, threads, bench.runs, bench.seconds / 20) for case in CASES])
    medians = np.median(micros, axis=1)
    scipy_mean, alone, with_copies = np.exp(np.log(micros).mean(axis=0)).T.tolist()
    worst = int(np.argmax(medians[:, 1] / medians[:, 0]))
    worst_scipy, worst_alone, _ = micros[worst].T.tolist()
    peer, unit = f"scipy.fft, {threads} workers", "us"
    return Findings(
        [
            Comparison("CPU transform, geometric mean", unit, peer, scipy_mean, alone, at_most=1),
            Comparison("the same with copies in and out", unit, peer, scipy_mean, with_copies),
            Comparison(f"worst: {CASES[worst]}", unit, peer, worst_scipy, worst_alone),
        ],
        details=[
            {
                "on the CPU": str(case),
                "SciPy, us": f"{theirs:,.0f}",
                "spectrad, us": f"{ours:,.0f}",
                "ratio": f"{ours / theirs:.2f}",
                "with copies, us": f"{copied:,.0f}",
            }
            for case, (theirs, ours, copied) in zip(CASES, medians, strict=True)
        ],
    )
