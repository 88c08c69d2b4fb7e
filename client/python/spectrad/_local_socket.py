"""One session on the server's local socket. docs/local-socket.md has the protocol.

No thread is set aside to read the socket, since waking one would take as long as a small call.
Whichever thread is waiting reads it, and hands the other threads their answers.
"""

from __future__ import annotations

import array
import contextlib
import dataclasses
import enum
import itertools
import math
import os
import queue
import select
import socket
import struct
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeAlias

from spectrad import _fork, _procedures, _threads, _wire
from spectrad._connection import Connection
from spectrad._errors import CutOffError, Error, UnavailableError, error_for
from spectrad._memory import when_dead

PLACE = struct.Struct("<QQQ")
# The most bytes of tensors in the body of a request or of an answer.
INLINE_BYTES = 64 << 10

_REQUEST = struct.Struct("<IBBBBQQ")
_ANSWER = struct.Struct("<IHHQ")
_LONGEST_ANSWER = 1 << 20
_TIMEVAL = struct.Struct("@ll")

# A read gives up after this long, so only one that is nearer its deadline needs a call of poll.
_READ_SECONDS = 1
_HELLO_SECONDS = 5
# The arguments of recvmsg, each in a tuple for `map`. malloc is quick for a block of this size.
_READ_SIZE, _READ_ANCILLARY_SIZE = (32 << 10,), (64,)
_READ_FLAGS = (int(getattr(socket, "MSG_CMSG_CLOEXEC", 0)),)
_NO_SIGNAL = int(getattr(socket, "MSG_NOSIGNAL", 0))
_AT_ONCE = int(getattr(socket, "MSG_DONTWAIT", 0)) | _NO_SIGNAL
# After a buffer is freed, the server takes a moment to unmap it.
_PAUSES_FOR_FREED_MEMORY = (0.001, 0.004, 0.016, 0.064, 0.256)


class Kind(enum.IntEnum):
    HELLO = 1
    COMPUTE = 4
    STREAM_COMPUTE = 5
    EXPLAIN = 6
    DESCRIBE = 7
    CANCEL = 9
    NEW_BUFFER = 10
    PIN_BUFFER = 11
    FREE_BUFFER = 12


# A status code, the milliseconds of a pause, and a body.
Answer: TypeAlias = tuple[int, int, bytes]
# Stands for the answers that never came because the session ended.
_LOST: Answer = (-1, 0, b"")


class Exchange:
    """A request that has been sent, and its answer once that has come."""

    __slots__ = ("answer", "callbacks", "number", "writes_out")

    def __init__(self, number: int, writes_out: bool) -> None:
        self.number = number
        # Whether the server writes to memory that the program can see.
        self.writes_out = writes_out
        self.answer: Answer | None = None
        self.callbacks: list[Callable[[], object]] = []

    def notify(self) -> None:
        """Calls each callback once, even if two threads come here."""
        while self.callbacks:
            try:
                callback = self.callbacks.pop()
            except IndexError:
                return
            callback()


