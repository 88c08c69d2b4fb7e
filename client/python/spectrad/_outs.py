"""The arrays that callers give as `out`."""

from typing import Any

import numpy as np

from spectrad import _buffers, _copies
from spectrad._arrays import Array
from spectrad._procedures import Procedure, Work


def check_writable(out: Array) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    if _buffers.is_inherited(out):
        raise ValueError(
            "out is a shared array from before this process was forked, so the parent would see "
            "the result: make another with client.empty"
        )


def check_fits(out: Array, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    if out.dtype != dtype:
        raise TypeError(f"out is of {out.dtype}, but the result is of {dtype}")


def deliver(result: Array, out: Array | None) -> Procedure[Array]:
    """Copies the result to `out`, if that is given, and gives whichever is the caller's."""
    if out is None:
        return result
    check_writable(out)
    check_fits(out, result.shape, result.dtype)
    # Threads that copied parts of overlapping arrays would spoil each other's.
    threads = 1 if np.may_share_memory(out, result) else _copies.MOST_THREADS
    yield Work(lambda: _copies.copy([(np.asarray(out), result)], threads), out.nbytes)
    return out
