"""Arrays over memory that NumPy did not allocate, and the way back from a view to that memory."""

import weakref
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


class Memory:
    """Bytes at an address. `np.asarray` of it is an array, which keeps it alive, as do its views.

    Subclasses say what the memory is for, and release it when they die.
    """

    def __init__(self, address: int, size: int, read_only: bool = False) -> None:
        self.address = address
        self.size = size
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (address, read_only),
        }


def owner_of(x: Array) -> Any:
    """The Memory, or the other object, that holds the array's elements. None if NumPy does."""
    owner: Any = x.base
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return owner


def when_dead(owner: object, release: Callable[..., object], *arguments: Any) -> Any:
    """A weakref.finalize that does not run at exit, when other threads may still use `owner`."""
    finalizer: Any = weakref.finalize(owner, release, *arguments)
    finalizer.atexit = False
    return finalizer


def size_class(size: int) -> int:
    """Rounds up, so that similar sizes share their memory. A large one grows by under an eighth."""
    bits = (size - 1).bit_length()
    if bits <= 22:
        return 1 << max(bits, 16)
    return -(-size >> (bits - 4)) << (bits - 4)
