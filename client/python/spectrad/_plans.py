"""Work that needs the server, written once for blocking and for asynchronous callers.

A plan is a generator. It yields a Call or a Pause, and is sent the response, or has the call's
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
class Call:
    method: str
    request: bytes
    timeout: float | None


@dataclasses.dataclass
class Pause:
    seconds: float


Plan: TypeAlias = Generator[Call | Pause, bytes, T]


def _resume(plan: Plan[Any], outcome: Any) -> Call | Pause:
    return plan.throw(outcome) if isinstance(outcome, Error) else plan.send(outcome)


def run(plan: Plan[T], connection: Connection) -> T:
    outcome = None
    while True:
        try:
            wish = _resume(plan, outcome)
        except StopIteration as end:
            result: T = end.value
            return result
        if isinstance(wish, Pause):
            outcome = None
            time.sleep(wish.seconds)
        else:
            outcome = _call(wish, connection)
        # The result can then take the request's memory.
        del wish


async def run_async(plan: Plan[T], connection: Connection) -> T:
    outcome = None
    while True:
        try:
            wish = _resume(plan, outcome)
        except StopIteration as end:
            result: T = end.value
            return result
        if isinstance(wish, Pause):
            outcome = None
            await asyncio.sleep(wish.seconds)
        else:
            outcome = await _call_async(wish, connection)
        del wish


def _call(call: Call, connection: Connection) -> Any:
    try:
        with connection.method(call.method) as method:
            return method(call.request, call.timeout, connection.metadata)
    except grpc.RpcError as failure:
        return connection.explain(failure)


async def _call_async(call: Call, connection: Connection) -> Any:
    # grpc.aio would tie the client to one event loop.
    ended: concurrent.futures.Future[None] = concurrent.futures.Future()
    ended.set_running_or_notify_cancel()
    try:
        with connection.method(call.method) as method:
            rpc = method.future(call.request, call.timeout, connection.metadata)
            rpc.add_done_callback(lambda _: ended.set_result(None))
            try:
                await asyncio.wrap_future(ended)
            finally:
                if not _fork.grpc_is_inherited():
                    rpc.cancel()
        return rpc.result()
    except grpc.RpcError as failure:
        return connection.explain(failure)
