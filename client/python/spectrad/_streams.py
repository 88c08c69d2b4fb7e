"""Many arrays over one ComputeStream call, with their results in order.

A feeder takes arrays from the source and sends them, as far ahead as a window allows, so a source
that is slow holds back no result. A request that the stream does not get done, because it is too
large or the server is away, is made again as an ordinary call, which cuts and retries.
"""

import asyncio
import collections
import concurrent.futures
import contextlib
import dataclasses
import queue
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable
from typing import Any, TypeAlias

import grpc  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import ArrayLike

from spectrad import _fork, _plans, _rows, _wire
from spectrad._connection import Connection
from spectrad._errand import Errand, MessageLimit, result_count
from spectrad._errors import Error, ResourceExhaustedError, UnavailableError, error_for
from spectrad._plans import Plan
from spectrad._results import Result
from spectrad._steps import Steps, checked_branches, request_for
from spectrad._wire import Message

# A request takes one place in the window for each MiB, and at most half of them all.
_WINDOW_PLACES = 64

# A response, or why the stream ended without it, or None for a request that was not sent.
_Answer: TypeAlias = concurrent.futures.Future[bytes | Error | None]


def _new_answer() -> _Answer:
    answer: _Answer = concurrent.futures.Future()
    answer.set_running_or_notify_cancel()
    return answer


