"""Many arrays with the same steps, and their results in order.

A feeder thread or task reads the source ahead of the results and sends its arrays, so a slow source
holds back no result. Over gRPC they share one ComputeStream call. If a request is too large, or the
server is busy or gone, it is made again as an ordinary call, which cuts and retries. Through shared
memory each is an ordinary call from the start, and several run at once.
"""

import asyncio
import collections
import concurrent.futures
import contextlib
import dataclasses
import math
import os
import queue
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable
from typing import Any, TypeAlias

import grpc  # type: ignore[import-untyped]
from numpy.typing import ArrayLike

from spectrad import _fork, _kept, _procedures, _threads, _wire
from spectrad._connection import Connection
from spectrad._errors import Error, ResourceExhaustedError, UnavailableError, error_for
from spectrad._jobs import Job
from spectrad._local_socket import Kind
from spectrad._procedures import Procedure, Wait, Work
from spectrad._results import Result
from spectrad._retrying_call import RetryingCall
from spectrad._steps import Steps, checked_branches, request_for
from spectrad._transports import Transports

# How far the feeder may run ahead. A request takes a slot for each MiB, and at most half of them.
_READ_AHEAD_SLOTS = 64

# How many of a stream's calls through shared memory run at once.
_CALLS_AT_ONCE = 8

# Over gRPC: a response, or why the stream ended without it, or None for a request that was not
# sent. Through shared memory: the results.
_Answer: TypeAlias = concurrent.futures.Future[bytes | Error | list[Result] | None]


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
    job: Job
    answer: _Answer
    slots: int


class Stream:
    """Good for one run of `results` or `results_async`.

    They yield a Result for each array, or with `branches` a list of them. In a forked process they
    raise, and leave alone the locks and the call, whose threads stayed in the parent.
    """

    def __init__(
        self,
        transports: Transports,
        new_call: Callable[[], RetryingCall],
        steps: Steps | None,
        branches: Iterable[Steps] | None,
    ) -> None:
        self._transports = transports
        self._connection = transports.connection
        self._new_call = new_call
        self._steps = Steps() if steps is None else steps
        self._branches = checked_branches(branches)
        self._workers = _threads.WorkQueue(_CALLS_AT_ONCE)
        self._process = 0
        # Guards the three below.
        self._lock = threading.RLock()
        self._rpc: _StreamRpc | None = None
        self._calls: set[RetryingCall] = set()
        self._closed = False

    def results(self, arrays: Iterable[ArrayLike]) -> Generator[Any, None, None]:
        self._process = os.getpid()
        in_flight: queue.SimpleQueue[_Pending | BaseException | None] = queue.SimpleQueue()
        read_ahead = threading.Semaphore(_READ_AHEAD_SLOTS)

        def feed() -> None:
            try:
                for x in arrays:
                    in_flight.put(pending := _procedures.run(self._submit(x)))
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
                results = _procedures.run(self._finish(pending))
                yield results if self._branches else results[0]
                self._check_process()
                read_ahead.release(pending.slots)
        finally:
            if os.getpid() == self._process:
                self._close()
                read_ahead.release(_READ_AHEAD_SLOTS)

    async def results_async(
        self, arrays: Iterable[ArrayLike] | AsyncIterable[ArrayLike]
    ) -> AsyncGenerator[Any, None]:
        self._process = os.getpid()
        in_flight: asyncio.Queue[_Pending | BaseException | None] = asyncio.Queue()
        read_ahead = asyncio.Semaphore(_READ_AHEAD_SLOTS)

        async def submit(x: ArrayLike) -> None:
            in_flight.put_nowait(pending := await _procedures.run_async(self._submit(x)))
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
                results = await _procedures.run_async(self._finish(pending))
                yield results if self._branches else results[0]
                self._check_process()
                for _ in range(pending.slots):
                    read_ahead.release()
        finally:
            if os.getpid() == self._process:
                self._close()
                feeder.cancel()

    def _submit(self, x: ArrayLike) -> Procedure[_Pending]:
        # The source may fill its buffer again before the call or its retry needs it.
        copy = yield Work(lambda: _kept.frozen(x), getattr(x, "nbytes", 0))
        job = Job(request_for(copy, self._steps, self._branches))
        slots = min(1 + (job.size >> 20), _READ_AHEAD_SLOTS // 2)
        call = self._new_call()
        if (yield from self._transports.avoids_grpc(call.deadline)):
            # Its timeout begins only when the consumer waits for it.
            call.deadline, call.kind = math.inf, Kind.STREAM_COMPUTE
            with self._lock:
                self._calls.add(call)
            return _Pending(job, self._workers.submit(lambda: self._run(call, job)), slots)
        answer: _Answer = _threads.new_future()
        if job.size <= self._transports.grpc.message_bytes and (rpc := self._open_rpc()):
            message = {"request": job.request}
            rpc.send(_wire.encode("ComputeStreamRequest", message, job.form_of), answer)
        else:
            answer.set_result(None)
        return _Pending(job, answer, slots)

    def _run(self, call: RetryingCall, job: Job) -> bytes | Error | list[Result] | None:
        try:
            return None if self._closed else _procedures.run(call.compute(job.request))
        finally:
            with self._lock:
                self._calls.discard(call)

    def _finish(self, pending: _Pending) -> Procedure[list[Result]]:
        """Waits for the answer and decodes it, or else makes the request again."""
        call, job = self._new_call(), pending.job
        if not (pending.answer.done() or (yield Wait(pending.answer, call.deadline))):
            raise self._connection.timed_out()
        if isinstance(outcome := pending.answer.result(), list):
            return outcome
        try:
            if isinstance(outcome, bytes):
                decoded = _wire.decode_results(outcome, job.request, streamed=True)
                return (yield from job.receive(*decoded)).results()
            # The RPC's end answers all of its requests, but only the first waits before its retry.
            if self._rpc and self._rpc.end and outcome is self._rpc.end:
                raise self._rpc.end
        except UnavailableError as error:
            call.earlier_failure = error
        except Error as error:
            if not isinstance(error, ResourceExhaustedError) and error.reason != "NOT_KEPT":
                raise
        results = yield from call.compute(job.request)
        with self._lock:
            # The server is back, so the next array may open another RPC.
            if self._rpc and self._rpc.end:
                self._rpc = None
        return results

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            raise _fork.ForkError(
                "this process was forked after the stream began: begin another stream, or start "
                "processes with multiprocessing's 'spawn' or 'forkserver' method"
            )

    def _open_rpc(self) -> _StreamRpc | None:
        with self._lock:
            if not self._closed and self._rpc is None:
                _fork.start_using(self)
                self._rpc = _StreamRpc(self._connection)
            return None if self._closed else self._rpc

    def _close(self) -> None:
        with self._lock:
            self._closed = True
            calls = list(self._calls)
        for call in calls:
            call.abandon()
        if self._rpc:
            self._rpc.close()
        _fork.stop_using(self)


def _checked(item: _Pending | BaseException | None) -> _Pending | None:
    """Raises the feeder's exception when its turn comes."""
    if isinstance(item, BaseException):
        raise item
    return item