class Session:
    """A connection to the local socket, for any number of calls at once. Thread-safe.

        exchange = session.send(Kind.DESCRIBE, b"", deadline)
        body = session.finish(exchange, deadline)

    `is_open` turns false when new calls need another session. The socket is closed once nothing
    refers to the session, and in a forked child at once.
    """

    def __init__(self, connection: Connection) -> None:
        self.is_open = True
        self._connection = connection
        self._socket = socket.socket(socket.AF_UNIX)
        when_dead(self, self._socket.close)
        _sessions.add(self)
        self._numbers = itertools.count(1)
        self._unanswered: dict[int, Exchange] = {}

        # Guards `_unsent`, and is never held for long.
        self._sending = threading.Lock()
        # What did not fit in the socket. Another thread is writing the first of these.
        self._unsent: list[bytes] = []

        # Under the key 0, the id of the thread that reads. Unlike a lock, this can be given up
        # safely after a KeyboardInterrupt at any point.
        self._reader: dict[int, int] = {}
        # The other waiting threads, each with the queue that wakes it.
        self._followers: list[queue.SimpleQueue[None]] = []
        # What recvmsg gave, until it has been handed out, and the start of an answer before that.
        self._received: list[Any] = []
        self._partial = b""
        # Reads for the exchanges that no thread waits for.
        self._attendant = _threads.WorkQueue()

        # Makes and frees buffers, one at a time, so a descriptor belongs to the current request.
        self._buffer_work = _threads.WorkQueue()
        self._descriptors: list[int] | None = None
        self._last_free = -math.inf

    def greet(self, path: str, hello: _wire.Message) -> bytes:
        """Connects, and returns the answer to the hello. Raises OSError or Error."""
        self._socket.settimeout(None)
        self._set_timeout(socket.SO_RCVTIMEO, _READ_SECONDS)
        self._set_timeout(socket.SO_SNDTIMEO, _HELLO_SECONDS)
        self._socket.connect(path)
        self._set_timeout(socket.SO_SNDTIMEO, 0)
        exchange = self.send(Kind.HELLO, _wire.encode("LocalHello", hello))
        if self._wait(exchange, time.monotonic() + _HELLO_SECONDS) is None:
            raise TimeoutError("the hello got no answer")
        return self.body_of(exchange)

    def send(
        self,
        kind: int,
        body: bytes,
        deadline: float = math.inf,
        places: bytes = b"",
        outputs: int = 0,
        writes_out: bool = False,
        piece: int = 0,
    ) -> Exchange:
        """Never blocks. The last `outputs` of the places are for results."""
        left = deadline - time.monotonic()
        micros = 0 if left > 1e9 else int(left * 1e6) + 1 if left > 0 else 1
        number = next(self._numbers)
        self._unanswered[number] = exchange = Exchange(number, writes_out)
        inputs = len(places) // 24 - outputs
        header = _REQUEST.pack(len(body), kind, piece, inputs, outputs, number, micros)
        if not (self.is_open and self._write(header + places + body)):
            self._unanswered.pop(number, None)
            error = self._error_from(_LOST)
            error.is_stale = True
            raise error
        return exchange

    def finish(self, exchange: Exchange, deadline: float = math.inf) -> bytes:
        """Waits for the answer's body. A call that times out or is interrupted is cancelled."""
        try:
            answer = self._wait(exchange, deadline)
        except BaseException:
            # The interrupt may have come just as `_wait` was doing this.
            self._stop_reading(threading.get_ident())
            self._give_up(exchange)
            raise
        if answer is None:
            self._give_up(exchange)
            raise self._connection.timed_out()
        if answer[0]:
            raise self._error_from(answer)
        return answer[2]

    async def finish_async(self, exchange: Exchange, deadline: float) -> bytes:
        answered, notify = _procedures.thread_signal()
        self.when_answered(exchange, notify)
        timer = None
        if (seconds := _procedures.seconds_until(deadline)) is not None:
            timer = answered.get_loop().call_later(seconds, _procedures.complete, answered)
        try:
            await answered
        finally:
            if timer:
                timer.cancel()
            if gave_up := exchange.answer is None:
                await self._give_up_async(exchange)
        if gave_up:
            raise self._connection.timed_out()
        return self.body_of(exchange)

    def body_of(self, exchange: Exchange) -> bytes:
        """For an exchange that has its answer."""
        assert exchange.answer is not None
        if exchange.answer[0]:
            raise self._error_from(exchange.answer)
        return exchange.answer[2]

    def when_answered(self, exchange: Exchange, callback: Callable[[], object]) -> None:
        """Calls back, on any thread, once the answer has come or the session has ended."""
        exchange.callbacks.append(callback)
        if exchange.answer is None:
            self._attendant.add(lambda: self._wait(exchange, math.inf))
        else:
            exchange.notify()

    def cancel(self, exchange: Exchange) -> None:
        if exchange.answer is None:
            self._write(_REQUEST.pack(0, Kind.CANCEL, 0, 0, 0, exchange.number, 0))

    def new_buffer(self, size: int) -> tuple[int, int]:
        """Blocks, and returns the buffer's number and its descriptor."""
        return self._buffer_work.submit(lambda: self._ask_for_buffer(size)).result()

    def pin_buffer(self, number: int) -> None:
        self.finish(self.send(Kind.PIN_BUFFER, b"", places=PLACE.pack(number, 0, 0)))

    def free_buffer(self, number: int) -> None:
        """A finalizer may call it."""

        def free() -> None:
            with contextlib.suppress(Error):
                self.finish(self.send(Kind.FREE_BUFFER, b"", places=PLACE.pack(number, 0, 0)))
            self._last_free = time.monotonic()

        if self.is_open:
            self._buffer_work.add(free)

    def close(self) -> None:
        """Ends all calls. Those that write to the program's memory must be answered first."""
        self.is_open = False
        exchanges = list(self._unanswered.values())
        if not any(exchange.writes_out for exchange in exchanges):
            self._end()
            return
        for exchange in exchanges:
            self.cancel(exchange)
        for exchange in exchanges:
            self.when_answered(exchange, lambda: None)
        self._attendant.add(self._end)

    def _ask_for_buffer(self, size: int) -> tuple[int, int]:
        number = next(self._numbers)
        pauses = iter(_PAUSES_FOR_FREED_MEMORY if time.monotonic() < self._last_free + 0.3 else ())
        descriptors = self._descriptors = []
        try:
            while True:
                try:
                    self.finish(self.send(Kind.NEW_BUFFER, b"", places=PLACE.pack(number, 0, size)))
                    break
                except UnavailableError as error:
                    if error.reason != "SERVER_BUSY" or not (pause := next(pauses, 0)):
                        raise
                time.sleep(pause)
        finally:
            self._descriptors = None
        if not descriptors:
            self.free_buffer(number)
            raise error_for("RESOURCE_EXHAUSTED", "this process has too many open files")
        return number, descriptors[0]

    def _give_up(self, exchange: Exchange) -> None:
        self.cancel(exchange)
        if exchange.writes_out:
            self._wait(exchange, math.inf)
        else:
            self.when_answered(exchange, lambda: None)

    async def _give_up_async(self, exchange: Exchange) -> None:
        self.cancel(exchange)
        if exchange.writes_out:
            released, notify = _procedures.thread_signal()
            self.when_answered(exchange, notify)
            await _procedures.outlast_cancellation(released)

    def _write(self, frame: bytes) -> bool:
        """False if the connection has ended."""
        with self._sending:
            if self._unsent:
                self._unsent.append(frame)
                return True
            try:
                sent = self._socket.send(frame, _AT_ONCE)
            except BlockingIOError:
                sent = 0
            except OSError:
                self.is_open = False
                return False
            if sent == len(frame):
                return True
            self._unsent.append(frame[sent:])
        if not _threads.post(self._write_unsent):
            self._write_unsent()
        return True

    def _write_unsent(self) -> None:
        while True:
            # If the connection has ended, the reader will find that out.
            with contextlib.suppress(OSError):
                self._socket.sendall(self._unsent[0], _NO_SIGNAL)
            with self._sending:
                self._unsent[:] = [b"".join(self._unsent[1:])] if self._unsent[1:] else []
                if not self._unsent:
                    return

    def _wait(self, exchange: Exchange, deadline: float) -> Answer | None:
        reader, thread = self._reader, threading.get_ident()
        try:
            while exchange.answer is None and (left := deadline - time.monotonic()) > 0:
                if reader.setdefault(0, thread) == thread:
                    self._read(left)
                else:
                    self._follow(exchange, min(left, _READ_SECONDS))
        finally:
            self._stop_reading(thread)
        return exchange.answer

    def _stop_reading(self, thread: int) -> None:
        """Leaves the socket to another thread, unless one is reading already."""
        if self._reader.get(0) == thread:
            del self._reader[0]
        if self._followers and not self._reader:
            with contextlib.suppress(IndexError):
                self._followers.pop(0).put(None)

    def _follow(self, exchange: Exchange, seconds: float) -> None:
        """Sleeps until the answer has come, or it is this thread's turn to read."""
        bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        exchange.callbacks.append(ring := lambda: bell.put(None))
        try:
            self._followers.append(bell)
            if exchange.answer is None and self._reader:
                bell.get(timeout=seconds)
        except queue.Empty:
            pass
        finally:
            with contextlib.suppress(ValueError):
                self._followers.remove(bell)
            if exchange.answer is None:
                with contextlib.suppress(ValueError):
                    exchange.callbacks.remove(ring)

    def _read(self, seconds: float) -> None:
        """Hands out what one read brings. If it is interrupted, the next reader does that again."""
        received = self._received
        if not received:
            if seconds < _READ_SECONDS and not self._becomes_readable(seconds):
                return
            try:
                # In one step, so that a KeyboardInterrupt cannot lose what has been read.
                recvmsg = self._socket.recvmsg
                received.extend(map(recvmsg, _READ_SIZE, _READ_ANCILLARY_SIZE, _READ_FLAGS))
            except BlockingIOError:
                return
            except OSError:
                return self._end()
        data, ancillary, _, _ = received[0]
        if not data:
            return self._end()
        while ancillary:
            self._take_descriptors(*ancillary.pop())
        data = self._partial + data
        start, unanswered = 0, self._unanswered
        while start + 16 <= len(data):
            size, code, pause, number = _ANSWER.unpack_from(data, start)
            if (end := start + 16 + size) > len(data):
                if size > _LONGEST_ANSWER:
                    return self._end()
                break
            if exchange := unanswered.get(number):
                exchange.answer = code, pause, data[start + 16 : end]
                if exchange.callbacks:
                    exchange.notify()
                unanswered.pop(number, None)
            start = end
        self._partial, self._received = data[start:], []

    def _becomes_readable(self, seconds: float) -> bool:
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def _take_descriptors(self, level: int, kind: int, data: bytes) -> None:
        if (level, kind) != (socket.SOL_SOCKET, socket.SCM_RIGHTS):
            return
        for descriptor in array.array("i", data):
            if self._descriptors == []:
                self._descriptors.append(descriptor)
            else:
                os.close(descriptor)

    def _end(self) -> None:
        self.is_open = False
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        for exchange in list(self._unanswered.values()):
            exchange.answer = exchange.answer or _LOST
            exchange.notify()
            self._unanswered.pop(exchange.number, None)

    def _error_from(self, answer: Answer) -> Error:
        code, pause, body = answer
        if self._connection.closed:
            return self._connection.was_closed()
        if answer is _LOST:
            return CutOffError(f"the call to {self._connection.address} was cut off")
        error = self._connection.refused(_wire.code_name(code), *_wire.status_in(body))
        if isinstance(error, UnavailableError) and pause:
            error.pushback = pause / 1000
        # The next call should find another server, or ask for new secrets.
        if error.code == "UNAUTHENTICATED" or error.reason == "SERVER_STOPPING":
            self.is_open = False
            error.is_stale = error.code == "UNAUTHENTICATED"
        return error

    def _set_timeout(self, option: int, seconds: int) -> None:
        self._socket.setsockopt(socket.SOL_SOCKET, option, _TIMEVAL.pack(seconds, 0))


@dataclasses.dataclass
class Finish(_procedures.Action):
    """Gives the body of an exchange's answer."""

    session: Session
    exchange: Exchange
    deadline: float

    def run(self) -> bytes:
        return self.session.finish(self.exchange, self.deadline)

    async def run_async(self) -> bytes:
        return await self.session.finish_async(self.exchange, self.deadline)


_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


@_fork.in_child
def _leave_sessions_to_parent() -> None:
    for session in _sessions:
        session.is_open = False
        session._socket.close()
    _sessions.clear()
