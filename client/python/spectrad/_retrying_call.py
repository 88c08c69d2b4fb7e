"""Gets one request computed: within a deadline, with retries, and in pieces if it must."""

import contextlib
import math
import random
import time
from typing import Any

from spectrad import _pieces, _wire
from spectrad._errors import CutOffError, Error, ResourceExhaustedError, UnavailableError, error_for
from spectrad._procedures import Pause, Procedure, Rpc
from spectrad._results import Description, Result
from spectrad._wire import Message

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 1.0
_CACHED_EXPLANATIONS = 32
# Explanations expire, so that a client follows a server that restarts with other limits.
_EXPLANATION_SECONDS = 60.0

# The program's own random numbers must not depend on retries, nor the pauses on its seed.
_jitter = random.SystemRandom()


class KnownLimits:
    """What a client has learnt of its server's limits. Thread-safe. A pickle starts afresh."""

    def __init__(self) -> None:
        # Until a server describes itself, the size above which asking costs less than trying.
        self.message_bytes = 1 << 20
        # The latest large requests: each one's size, ExplainRequest, expiry and ExplainResponse.
        self._explained: tuple[tuple[int, bytes, float, Any], ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return KnownLimits, ()

    def explanation_of(self, request: Message, size: int) -> Any:
        """Or None. The size rules out ordinary calls before anything is encoded."""
        for known_size, key, expiry, explanation in self._explained:
            if size == known_size and time.monotonic() < expiry and key == _wire.outline(request):
                return explanation
        return None

    def remember(self, request: Message, size: int, explanation: Any) -> None:
        entry = size, _wire.outline(request), time.monotonic() + _EXPLANATION_SECONDS, explanation
        self._explained = (entry, *self._explained)[:_CACHED_EXPLANATIONS]


class RetryingCall:
    """One call by the user, whose deadline covers all the RPCs that it takes."""

    def __init__(self, limits: KnownLimits, timeout: float | None, retry_for: float) -> None:
        self._limits = limits
        self._deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        self._retry_for = retry_for

    def seconds_left(self) -> float | None:
        left = max(self._deadline - time.monotonic(), 0)
        # A timeout of centuries overflows in gRPC and in locks.
        return left if left < 1e9 else None

    def describe(self) -> Procedure[Description]:
        return self._learn((yield from self._send("Describe", b"")))

    def compute(
        self, request: Message, failed: UnavailableError | None = None
    ) -> Procedure[list[Result]]:
        """A result for each branch, or else one. `failed` is how an earlier attempt ended."""
        size = _pieces.bytes_of(request)
        if failed:
            with contextlib.suppress(ResourceExhaustedError):
                yield from self._raise_hidden_refusal(failed, size)
                yield self._pause_after(failed, _FIRST_PAUSE_SECONDS, time.monotonic())
        if (explanation := self._limits.explanation_of(request, size)) is None:
            try:
                return (yield from self._compute_whole(request, size))
            except ResourceExhaustedError as refusal:
                # gRPC refuses a message far over the server's limit by itself, and gives no reason.
                if refusal.reason not in (None, "MESSAGE_LIMIT", "MEMORY_LIMIT"):
                    raise
                if (explanation := (yield from self._explain(request, size))) is None:
                    raise
        cut = _pieces.Cut(request, explanation)
        for start in cut.starts:
            # This cuts again a single row that is too large, or a piece from a stale explanation.
            cut.join(start, (yield from self.compute(cut.piece(start))))
        return cut.results()

    def _compute_whole(self, request: Message, size: int) -> Procedure[list[Result]]:
        # The server may have changed since it gave its limit, so ask again before relying on that.
        if size > self._limits.message_bytes:
            yield from self.describe()
            self._check_size(size)
        response = yield from self._send("Compute", _wire.encode("ComputeRequest", request), size)
        return _wire.decode_results(response, request)

    def _explain(self, request: Message, size: int) -> Procedure[Any]:
        """None if the server is too old, or has higher limits than the one that refused."""
        if size <= self._limits.message_bytes:
            # Learn the limit, to spare later calls an upload that is refused.
            yield from self.describe()
        try:
            response = yield from self._send("Explain", _wire.outline(request))
        except Error as error:
            if error.code == "UNIMPLEMENTED":
                return None
            raise error from None
        explanation = _wire.parse("ExplainResponse", response)
        if not explanation.row_axes:
            return None
        self._limits.remember(request, size, explanation)
        return explanation

    def _send(self, method: str, request: bytes, array_bytes: int = 0) -> Procedure[bytes]:
        backoff = _FIRST_PAUSE_SECONDS
        first_failure = None
        while True:
            try:
                return (yield Rpc(method, request, self.seconds_left()))
            except UnavailableError as error:
                # Its traceback would hold this frame, and so the request, in a cycle.
                failed = error.with_traceback(None)
            first_failure = first_failure or time.monotonic()
            if method != "Describe":
                yield from self._raise_hidden_refusal(failed, array_bytes)
            yield self._pause_after(failed, backoff, first_failure)
            backoff = min(2 * backoff, _LONGEST_PAUSE_SECONDS)

    def _raise_hidden_refusal(self, failed: UnavailableError, array_bytes: int) -> Procedure[None]:
        """HAProxy 2.6 cuts a call off if the server refuses it in mid-upload, for token or size.

        Describe finds such a refusal. It may reach another server, so each cut-off calls it again.
        """
        if not isinstance(failed, CutOffError):
            return
        with contextlib.suppress(UnavailableError):
            self._learn((yield Rpc("Describe", b"", self.seconds_left())))
            self._check_size(array_bytes)

    def _check_size(self, size: int) -> None:
        if size > (limit := self._limits.message_bytes):
            why = f"the request has {size} bytes, but the server's --max_message_bytes is {limit}"
            raise error_for("RESOURCE_EXHAUSTED", why, "MESSAGE_LIMIT", size, limit)

    def _learn(self, response: bytes) -> Description:
        described = _wire.parse("DescribeResponse", response)
        self._limits.message_bytes = limit = described.max_message_bytes
        devices = tuple(device.id for device in described.devices)
        return Description(version=described.version, devices=devices, max_message_bytes=limit)

    def _pause_after(self, error: UnavailableError, backoff: float, first_failure: float) -> Pause:
        """Raises `error` if the next attempt would come too late."""
        seconds = backoff * _jitter.uniform(0.8, 1.2) if error.pushback is None else error.pushback
        if time.monotonic() + seconds >= min(first_failure + self._retry_for, self._deadline):
            raise error.with_traceback(None)
        return Pause(seconds)
