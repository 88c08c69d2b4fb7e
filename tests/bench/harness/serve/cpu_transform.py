"""The CPU back end's transforms, in this process, beside scipy.fft on as many threads.

Both are timed from an array to a new array, so our time includes the copies in and out of a lane.
"""

import functools
import os
from collections.abc import Callable

import numpy as np
import scipy.fft  # type: ignore[import-untyped]

from harness import resident, timing
from harness.serve.bench import Bench
from harness.serve.calls import Array, Call, check_transform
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


def _measure(case: Call, threads: int, runs: int, seconds: float) -> list[list[float]]:
    """SciPy's times and ours, in microseconds, for each run."""
    x = case.input()
    transform = getattr(scipy.fft, case.kind if case.axes == 1 else f"{case.kind}n")
    axes = {"axes": tuple(range(-case.axes, 0))} if case.axes > 1 else {}
    theirs = functools.partial(transform, x, workers=threads, **axes)
    expected = theirs()
    program = resident.Fft(case.dtype, case.shape, case.kind, case.axes)

    def ours() -> Array:
        output = np.empty(expected.shape, expected.dtype)
        program.run_on_cpu(threads, x.ctypes.data, output.ctypes.data)
        return output

    check_transform(ours(), expected, case)
    sides: dict[str, Callable[[], object]] = {"scipy": theirs, "spectrad": ours}
    times = timing.in_turns(sides, runs, lambda call: 1000 * timing.millis(call, seconds))
    return list(times.values())


def compare_with_scipy(bench: Bench) -> Findings:
    """The cases share a run's time. The worst of them then gets whole runs of its own."""
    threads, share = len(os.sched_getaffinity(0)), bench.seconds / len(CASES)
    # By case, side and run.
    micros = np.array([_measure(case, threads, bench.runs, share) for case in CASES])
    medians = np.median(micros, axis=2)
    worst = CASES[int(np.argmax(medians[:, 1] / medians[:, 0]))]
    rows = {
        "CPU transform, geometric mean": np.exp(np.log(micros).mean(axis=0)).tolist(),
        f"worst: {worst}": _measure(worst, threads, bench.runs, bench.seconds),
    }
    peer = f"scipy.fft, {threads} workers"
    return Findings(
        [Comparison(name, "us", peer, theirs, ours) for name, (theirs, ours) in rows.items()],
        details=[
            {
                "on the CPU": str(case),
                "SciPy, us": f"{theirs:,.0f}",
                "spectrad, us": f"{ours:,.0f}",
                "ratio": f"{ours / theirs:.2f}",
            }
            for case, (theirs, ours) in zip(CASES, medians, strict=True)
        ],
    )
