"""Many arrays over one ComputeStream call, with their results in order.

A feeder thread or task reads the source ahead of the results and sends its arrays, so a slow source
holds back no result. If a request is too large, or the server is busy or gone, the request is made
again as an ordinary call, which cuts and retries.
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

from spectrad import _fork, _pieces, _procedures, _wire
from spectrad._connection import Connection
from spectrad._errors import Error, ResourceExhaustedError, UnavailableError, error_for
from spectrad._procedures import Procedure
from spectrad._results import Result
from spectrad._retrying_call import KnownLimits, RetryingCall
from spectrad._steps import Steps, checked_branches, request_for
from spectrad._wire import Message

# How far the feeder may run ahead. A request takes a slot for each MiB, and at most half of them.
_READ_AHEAD_SLOTS = 64

# A response, or why the stream ended without it, or None for a request that was not sent.
_Answer: TypeAlias = concurrent.futures.Future[bytes | Error | None]


def _new_answer() -> _Answer:
    answer: _Answer = concurrent.futures.Future()
    answer.set_running_or_notify_cancel()
    return answer


class _StreamRpc:
    """One ComputeStream call, and a thread that reads it. Thread-safe."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        with contextlib.ExitStack() as stack:
            method = stack.enter_context(connection.method("ComputeStream"))
            self._call = method(iter(self._outbox.get, None), metadata=connection.metadata)
            self._channel_use = stack.pop_all()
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
            end = self._connection.error_from(failure)
        finally:
            self._channel_use.close()
            with self._lock:
                self.end = end
            self._outbox.put(None)
            while self._awaited:
                self._awaited.popleft().set_result(end)


@dataclasses.dataclass
class _Pending:
    request: Message
    answer: _Answer
    slots: int


class Stream:
    """Good for one run of `results` or `results_async`.

    They yield a Result for each array, or with `branches` a list of them. In a forked process they
    raise, and leave alone the locks and the call, whose threads stayed in the parent.
    """

    def __init__(
        self,
        connection: Connection,
        limits: KnownLimits,
        new_call: Callable[[], RetryingCall],
        steps: Steps | None,
        branches: Iterable[Steps] | None,
    ) -> None:
        self._connection = connection
        self._limits = limits
        self._new_call = new_call
        self._steps = Steps() if steps is None else steps
        self._branches = checked_branches(branches)
        # Guards the two below.
        self._lock = threading.Lock()
        self._rpc: _StreamRpc | None = None
        self._closed = False

    def results(self, arrays: Iterable[ArrayLike]) -> Generator[Any, None, None]:
        _fork.start_using(self)
        in_flight: queue.SimpleQueue[_Pending | BaseException | None] = queue.SimpleQueue()
        read_ahead = threading.Semaphore(_READ_AHEAD_SLOTS)

        def feed() -> None:
            try:
                for x in arrays:
                    in_flight.put(pending := self._submit(x))
                    for _ in range(pending.slots):
                        read_ahead.acquire()
                    if self._closed:
                        break
                in_flight.put(None)
            except BaseException as error:
                in_flight.put(error)

        threading.Thread(target=feed, name="spectrad feeder", daemon=True).start()
        try:
            while pending := _checked(in_flight.get()):
                call = self._new_call()
                try:
                    pending.answer.result(call.seconds_left())
                except TimeoutError:
                    raise self._connection.timed_out() from None
                results = _procedures.run(self._finish(pending, call), self._connection)
                yield results if self._branches else results[0]
                _fork.check_grpc_works()
                read_ahead.release(pending.slots)
        finally:
            if not _fork.grpc_is_inherited():
                self._close()
                read_ahead.release(_READ_AHEAD_SLOTS)

    async def results_async(
        self, arrays: Iterable[ArrayLike] | AsyncIterable[ArrayLike]
    ) -> AsyncGenerator[Any, None]:
        _fork.start_using(self)
        in_flight: asyncio.Queue[_Pending | BaseException | None] = asyncio.Queue()
        read_ahead = asyncio.Semaphore(_READ_AHEAD_SLOTS)

        async def submit(x: ArrayLike) -> None:
            in_flight.put_nowait(pending := self._submit(x))
            for _ in range(pending.slots):
                await read_ahead.acquire()

        async def feed() -> None:
            try:
                if isinstance(arrays, AsyncIterable):
                    async for x in arrays:
                        await submit(x)
                else:
                    for x in arrays:
                        await submit(x)
                in_flight.put_nowait(None)
            except BaseException as error:
                in_flight.put_nowait(error)

        feeder = asyncio.create_task(feed())
        try:
            while pending := _checked(await in_flight.get()):
                call = self._new_call()
                if not pending.answer.done():
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(call.seconds_left()):
                            await asyncio.wrap_future(pending.answer)
                if not pending.answer.done():
                    raise self._connection.timed_out()
                results = await _procedures.run_async(self._finish(pending, call), self._connection)
                yield results if self._branches else results[0]
                _fork.check_grpc_works()
                for _ in range(pending.slots):
                    read_ahead.release()
        finally:
            if not _fork.grpc_is_inherited():
                self._close()
                feeder.cancel()

    def _submit(self, x: ArrayLike) -> _Pending:
        # The source may fill its buffer again before a retry needs it.
        request = request_for(np.array(x), self._steps, self._branches)
        size = _pieces.bytes_of(request)
        pending = _Pending(request, _new_answer(), min(1 + (size >> 20), _READ_AHEAD_SLOTS // 2))
        if size <= self._limits.message_bytes and (rpc := self._open_rpc()):
            rpc.send(_wire.encode("ComputeStreamRequest", {"request": request}), pending.answer)
        else:
            pending.answer.set_result(None)
        return pending

    def _finish(self, pending: _Pending, call: RetryingCall) -> Procedure[list[Result]]:
        """Decodes the answer that has come, or else makes the request again."""
        outcome = pending.answer.result()
        failed = None
        try:
            if isinstance(outcome, bytes):
                return _wire.decode_results(outcome, pending.request, streamed=True)
            # The RPC's end answers all of its requests, but only the first waits before its retry.
            if self._rpc and self._rpc.end and outcome is self._rpc.end:
                raise self._rpc.end
        except UnavailableError as error:
            failed = error
        except ResourceExhaustedError:
            pass
        results = yield from call.compute(pending.request, failed)
        with self._lock:
            # The server is back, so the next array may open another RPC.
            if self._rpc and self._rpc.end:
                self._rpc = None
        return results

    def _open_rpc(self) -> _StreamRpc | None:
        with self._lock:
            if not self._closed and self._rpc is None:
                self._rpc = _StreamRpc(self._connection)
            return None if self._closed else self._rpc

    def _close(self) -> None:
        with self._lock:
            self._closed = True
        if self._rpc:
            self._rpc.close()
        _fork.stop_using(self)


def _checked(item: _Pending | BaseException | None) -> _Pending | None:
    """Raises the feeder's exception when its turn comes."""
    if isinstance(item, BaseException):
        raise item
    return item
