"""Gets one request computed: within a deadline, with retries, and in pieces if it must."""

import contextlib
import dataclasses
import math
import random
import time

from spectrad import _results, _rows, _wire
from spectrad._errors import CutOffError, ResourceExhaustedError, UnavailableError, error_for
from spectrad._plans import Call, Pause, Plan
from spectrad._results import Description, Result
from spectrad._wire import Message

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 1.0
# What a gRPC message can hold, less room for the fields around the arrays.
_LARGEST_MESSAGE_BYTES = 2**31 - 2**17
# Larger pieces are no faster, and take more memory at both ends.
_PIECE_BYTES = 64 << 20

# The program's own random numbers must not depend on retries, nor the pauses on its seed.
_jitter = random.SystemRandom()


@dataclasses.dataclass
class MessageLimit:
    """A server's limit as last heard. Until then, a size that is cheaper to try than to ask for."""

    size: int = 1 << 20


def result_count(request: Message) -> int:
    return len(request.get("branches", ())) or 1


class Errand:
    """One call by the user, whose deadline covers all the RPCs that it takes."""

    def __init__(self, limit: MessageLimit, timeout: float | None, retry_for: float) -> None:
        self._limit = limit
        self._deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        self._retry_for = retry_for

    def seconds_left(self) -> float | None:
        left = max(self._deadline - time.monotonic(), 0)
        # A timeout of centuries overflows in gRPC and in locks.
        return left if left < 1e9 else None

    def describe(self) -> Plan[Description]:
        return self._learn((yield from self._call("Describe", b"")))

    def compute(
        self, request: Message, failed: UnavailableError | None = None
    ) -> Plan[list[Result]]:
        """A result for each branch, or else one. `failed` is how an earlier attempt ended."""
        size = _rows.bytes_of(request)
        if failed:
            with contextlib.suppress(ResourceExhaustedError):
                yield from self._raise_hidden_refusal(failed, size)
                yield self._pause_after(failed, _FIRST_PAUSE_SECONDS, time.monotonic())
        if size > self._limit.size:
            yield from self.describe()
        if size > self._limit.size:
            if not (axis := _rows.find_axis(request)):
                raise error_for(
                    "RESOURCE_EXHAUSTED",
                    f"a request of {size} bytes cannot be cut into smaller rows, but the server's "
                    f"--max_message_bytes is {self._limit.size}",
                )
        else:
            try:
                return (yield from self._compute_whole(request))
            except ResourceExhaustedError:
                # Only the server knows how large the response would be.
                if not (axis := _rows.find_axis(request)):
                    raise
            yield from self.describe()
        return (yield from self._compute_in_pieces(request, axis))

    def _compute_whole(self, request: Message) -> Plan[list[Result]]:
        response = yield from self._call(
            "Compute", _wire.encode("ComputeRequest", request), _rows.bytes_of(request)
        )
        return _wire.decode_results(response, result_count(request))

    def _compute_in_pieces(self, request: Message, axis: _rows.RowAxis) -> Plan[list[Result]]:
        # The first row goes alone, to show the size of a row's results.
        first = yield from self.compute(axis.cut(request, 0, 1))
        results = axis.allocate(first)
        axis.place(first, results, 0)
        executions = [first[0].execution]

        fixed = _rows.bytes_of(axis.cut(request, 0, 0))
        sent = _rows.bytes_of(axis.cut(request, 0, 1)) - fixed
        received = sum(x.nbytes for result in first for x in _rows.arrays_of(result).values())
        count = min(
            (self._limit.size - fixed) // max(sent, 1),
            self._limit.size // max(received, 1),
            max(_PIECE_BYTES, fixed) // max(sent, received, 1),
        )
        start = 1
        while start < axis.length:
            count = max(min(count, axis.length - start), 1)
            piece = axis.cut(request, start, start + count)
            if count == 1:
                # A row that is too large may have rows of its own.
                part = yield from self.compute(piece)
            else:
                try:
                    part = yield from self._compute_whole(piece)
                except ResourceExhaustedError:
                    count //= 2
                    continue
            axis.place(part, results, start)
            executions.append(part[0].execution)
            start += count
        execution = _results.combined(executions)
        return [dataclasses.replace(result, execution=execution) for result in results]

    def _call(self, method: str, request: bytes, array_bytes: int = 0) -> Plan[bytes]:
        backoff = _FIRST_PAUSE_SECONDS
        first_failure = None
        while True:
            try:
                return (yield Call(method, request, self.seconds_left()))
            except UnavailableError as error:
                # Its traceback would hold this frame, and so the request, in a cycle.
                failed = error.with_traceback(None)
            first_failure = first_failure or time.monotonic()
            if method != "Describe":
                yield from self._raise_hidden_refusal(failed, array_bytes)
            yield self._pause_after(failed, backoff, first_failure)
            backoff = min(2 * backoff, _LONGEST_PAUSE_SECONDS)

    def _raise_hidden_refusal(self, failed: UnavailableError, array_bytes: int) -> Plan[None]:
        """HAProxy 2.6 cuts a call off if the server refuses it in mid-upload, for token or size.

        The question may reach another server, or none, so every cut-off needs its own.
        """
        if not isinstance(failed, CutOffError):
            return
        with contextlib.suppress(UnavailableError):
            self._learn((yield Call("Describe", b"", self.seconds_left())))
            if array_bytes > self._limit.size:
                raise error_for(
                    "RESOURCE_EXHAUSTED",
                    f"the request has {array_bytes} bytes, but the server's --max_message_bytes "
                    f"is {self._limit.size}",
                )

    def _learn(self, response: bytes) -> Description:
        description = _wire.decode_description(response)
        self._limit.size = min(description.max_message_bytes, _LARGEST_MESSAGE_BYTES)
        return description

    def _pause_after(self, error: UnavailableError, backoff: float, first_failure: float) -> Pause:
        """Raises `error` if the next attempt would come too late."""
        seconds = backoff * _jitter.uniform(0.8, 1.2) if error.pushback is None else error.pushback
        if time.monotonic() + seconds >= min(first_failure + self._retry_for, self._deadline):
            raise error.with_traceback(None)
        return Pause(seconds)
