"""Checks a job's answer against SciPy's."""

import math
from typing import Any

import numpy as np

from harness import programs
from harness.serve.calls import Array

# Elements compared at a time. Whole arrays would spend seconds on page faults.
_BLOCK = 2**14


def check(x: Array, actual: Any, expected: Any) -> None:
    """An answer is an array, or a selection's values and indices. It has the precision of `x`."""
    if isinstance(expected, tuple):
        # Equal values may come in any order, so an index need only point at its value.
        values, indices = actual
        if not (np.array_equal(values, expected[0]) and np.array_equal(x[indices], values)):
            raise programs.BenchmarkError("the selection is not NumPy's")
        return
    if actual.shape != expected.shape:
        raise programs.BenchmarkError(f"the result has the shape {list(actual.shape)}")
    actual, expected = actual.ravel(), expected.ravel()
    off = size = 0.0
    for start in range(0, len(expected), _BLOCK):
        block = slice(start, start + _BLOCK)
        off += float(np.sum(abs(actual[block] - expected[block]) ** 2, dtype=float))
        size += float(np.sum(abs(expected[block]) ** 2, dtype=float))
    if not (error := math.sqrt(off / size)) <= 64 * np.finfo(x.dtype).eps:
        raise programs.BenchmarkError(f"the result is {error:.1e} off SciPy's")
