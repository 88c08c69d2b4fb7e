"""The blocking client and the asynchronous one."""

from __future__ import annotations

import math
import time
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Callable,
    Coroutine,
    Generator,
    Hashable,
    Iterable,
)
from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from spectrad import _convolutions, _help, _procedures, _transforms
from spectrad._arrays import Array
from spectrad._errors import Error, UnavailableError
from spectrad._kept import Kept
from spectrad._lazy.following import Follower
from spectrad._operations import Operations
from spectrad._procedures import Procedure
from spectrad._results import Description, Result
from spectrad._retrying_call import RetryingCall
from spectrad._steps import Steps
from spectrad._transforms import Transform


class Client(
    Operations[
        Array,
        tuple[Array, Array],
        tuple[Array, Array, Array],
        Result,
        list[Result],
        Description,
        Kept,
    ]
):
    """A connection to a spectrad server. Threads may share it.

    Arrays may have any layout and byte order, and are never changed. A large one goes in pieces,
    cut along an axis that the operation leaves alone. On the server's host they travel through
    shared memory, and elsewhere over gRPC. A call that fails raises spectrad.Error.

    A pickle holds the options, with the token and the contents of the TLS files, and gives a client
    with a connection of its own. A forked process can go on using it through shared memory. Without
    that, its calls raise RuntimeError if the parent had a connection.
    """

    @overload
    def stream(
        self, arrays: Iterable[ArrayLike], steps: Steps
    ) -> Generator[Result, None, None]: ...

    @overload
    def stream(
        self, arrays: Iterable[ArrayLike], steps: Steps | None = None, *, branches: Iterable[Steps]
    ) -> Generator[list[Result], None, None]: ...

    @_help.arguments(_help.STREAM)
    def stream(
        self,
        arrays: Iterable[ArrayLike],
        steps: Steps | None = None,
        *,
        branches: Iterable[Steps] | None = None,
    ) -> Generator[Result | list[Result], None, None]:
        """Runs `steps` on each of `arrays`, and yields the results in order.

        Another thread reads `arrays`, up to 64 of them or 64 MiB ahead.
        The timeout holds for each result. The first failure is raised in its turn, and ends the
        stream.
        """
        return self._new_stream(steps, branches).results(arrays)

    @_help.arguments(_help.FOLLOW)
    def follow(
        self, function: Callable[..., Any], blocks: Iterable[ArrayLike]
    ) -> Generator[Any, None, None]:
        """Runs a function on each block of a signal, and yields the results, with no seams.

        The filters of spectrad.signal go on where they stopped. If they still hold samples when the
        source ends, one more result has those. The timeout holds for each block.
        """
        follower = Follower(function)
        for block in blocks:
            yield self._run(follower.advance, block)
        yield from self._run(follower.finish)

    def close(self) -> None:
        """Ends the connection, and any calls on it."""
        self._transports.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _without_retries(self, seconds: float) -> Self:
        """A client on the same connection that never retries, and waits at most this long."""
        other = self.with_timeout(min(seconds, self._timeout or seconds))
        other._retry_for = 0
        return other

    def _run(self, make_procedure: Callable[..., Procedure[Any]], *arguments: Any) -> Any:
        return _procedures.run(make_procedure(self._new_call(), *arguments))

    def _run_transform(
        self,
        check: Callable[..., Transform],
        kind: str,
        x: ArrayLike,
        options: tuple[Any, ...],
        out: Array | None,
    ) -> Array:
        signature = None
        if type(x) is np.ndarray:
            signature = _transforms.known_signature(check, kind, x, options)
        if not isinstance(call := self._repeat(signature, (x,), out), RetryingCall):
            return call
        return _procedures.run(_transforms.compute(call, check, kind, x, options, out))

    def _run_convolution(self, args: tuple[Any, ...], out: Array | None) -> Array:
        signature = _convolutions.known_signature(*args)
        if not isinstance(call := self._repeat(signature, args[:2], out), RetryingCall):
            return call
        return _procedures.run(_convolutions.compute(call, args, out))

    def _repeat(
        self, signature: Hashable, inputs: tuple[Any, ...], out: Array | None
    ) -> Array | RetryingCall:
        """A request that has been through shared memory before skips all that it can.

        Gives its result, or else the call with which to go the long way.
        """
        local = self._transports.local
        deadline = math.inf if self._timeout is None else time.monotonic() + self._timeout
        failure = None
        if local and signature:
            try:
                if (result := local.repeat(signature, inputs, out, deadline)) is not None:
                    return result
            except Error as error:
                if error.is_stale:
                    pass
                elif isinstance(error, UnavailableError):
                    failure = error.with_traceback(None)
                else:
                    raise
        call = self._new_call()
        call.deadline, call.earlier_failure = deadline, failure
        return call


class AsyncClient(
    Operations[
        Coroutine[Any, Any, Array],
        Coroutine[Any, Any, tuple[Array, Array]],
        Coroutine[Any, Any, tuple[Array, Array, Array]],
        Coroutine[Any, Any, Result],
        Coroutine[Any, Any, list[Result]],
        Coroutine[Any, Any, Description],
        Coroutine[Any, Any, Kept],
    ]
):
    """As Client, for asyncio: await each call. Cancelling its task cancels it on the server.

    Any number of tasks, event loops and threads may share it.
    """

    @overload
    def stream(
        self, arrays: Iterable[ArrayLike] | AsyncIterable[ArrayLike], steps: Steps
    ) -> AsyncGenerator[Result, None]: ...

    @overload
    def stream(
        self,
        arrays: Iterable[ArrayLike] | AsyncIterable[ArrayLike],
        steps: Steps | None = None,
        *,
        branches: Iterable[Steps],
    ) -> AsyncGenerator[list[Result], None]: ...

    @_help.arguments(_help.STREAM)
    def stream(
        self,
        arrays: Iterable[ArrayLike] | AsyncIterable[ArrayLike],
        steps: Steps | None = None,
        *,
        branches: Iterable[Steps] | None = None,
    ) -> AsyncGenerator[Result | list[Result], None]:
        """Runs `steps` on each of `arrays`, and yields the results in order, for `async for`.

        A task of the running loop reads `arrays`, up to 64 of them or 64 MiB ahead.
        The timeout holds for each result. The first failure is raised in its turn, and ends the
        stream.
        """
        return self._new_stream(steps, branches).results_async(arrays)

    @_help.arguments(_help.FOLLOW)
    async def follow(
        self, function: Callable[..., Any], blocks: Iterable[ArrayLike] | AsyncIterable[ArrayLike]
    ) -> AsyncGenerator[Any, None]:
        """Runs a function on each block of a signal, and yields the results, for `async for`.

        The filters of spectrad.signal go on where they stopped. If they still hold samples when the
        source ends, one more result has those. The timeout holds for each block.
        """
        follower = Follower(function)
        if isinstance(blocks, AsyncIterable):
            async for block in blocks:
                yield await self._run(follower.advance, block)
        else:
            for block in blocks:
                yield await self._run(follower.advance, block)
        for result in await self._run(follower.finish):
            yield result

    async def close(self) -> None:
        """Ends the connection, and any calls on it."""
        self._transports.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _run(self, make_procedure: Callable[..., Procedure[Any]], *arguments: Any) -> Any:
        return await _procedures.run_async(make_procedure(self._new_call(), *arguments))