class _Pipe:
    """One ComputeStream call, and a thread that reads it. Thread-safe."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        with contextlib.ExitStack() as stack:
            method = stack.enter_context(connection.method("ComputeStream"))
            self._call = method(iter(self._outbox.get, None), metadata=connection.metadata)
            self._hold = stack.pop_all()
        # Guards the two below.
        self._lock = threading.Lock()
        self._awaited: collections.deque[_Answer] = collections.deque()
        self.end: Error | None = None
        threading.Thread(target=self._read, name="spectrad reader", daemon=True).start()

    def send(self, request: bytes, answer: _Answer) -> None:
        with self._lock:
            if self.end:
                answer.set_result(self.end)
            else:
                self._awaited.append(answer)
                self._outbox.put(request)

    def close(self) -> None:
        self._outbox.put(None)
        if self._awaited:
            self._call.cancel()

    def _read(self) -> None:
        end = error_for("UNAVAILABLE", f"{self._connection.address} ended the stream")
        try:
            for response in self._call:
                self._awaited.popleft().set_result(response)
        except grpc.RpcError as failure:
            end = self._connection.explain(failure)
        finally:
            self._hold.close()
            with self._lock:
                self.end = end
            self._outbox.put(None)
            while self._awaited:
                self._awaited.popleft().set_result(end)


@dataclasses.dataclass
class _Ticket:
    request: Message
    answer: _Answer
    places: int


class Stream:
    """Good for one run of `results` or `results_async`.

    They yield a Result for each array, or with `branches` a list of them. In a forked process they
    raise, and leave alone the locks and the call, whose threads stayed in the parent.
    """

    def __init__(
        self,
        connection: Connection,
        limit: MessageLimit,
        new_errand: Callable[[], Errand],
        steps: Steps | None,
        branches: Iterable[Steps] | None,
    ) -> None:
        self._connection = connection
        self._limit = limit
        self._new_errand = new_errand
        self._steps = Steps() if steps is None else steps
        self._branches = checked_branches(branches)
        # Guards the two below.
        self._lock = threading.Lock()
        self._pipe: _Pipe | None = None
        self._closed = False

    def results(self, arrays: Iterable[ArrayLike]) -> Generator[Any, None, None]:
        _fork.start_using(self)
        tickets: queue.SimpleQueue[_Ticket | BaseException | None] = queue.SimpleQueue()
        window = threading.Semaphore(_WINDOW_PLACES)

        def feed() -> None:
            try:
                for x in arrays:
                    tickets.put(ticket := self._submit(x))
                    for _ in range(ticket.places):
                        window.acquire()
                    if self._closed:
                        break
                tickets.put(None)
            except BaseException as error:
                tickets.put(error)

        threading.Thread(target=feed, name="spectrad feeder", daemon=True).start()
        try:
            while ticket := _checked(tickets.get()):
                errand = self._new_errand()
                try:
                    ticket.answer.result(errand.seconds_left())
                except TimeoutError:
                    raise self._connection.timed_out() from None
                yield _plans.run(self._redeem(ticket, errand), self._connection)
                _fork.check_grpc_works()
                window.release(ticket.places)
        finally:
            if not _fork.grpc_is_inherited():
                self._close()
                window.release(_WINDOW_PLACES)

    async def results_async(
        self, arrays: Iterable[ArrayLike] | AsyncIterable[ArrayLike]
    ) -> AsyncGenerator[Any, None]:
        _fork.start_using(self)
        tickets: asyncio.Queue[_Ticket | BaseException | None] = asyncio.Queue()
        window = asyncio.Semaphore(_WINDOW_PLACES)

        async def submit(x: ArrayLike) -> None:
            tickets.put_nowait(ticket := self._submit(x))
            for _ in range(ticket.places):
                await window.acquire()

        async def feed() -> None:
            try:
                if isinstance(arrays, AsyncIterable):
                    async for x in arrays:
                        await submit(x)
                else:
                    for x in arrays:
                        await submit(x)
                tickets.put_nowait(None)
            except BaseException as error:
                tickets.put_nowait(error)

        feeder = asyncio.create_task(feed())
        try:
            while ticket := _checked(await tickets.get()):
                errand = self._new_errand()
                if not ticket.answer.done():
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(errand.seconds_left()):
                            await asyncio.wrap_future(ticket.answer)
                if not ticket.answer.done():
                    raise self._connection.timed_out()
                yield await _plans.run_async(self._redeem(ticket, errand), self._connection)
                _fork.check_grpc_works()
                for _ in range(ticket.places):
                    window.release()
        finally:
            if not _fork.grpc_is_inherited():
                self._close()
                feeder.cancel()

    def _submit(self, x: ArrayLike) -> _Ticket:
        # The source may fill its buffer again before a retry needs it.
        request = request_for(np.array(x), self._steps, self._branches)
        size = _rows.bytes_of(request)
        ticket = _Ticket(request, _new_answer(), min(1 + (size >> 20), _WINDOW_PLACES // 2))
        if size <= self._limit.size and (pipe := self._open_pipe()):
            pipe.send(_wire.encode("ComputeStreamRequest", {"request": request}), ticket.answer)
        else:
            ticket.answer.set_result(None)
        return ticket

    def _redeem(self, ticket: _Ticket, errand: Errand) -> Plan[Result | list[Result]]:
        """What to yield, once the ticket has its answer."""
        results = yield from self._results_of(ticket, errand)
        return results if self._branches else results[0]

    def _results_of(self, ticket: _Ticket, errand: Errand) -> Plan[list[Result]]:
        outcome = ticket.answer.result()
        failed = None
        try:
            if isinstance(outcome, bytes):
                return _wire.decode_results(outcome, result_count(ticket.request), streamed=True)
            # A pipe's end answers all of its requests, but counts as a failure only for the first.
            if self._pipe and self._pipe.end and outcome is self._pipe.end:
                raise self._pipe.end
        except UnavailableError as error:
            failed = error
        except ResourceExhaustedError:
            pass
        results = yield from errand.compute(ticket.request, failed)
        with self._lock:
            # The server is back, so another pipe is worth a try.
            if self._pipe and self._pipe.end:
                self._pipe = None
        return results

    def _open_pipe(self) -> _Pipe | None:
        with self._lock:
            if not self._closed and self._pipe is None:
                self._pipe = _Pipe(self._connection)
            return None if self._closed else self._pipe

    def _close(self) -> None:
        with self._lock:
            self._closed = True
        if self._pipe:
            self._pipe.close()
        _fork.stop_using(self)


def _checked(item: _Ticket | BaseException | None) -> _Ticket | None:
    """Raises what the feeder met, in its turn."""
    if isinstance(item, BaseException):
        raise item
    return item
