"""Memory that this process shares with a server."""

import ctypes
import functools
import mmap
import os
import weakref
from typing import Any

import numpy as np

from spectrad import _copies
from spectrad._arrays import Array
from spectrad._errors import error_for
from spectrad._local_socket import PLACE, Session
from spectrad._memory import Memory, owner_of, when_dead


class Buffer(Memory):
    """A session's buffer, mapped and pinned. Making one blocks, and raises Error if it is refused.

    The mapping lasts as long as this object, whatever becomes of the session or the server.
    """

    def __init__(self, session: Session, size: int) -> None:
        self.number, descriptor = session.new_buffer(size)
        self.session = weakref.ref(session)
        self.process = os.getpid()
        # Has the server give up its side. That happens once, at the latest when this object dies.
        self.free = when_dead(self, _free, self.session, self.number)
        # Python's own mmap would hold a descriptor for each buffer.
        access = mmap.PROT_READ | mmap.PROT_WRITE
        address = _libc().mmap(None, size, access, mmap.MAP_SHARED, descriptor, 0)
        os.close(descriptor)
        if address == ctypes.c_void_p(-1).value:
            why = os.strerror(ctypes.get_errno())
            raise error_for("RESOURCE_EXHAUSTED", f"cannot map {size} shared bytes: {why}")
        super().__init__(address, size)
        when_dead(self, _libc().munmap, address, size)
        _copies.touch(np.asarray(self))
        session.pin_buffer(self.number)


def place_of(x: Array, session: Session) -> bytes | None:
    """The place at which the session's server finds `x`, if it can use it where it lies."""
    if x.base is None or type(buffer := owner_of(x)) is not Buffer:
        return None
    flags = x.flags
    if buffer.session() is not session or not (flags.c_contiguous and flags.aligned):
        return None
    if not x.dtype.isnative or not (size := x.nbytes):
        return None
    offset = 0 if size == buffer.size else x.ctypes.data - buffer.address
    return PLACE.pack(buffer.number, offset, size)


def is_inherited(x: Array) -> bool:
    """Whether it lies in a buffer of the process that forked this one, which would see a change."""
    return type(buffer := owner_of(x)) is Buffer and buffer.process != os.getpid()


def _free(reference: weakref.ref[Session], number: int) -> None:
    if session := reference():
        session.free_buffer(number)


@functools.cache
def _libc() -> Any:
    libc = ctypes.CDLL(None, use_errno=True)
    pointer, size, integer = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    libc.mmap.restype = pointer
    libc.mmap.argtypes = pointer, size, integer, integer, integer, ctypes.c_long
    libc.munmap.argtypes = pointer, size
    return libc
