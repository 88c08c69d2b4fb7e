"""Allocates the arrays that calls return, in pages that have been touched before if it can."""

import functools
import math
from typing import Any

import numpy as np

from spectrad import _fork
from spectrad._arrays import Array
from spectrad._memory import Memory, size_class, when_dead
from spectrad._spares import Spares

# glibc gives a larger block back to the system as soon as it is freed.
_LARGEST_FOR_MALLOC = (32 << 20) - (64 << 10)
_SPARES_OF_A_SIZE = 2

_spares = Spares()


def new_array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """As np.empty. A large one's memory goes to a later call once its last view has died."""
    size = math.prod(shape) * dtype.itemsize
    if size < _LARGEST_FOR_MALLOC:
        expect_blocks_of(size)
        return np.empty(shape, dtype)
    if (block := _spares.take(size_class(size))) is None:
        block = np.empty(size_class(size), np.uint8)
    loan = Memory(block.ctypes.data, size)
    when_dead(loan, _take_back, block)
    return np.ndarray(shape, dtype, np.asarray(loan))


def _take_back(block: Array) -> None:
    if _spares.count(len(block)) < _SPARES_OF_A_SIZE:
        _spares.put(block)


def expect_blocks_of(size: int) -> None:
    if size >= 1 << 20:
        _let_malloc_reuse_large_blocks()


@functools.cache
def _let_malloc_reuse_large_blocks() -> None:
    """Frees a block of almost 32 MiB, whose pages were never touched.

    glibc keeps free memory up to twice the largest block freed so far, counting those below 32 MiB.
    A call holds a few copies of its message at once, so it would otherwise give them back each
    time, and spend a third of its time on page faults.
    """
    np.empty(_LARGEST_FOR_MALLOC, np.uint8)


@_fork.in_child
def _forget_spares() -> None:
    global _spares
    _spares = Spares()
