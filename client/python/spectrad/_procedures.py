"""Work that needs the server, written once for blocking and for asynchronous callers.

A procedure is a generator. It yields an Rpc or a Pause, and is sent the response, or has the call's
Error thrown into it. `run` and `run_async` carry it out.
"""

import asyncio
import concurrent.futures
import dataclasses
import time
from collections.abc import Generator
from typing import Any, TypeAlias, TypeVar

import grpc  # type: ignore[import-untyped]

from spectrad import _fork
from spectrad._connection import Connection
from spectrad._errors import Error

T = TypeVar("T")


@dataclasses.dataclass
class Rpc:
    method: str
    request: bytes
    timeout: float | None


@dataclasses.dataclass
class Pause:
    seconds: float


Procedure: TypeAlias = Generator[Rpc | Pause, bytes, T]


def _resume(procedure: Procedure[Any], outcome: Any) -> Rpc | Pause:
    return procedure.throw(outcome) if isinstance(outcome, Error) else procedure.send(outcome)


def run(procedure: Procedure[T], connection: Connection) -> T:
    outcome = None
    while True:
        try:
            action = _resume(procedure, outcome)
        except StopIteration as end:
            result: T = end.value
            return result
        if isinstance(action, Pause):
            outcome = None
            time.sleep(action.seconds)
        else:
            outcome = _send(action, connection)
        # Free the request's bytes before the result is allocated.
        del action


async def run_async(procedure: Procedure[T], connection: Connection) -> T:
    outcome = None
    while True:
        try:
            action = _resume(procedure, outcome)
        except StopIteration as end:
            result: T = end.value
            return result
        if isinstance(action, Pause):
            outcome = None
            await asyncio.sleep(action.seconds)
        else:
            outcome = await _send_async(action, connection)
        del action


def _send(rpc: Rpc, connection: Connection) -> Any:
    try:
        with connection.method(rpc.method) as method:
            return method(rpc.request, rpc.timeout, connection.metadata)
    except grpc.RpcError as failure:
        return connection.error_from(failure)


async def _send_async(rpc: Rpc, connection: Connection) -> Any:
    # grpc.aio would tie the client to one event loop.
    ended: concurrent.futures.Future[None] = concurrent.futures.Future()
    ended.set_running_or_notify_cancel()
    try:
        with connection.method(rpc.method) as method:
            future = method.future(rpc.request, rpc.timeout, connection.metadata)
            future.add_done_callback(lambda _: ended.set_result(None))
            try:
                await asyncio.wrap_future(ended)
            finally:
                if not _fork.grpc_is_inherited():
                    future.cancel()
        return future.result()
    except grpc.RpcError as failure:
        return connection.error_from(failure)
