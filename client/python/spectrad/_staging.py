"""The shared buffers that ordinary arrays are copied through."""

import collections
import concurrent.futures
import contextlib
import copy
import threading
import time
import weakref
from typing import cast

import numpy as np

from spectrad import _threads
from spectrad._arrays import Array
from spectrad._buffers import Buffer
from spectrad._connection import Connection
from spectrad._errors import Error, is_shortage
from spectrad._local_socket import Session
from spectrad._procedures import Procedure, Wait
from spectrad._spares import Spares

# When a new buffer is needed, the unused ones of other sizes are cut down to this.
_SPARE_BYTES = 1 << 30
# With this many of one size in use, a call waits for one of them.
_MOST_OF_A_SIZE = 32
# For so long after a refusal, nothing as large is asked for.
_REFUSAL_SECONDS = 0.5


class Staging:
    """A session's buffers, each lent to one call at a time. Thread-safe.

        block = yield from staging.take(size_class(size), deadline, may_wait=True)
        ...
        staging.give_back(block)

    A block is an array of bytes whose base is a Buffer. It must not be given back while the server
    may use it. One that is never given back is freed.
    """

    def __init__(self, session: Session, connection: Connection) -> None:
        self._session = session
        self._connection = connection
        self._spares = Spares(_free)
        self.take_spare = self._spares.take
        # Guards the two below.
        self._lock = threading.Lock()
        self._buffers: weakref.WeakSet[Buffer] = weakref.WeakSet()
        # The sizes of the buffers that are being made.
        self._ordered: list[int] = []
        self._waiters: dict[int, collections.deque[concurrent.futures.Future[None]]] = {}
        # The latest refusal, the size that it was for, and when it is forgotten.
        self._refusal: tuple[Error, int, float] | None = None

    def take(self, size: int, deadline: float, may_wait: bool) -> Procedure[Array | None]:
        """Raises the server's refusal, unless another call will give such a buffer back.

        Without `may_wait` it returns None instead of waiting for that.
        """
        while (block := self._spares.take(size)) is None:
            refusal = self._recent_refusal(size)
            with self._lock:
                sizes = [buffer.size for buffer in self._buffers if buffer.free.alive]
                count = sizes.count(size) + self._ordered.count(size)
                if may_order := refusal is None and count < _MOST_OF_A_SIZE:
                    self._ordered.append(size)
            if may_order:
                made = _threads.in_background(lambda: self._add(size))
                if not (yield Wait(made, deadline)):
                    raise self._connection.timed_out()
                made.result()
            elif refusal and count == 0:
                raise refusal
            elif not may_wait:
                return None
            else:
                yield from self._wait_for_spare(size, deadline)
        return block

    def give_back(self, block: Array) -> None:
        self._spares.put(block)
        if self._waiters.get(len(block)):
            self._wake_one(len(block))

    def new_buffer(self, size: int) -> Buffer:
        """Blocks. If the server has no room, it frees the unused buffers and asks again."""
        try:
            return Buffer(self._session, size)
        except Error as error:
            if error.reason != "SERVER_BUSY" or not self._spares.bytes():
                raise
        self.free_spares()
        return Buffer(self._session, size)

    def free_spares(self) -> None:
        self._spares.trim()

    def _add(self, size: int) -> None:
        """Adds a buffer to the spares, or notes the refusal."""
        self._spares.trim(_SPARE_BYTES)
        try:
            buffer = self.new_buffer(size)
            with self._lock:
                self._buffers.add(buffer)
            self._spares.put(np.asarray(buffer))
        except Error as error:
            if not is_shortage(error):
                raise
            self._refusal = error.with_traceback(None), size, time.monotonic() + _REFUSAL_SECONDS
        finally:
            with self._lock:
                self._ordered.remove(size)
            self._wake_one(size)

    def _recent_refusal(self, size: int) -> Error | None:
        refusal = self._refusal
        if refusal and size >= refusal[1] and time.monotonic() < refusal[2]:
            return copy.copy(refusal[0])
        return None

    def _wait_for_spare(self, size: int, deadline: float) -> Procedure[None]:
        turn: concurrent.futures.Future[None] = concurrent.futures.Future()
        waiters = self._waiters.setdefault(size, collections.deque())
        waiters.append(turn)
        # A buffer that is freed wakes nobody, so look again from time to time. The more calls
        # wait, the longer each leaves that to the others.
        patience = _REFUSAL_SECONDS * len(waiters)
        try:
            if not self._spares.count(size):
                yield Wait(turn, min(deadline, time.monotonic() + patience))
        finally:
            if turn.cancel():
                with contextlib.suppress(ValueError, IndexError):
                    waiters.remove(turn)
        if time.monotonic() >= deadline:
            raise self._connection.timed_out()

    def _wake_one(self, size: int) -> None:
        with contextlib.suppress(LookupError):
            while not (turn := self._waiters[size].popleft()).set_running_or_notify_cancel():
                pass
            turn.set_result(None)


def _free(block: Array) -> None:
    cast(Buffer, block.base).free()
