"""Copies large payloads on several cores.

gRPC takes and gives only `bytes`, so each payload is copied once, and those two copies are nearly
all that the client adds to a large call. One core cannot use all of the memory's bandwidth.
"""

import concurrent.futures
import contextlib
import ctypes
import functools
import itertools
import os
import threading
from typing import Any

import numpy as np

from spectrad._arrays import Array

# A smaller share is not worth waking a thread for.
_SHARE_BYTES = 2 << 20
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_MOST_SHARES = min(_CORES, 8)


def join(pieces: list[Any]) -> bytes:
    """As b"".join."""
    if _shares(max(map(len, pieces), default=0)) < 2 or not hasattr(ctypes, "pythonapi"):
        return b"".join(pieces)
    # Python's C API lets the maker of a bytes object fill it in, before anyone else sees it.
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_char_p, ctypes.c_ssize_t)
    allocate = prototype(("PyBytes_FromStringAndSize", ctypes.pythonapi))
    joined: bytes = allocate(None, sum(map(len, pieces)))
    rest = np.frombuffer(joined, np.uint8)
    for piece in pieces:
        _copy(np.frombuffer(piece, np.uint8), rest[: len(piece)])
        rest = rest[len(piece) :]
    return joined


def owned(view: Array) -> Array:
    """An aligned copy of a C-contiguous array, in this machine's byte order."""
    if _shares(view.nbytes) < 2 or not view.dtype.isnative:
        return view.astype(view.dtype.newbyteorder("="))
    result = np.empty(view.shape, view.dtype.newbyteorder("="))
    _copy(view.reshape(-1).view(np.uint8), result.reshape(-1).view(np.uint8))
    return result


def _shares(size: int) -> int:
    return max(min(size // _SHARE_BYTES, _MOST_SHARES), 1)


def _copy(source: Array, target: Array) -> None:
    """Between contiguous arrays of equally many bytes. Never waits for a thread to start."""
    count = _shares(len(source))
    bounds = itertools.pairwise(len(source) * i // count for i in range(count + 1))
    shares = [_Share(source[start:end], target[start:end]) for start, end in bounds]
    # There are no threads to be had once the interpreter begins to exit.
    with contextlib.suppress(RuntimeError):
        for share in shares[:-1]:
            _threads(os.getpid()).submit(share.finish)
    for share in reversed(shares):
        share.finish()


class _Share:
    """Part of a copy, made by the thread that comes first. It keeps the memory alive until then."""

    def __init__(self, source: Array, target: Array) -> None:
        self._lock = threading.Lock()
        self._arrays: tuple[Array, Array] | None = source, target

    def finish(self) -> None:
        with self._lock:
            if self._arrays:
                source, target = self._arrays
                # Releases the GIL, and unlike NumPy writes to a view of `bytes`.
                ctypes.memmove(target.ctypes.data, source.ctypes.data, len(target))
                self._arrays = None


@functools.cache
def _threads(pid: int) -> concurrent.futures.ThreadPoolExecutor:
    """A pool for each process, since a fork inherits no threads."""
    return concurrent.futures.ThreadPoolExecutor(_MOST_SHARES - 1, "spectrad copier")
