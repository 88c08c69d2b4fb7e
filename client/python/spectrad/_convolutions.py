"""Remembers which request a call of fftconvolve makes, so that the next need not be traced.

With cold caches, tracing takes about as long as 16 MiB take to cross PCIe.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np

from spectrad import signal
from spectrad._arrays import Array
from spectrad._lazy import tracing
from spectrad._procedures import Procedure
from spectrad._retrying_call import RetryingCall

_CACHED_SIGNATURES = 1024
_signatures: dict[Hashable, Hashable] = {}


def compute(call: RetryingCall, args: tuple[Any, ...], out: Array | None) -> Procedure[Array]:
    """Carries out fftconvolve(*args)."""
    written = vars(signal.fftconvolve)["__wrapped__"]
    result: Array = yield from tracing.run_own(call, written, args, {}, out)
    job, key = call.job, _key(*args)
    if not (job and key and len(job.request["steps"]) == 1):
        return result
    if [*map(id, job.tensors)] == [*map(id, args[:2])]:
        if len(_signatures) >= _CACHED_SIGNATURES:
            _signatures.clear()
        _signatures[key] = job.signature
    return result


def known_signature(in1: Any, in2: Any, mode: Any, axes: Any) -> Hashable:
    """That of the request which `compute` made for such a call, with just these two arrays."""
    return _signatures.get(_key(in1, in2, mode, axes))


def _key(in1: Any, in2: Any, mode: Any, axes: Any) -> Hashable:
    """All that the request depends on, or None if the arguments are not that simple."""
    is_plain = type(mode) is str and (axes is None or type(axes) is int)
    if not (is_plain and type(in1) is type(in2) is np.ndarray):
        return None
    return in1.dtype, in1.shape, in2.dtype, in2.shape, mode, axes
