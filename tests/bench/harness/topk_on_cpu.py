"""The CPU's top-k kernel alone, on one thread, beside NumPy."""

import statistics
import time
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from harness import programs, report, resident
from harness.topk_cases import Case

# Values and indices.
Selection = tuple[NDArray[np.float32], NDArray[np.intp]]


def _millis(work: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def with_numpy(x: NDArray[np.float32], k: int) -> Selection:
    best = np.argpartition(x, -k)[:, -k:]
    values = np.take_along_axis(x, best, 1)
    order = np.argsort(values)[:, ::-1]
    return np.take_along_axis(values, order, 1), np.take_along_axis(best, order, 1)


def _compare(case: Case, runs: int) -> tuple[float, float]:
    x = np.random.default_rng(1).standard_normal(case.shape, np.float32)
    step = resident.TopK(case.dtype, case.shape, 1, case.k)

    def ours() -> NDArray[np.float32]:
        values = np.empty((len(x), case.k), np.float32)
        indices = np.empty(values.shape, np.int64)
        step.run_on_cpu(x.ctypes.data, values.ctypes.data, indices.ctypes.data)
        return values

    if not np.array_equal(ours(), with_numpy(x, case.k)[0]):
        raise programs.BenchmarkError(f"{case}: the result differs from NumPy's")
    return _millis(ours, runs), _millis(lambda: with_numpy(x, case.k), runs)


def print_table(cases: Sequence[Case], runs: int) -> None:
    print(f"The kernel alone, on one thread; {report.describe_cpu()}; NumPy {np.__version__}\n")
    times = {case: _compare(case, runs) for case in cases}
    rows = [
        {
            "rows x n": str(case),
            "spectrad, ms": f"{ours:,.2f}",
            "NumPy, ms": f"{theirs:,.2f}",
            "NumPy / spectrad": f"{theirs / ours:.1f}",
        }
        for case, (ours, theirs) in times.items()
    ]
    mean = statistics.geometric_mean(theirs / ours for ours, theirs in times.values())
    print(f"{report.table(rows)}\n\nGeometric mean: {mean:.1f}x argpartition plus sort.\n")
