"""Copies large arrays on several cores, and without the GIL.

Two copies are nearly all that the client adds to a large call, and one core cannot use all of the
memory's bandwidth.
"""

import ctypes
import functools
import itertools
import mmap
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from spectrad import _allocation, _threads
from spectrad._arrays import Array

MOST_THREADS = min(_threads.CORES, 8)
# A smaller copy is not worth waking threads for.
_SHARED_FROM_BYTES = 4 << 20
_SHARE_BYTES = 2 << 20
# b"".join holds the GIL, but is quicker for less than this.
_JOINED_WITHOUT_GIL_BYTES = 512 << 10
_PYBUF_WRITE = 0x200

# A target, and a source of the same shape.
Copy: TypeAlias = tuple[Array, Array]


def copy(copies: Sequence[Copy], threads: int = MOST_THREADS) -> None:
    for target, source in copies:
        if target.dtype.names and target.dtype == source.dtype:
            # NumPy would copy I/Q samples part by part.
            target, source = (x.view(f"u{x.itemsize}") for x in (target, source))
        count = _share_count(target.nbytes, threads)
        if count == 1:
            np.copyto(target, source)
            continue
        if target.flags.c_contiguous and source.flags.c_contiguous:
            target, source = target.reshape(-1), source.reshape(-1)
        long_enough = min(max(target.shape), 4 * count)
        axis = next(i for i, length in enumerate(target.shape) if length >= long_enough)
        target, source = target.swapaxes(0, axis), source.swapaxes(0, axis)
        _threads.run_together(
            [functools.partial(np.copyto, target[s], source[s]) for s in _shares(target, count)]
        )


def touch(block: Array) -> None:
    """Writes a zero to each page of new memory."""
    firsts = block[:: mmap.PAGESIZE]
    shares = _shares(firsts, _share_count(len(block), MOST_THREADS))
    _threads.run_together([functools.partial(np.copyto, firsts[s], 0) for s in shares])


def join(parts: list[bytes | Array], threads: int = MOST_THREADS) -> bytes:
    """As b"".join. An array stands for its elements, little-endian and in row-major order."""
    sizes = [len(part) if isinstance(part, bytes) else part.nbytes for part in parts]
    _allocation.expect_blocks_of(size := sum(sizes))
    if size < _JOINED_WITHOUT_GIL_BYTES or not hasattr(ctypes, "pythonapi"):
        return b"".join([part if isinstance(part, bytes) else _bytes_of(part) for part in parts])
    joined = _new_bytes()(None, size)
    block = _writable_view()(joined, size, _PYBUF_WRITE)
    for part, start in zip(parts, itertools.accumulate(sizes, initial=0), strict=False):
        if isinstance(part, bytes):
            block[start : start + len(part)] = part
        else:
            target: Array = np.ndarray(part.shape, part.dtype.newbyteorder("<"), block, start)
            copy([(target, part)], threads)
    return joined


@functools.cache
def _new_bytes() -> Callable[[None, int], bytes]:
    """Python's C API lets the maker of a bytes object fill it in, before anyone else sees it."""
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_char_p, ctypes.c_ssize_t)
    return prototype(("PyBytes_FromStringAndSize", ctypes.pythonapi))


@functools.cache
def _writable_view() -> Callable[[bytes, int, int], memoryview]:
    """The view does not keep the bytes alive."""
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_char_p, ctypes.c_ssize_t, ctypes.c_int)
    return prototype(("PyMemoryView_FromMemory", ctypes.pythonapi))


def _bytes_of(x: Array) -> memoryview:
    return np.ascontiguousarray(x, x.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data


def _share_count(size: int, threads: int) -> int:
    return 1 if size < _SHARED_FROM_BYTES else max(min(size // _SHARE_BYTES, threads), 1)


def _shares(x: Array, count: int) -> list[slice]:
    return [slice(len(x) * i // count, len(x) * (i + 1) // count) for i in range(count)]
