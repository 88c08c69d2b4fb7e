"""Work that needs the server, written once for blocking and for asynchronous callers.

A procedure is a generator. It yields an Action wherever it would block, and is sent the action's
result, or has its exception thrown into it. `run` and `run_async` carry it out.
"""

import abc
import asyncio
import concurrent.futures
import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeAlias, TypeVar

from spectrad import _fork, _threads

T = TypeVar("T")

# An event loop can wait while fewer bytes than this are copied.
_BRIEF_BYTES = 1 << 20


class Action(abc.ABC):
    @abc.abstractmethod
    def run(self) -> Any: ...

    @abc.abstractmethod
    async def run_async(self) -> Any: ...

    def run_until(self, cancelled: concurrent.futures.Future[None]) -> Any:
        """As `run`, but one that waits for the server ends early once `cancelled` is done."""
        return self.run()


Procedure: TypeAlias = Generator[Action, Any, T]


def run(procedure: Procedure[T], cancelled: concurrent.futures.Future[None] | None = None) -> T:
    resume: Callable[[Any], Action] = procedure.send
    outcome = None
    while True:
        try:
            action = resume(outcome)
        except StopIteration as end:
            result: T = end.value
            return result
        finally:
            # An exception's traceback would hold this frame, and so the exception, in a cycle.
            outcome = None
        try:
            resume = procedure.send
            outcome = action.run() if cancelled is None else action.run_until(cancelled)
        except BaseException as error:
            resume, outcome = procedure.throw, error
        # Free the request's bytes before the result is allocated.
        del action


async def run_async(procedure: Procedure[T]) -> T:
    resume: Callable[[Any], Action] = procedure.send
    outcome = None
    while True:
        try:
            action = resume(outcome)
        except StopIteration as end:
            result: T = end.value
            return result
        finally:
            outcome = None
        try:
            resume, outcome = procedure.send, await action.run_async()
        except BaseException as error:
            resume, outcome = procedure.throw, error
        del action


def seconds_until(deadline: float) -> float | None:
    """A timeout for a deadline on time.monotonic's clock."""
    left = max(deadline - time.monotonic(), 0)
    # A timeout of centuries overflows in gRPC and in locks.
    return left if left < 1e9 else None


async def outlast_cancellation(future: asyncio.Future[Any]) -> None:
    """Waits for the future even if the task is cancelled, and only then raises that."""
    cancelled = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled


@dataclasses.dataclass
class Pause(Action):
    seconds: float

    def run(self) -> None:
        time.sleep(self.seconds)

    async def run_async(self) -> None:
        await asyncio.sleep(self.seconds)


@dataclasses.dataclass
class Wait(Action):
    """Gives whether the future was done by the deadline."""

    future: concurrent.futures.Future[Any]
    deadline: float

    def run(self) -> bool:
        with contextlib.suppress(TimeoutError):
            self.future.exception(seconds_until(self.deadline))
        return self.future.done()

    async def run_async(self) -> bool:
        if not self.future.done():
            done, notify = thread_signal()
            self.future.add_done_callback(notify)
            await asyncio.wait([done], timeout=seconds_until(self.deadline))
        return self.future.done()


def thread_signal() -> tuple[asyncio.Future[None], Callable[..., None]]:
    """A future of the running loop, and a function with which any thread can complete it."""
    loop = asyncio.get_running_loop()
    future = loop.create_future()

    def notify(*_: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop is closed.
            loop.call_soon_threadsafe(complete, future)

    return future, notify


def complete(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


@dataclasses.dataclass
class Work(Action):
    """Calls a function that goes through `size` bytes. Once begun, it is always waited for."""

    function: Callable[[], Any]
    size: int

    def run(self) -> Any:
        return self.function()

    async def run_async(self) -> Any:
        if self.size < _BRIEF_BYTES:
            return self.function()
        future = asyncio.get_running_loop().run_in_executor(None, self.function)
        await outlast_cancellation(future)
        return future.result()


@dataclasses.dataclass
class OffEventLoop(Action):
    """Runs a procedure that moves `size` bytes, and whose actions are brief or can be cancelled.

    For an event loop, another thread runs all of a large one. The loop would otherwise make gRPC's
    copies and writes for one piece after another, and wait for the GIL between any two actions.
    """

    procedure: Procedure[Any]
    size: int

    def run(self) -> Any:
        return run(self.procedure)

    async def run_async(self) -> Any:
        if self.size < _BRIEF_BYTES:
            return await run_async(self.procedure)
        ended, notify = thread_signal()
        cancelled: concurrent.futures.Future[None] = _threads.new_future()
        results: list[Any] = []
        failures: list[BaseException] = []

        def task() -> None:
            try:
                results.append(run(self.procedure, cancelled))
            except BaseException as error:
                failures.append(error)
            notify()

        if not _threads.post(task, optional=True):
            return await run_async(self.procedure)
        try:
            await asyncio.shield(ended)
        except BaseException as error:
            # In a forked process, the thread and its call have stayed with the parent.
            if not _fork.grpc_is_inherited():
                cancelled.set_result(None)
                if isinstance(error, asyncio.CancelledError):
                    # The thread may be writing to the caller's arrays.
                    await outlast_cancellation(ended)
            raise
        if failures:
            raise failures.pop()
        return results.pop()


@dataclasses.dataclass
class Together(Action):
    """Runs procedures side by side. It ends only when all have, and they must raise no Error."""

    procedures: Sequence[Procedure[None]]

    def run(self) -> None:
        _threads.run_together([functools.partial(run, each) for each in self.procedures])

    async def run_async(self) -> None:
        await asyncio.gather(*map(run_async, self.procedures), return_exceptions=True)
