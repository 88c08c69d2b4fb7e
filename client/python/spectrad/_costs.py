"""Estimates how long a transform takes with SciPy on this machine, and with a server.

scipy_backend calls the server only if that is estimated to be quicker. The figures are rounded
from `./dev bench jobs` and `./dev bench fft`. They favour SciPy in a doubtful case.
"""

import math

from spectrad._arrays import is_double
from spectrad._transforms import Transform

# A call on loopback. The fixed cost is that of gRPC, and far more than that of shared memory. The
# rates count one way, and the first is for a single long row, which cannot go in pieces.
_CALL_SECONDS = 0.5e-3
_CALL_BYTES_PER_SECOND = 0.4e9
_SHARED_MEMORY_BYTES_PER_SECOND = 4e9

# SciPy on a fast core, for each point of a single row.
_SECONDS_PER_DOUBLING = 0.5e-9
_SECONDS_WITH_LARGE_FACTOR = 50e-9
_LARGE_FACTOR = 500
# Each of SciPy's workers does up to this many rows at once, with vector instructions.
_ROWS_AT_ONCE = 4

# With fewer points, SciPy is done at any length before an empty call would be.
FEWEST_POINTS = round(_CALL_SECONDS / _SECONDS_WITH_LARGE_FACTOR)


def seconds_with_server(transform: Transform, shared_memory: bool) -> float:
    """Leaves out the transform itself, which takes a GPU next to no time."""
    number_bytes = 8 if is_double(transform.x) else 4
    received = math.prod(transform.shape) * number_bytes * (1 if transform.is_real else 2)
    rate = _SHARED_MEMORY_BYTES_PER_SECOND if shared_memory else _CALL_BYTES_PER_SECOND
    return _CALL_SECONDS + (transform.x.nbytes + received) / 2 / rate


def seconds_with_scipy(transform: Transform, workers: int) -> float:
    points = math.prod(transform.shape)
    seconds = 0.0
    for length in transform.lengths:
        if _has_large_factor(length):
            each = _SECONDS_WITH_LARGE_FACTOR
        else:
            each = _SECONDS_PER_DOUBLING * math.log2(length) / (2 if transform.is_real else 1)
        rows_at_once = min(max(points // length, 1), _ROWS_AT_ONCE * workers)
        seconds += points * each / rows_at_once
    return seconds


def _has_large_factor(length: int) -> bool:
    for factor in range(2, _LARGE_FACTOR):
        while length % factor == 0:
            length //= factor
        if length == 1:
            return False
    return True
