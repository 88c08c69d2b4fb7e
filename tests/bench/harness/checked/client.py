"""A connection that tallies the outcome of each of its requests."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import grpc  # type: ignore[import-untyped]
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from harness import servers
from harness.checked.case import Case
from harness.checked.tally import LOST, RIGHT, SENT, WRONG, Tally

# A request with no answer after this long is lost.
PATIENCE_SECONDS = 60

# Given a status code's name and its message, the kind of an expected failure, or "".
Excuse = Callable[[str, str], str]

_CODE_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}


def excuse_nothing(code: str, message: str) -> str:
    return ""


def excuse_overload(code: str, message: str) -> str:
    full = "server is full" in message or "too busy" in message
    return "full" if code == "UNAVAILABLE" and full else ""


def excusing(**kinds: str) -> Excuse:
    """Takes each status code that is named here for that kind, whatever its message."""
    return lambda code, _: kinds.get(code, "")


@dataclasses.dataclass(frozen=True)
class Target:
    address: str
    token: str = ""
    # In PEM: the authority, the client's key and its certificate. Empty without TLS.
    tls: tuple[bytes, ...] = ()


class Client:
    """A context manager. Not thread-safe.

    `excuse` holds for all of its requests, and the one that a method takes for those alone.
    """

    def __init__(
        self,
        target: Target,
        tally: Tally,
        excuse: Excuse = excuse_nothing,
        options: Mapping[str, int] | None = None,
    ) -> None:
        self.tally = tally
        self.token = target.token
        self._excuse = excuse
        own = {"grpc.use_local_subchannel_pool": 1, "grpc.enable_retries": 0, **(options or {})}
        settings = [*servers.CHANNEL_OPTIONS, *own.items()]
        if target.tls:
            credentials = grpc.ssl_channel_credentials(*target.tls)
            self._channel = grpc.secure_channel(target.address, credentials, settings)
        else:
            self._channel = grpc.insecure_channel(target.address, settings)
        self._unary = functools.cache(lambda rpc: self._channel.unary_unary(_path(rpc)))

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self._channel.close()

    def call(self, case: Case, excuse: Excuse = excuse_nothing) -> str:
        """Returns the outcome."""
        self.tally.count(SENT)
        try:
            answer = self._unary(case.rpc)(case.request, **self._per_call(PATIENCE_SECONDS))
        except grpc.RpcError as error:
            return self._failed(case, error.code().name, error.details(), excuse)
        return self._answered(case, answer)

    def start(self, case: Case, timeout: float = PATIENCE_SECONDS) -> grpc.Future:
        """The request counts as lost until finish() gets this future."""
        self.tally.count(SENT)
        return self._unary(case.rpc).future(case.request, **self._per_call(timeout))

    def finish(self, case: Case, future: grpc.Future, excuse: Excuse = excuse_nothing) -> str:
        if future.code() == grpc.StatusCode.OK:
            return self._answered(case, future.result())
        return self._failed(case, future.code().name, future.details(), excuse)

    def stream(
        self,
        cases: Sequence[Case],
        excuse: Excuse = excuse_nothing,
        before_read: Callable[[grpc.Call], object] = lambda call: None,
    ) -> str:
        """Sends cases of Compute on one stream, and returns the name of its status code."""
        taken, answered = 0, 0

        def requests() -> Iterator[bytes]:
            nonlocal taken
            for case in cases:
                taken += 1
                yield _stream_request(case.request)

        method = self._channel.stream_stream(_path("ComputeStream"))
        call = method(requests(), **self._per_call(PATIENCE_SECONDS))
        try:
            before_read(call)
            for answer in call:
                self.tally.count(SENT)
                if answered < len(cases):
                    self._streamed(cases[answered], answer)
                else:
                    self.tally.count(WRONG, "a stream has more responses than requests")
                answered += 1
                before_read(call)
        except grpc.RpcError:
            # A stream that fails with all its requests answered has still failed.
            for _ in range(max(1, taken - answered)):
                self.tally.count(SENT)
                self._failed(_UNANSWERED, call.code().name, call.details(), excuse)
        else:
            missing = max(0, len(cases) - answered)
            self.tally.count(SENT, times=missing)
            self.tally.count(LOST, "a stream ended well with requests unanswered", missing)
        return str(call.code().name)

    def _per_call(self, timeout: float) -> dict[str, Any]:
        metadata = [("authorization", f"Bearer {self.token}")] if self.token else []
        return {"timeout": timeout, "metadata": metadata}

    def _answered(self, case: Case, answer: bytes) -> str:
        return self._judge(case, _parse(case.rpc, answer))

    def _streamed(self, case: Case, answer: bytes) -> None:
        parsed = _parse("ComputeStream", answer)
        if parsed is not None and parsed.HasField("failure"):
            code = _CODE_NAMES.get(parsed.failure.code, "an unknown code")
            self._failed(case, code, parsed.failure.message, excuse_nothing)
        else:
            self._judge(case, None if parsed is None else parsed.response)

    def _judge(self, case: Case, response: Any) -> str:
        flaw = "the response does not parse" if response is None else case.flaw_of(response)
        outcome = WRONG if flaw else RIGHT
        self.tally.count(outcome, flaw and f"{case.name}: {flaw}")
        return outcome

    def _failed(self, case: Case, code: str, message: str, excuse: Excuse) -> str:
        kind = self._excuse(code, message) or excuse(code, message)
        if not kind and code == case.refusal:
            kind = code.lower().replace("_", " ")
        outcome = kind or (LOST if code == "DEADLINE_EXCEEDED" else WRONG)
        self.tally.count(outcome, "" if kind else f"{case.name}: {code}: {message}")
        return outcome


_UNANSWERED = Case("the rest of a stream", "Compute", b"")


def _path(rpc: str) -> str:
    return f"/spectrad.v1.SpectralService/{rpc}"


def _parse(rpc: str, answer: bytes) -> Any:
    """None if the bytes are no response of this RPC."""
    try:
        return getattr(servers.messages(), f"{rpc}Response").FromString(answer)
    except DecodeError:
        return None


def _stream_request(request: bytes) -> bytes:
    """A ComputeStreamRequest around a serialized request, which may be malformed."""
    header, size = bytearray(b"\x0a"), len(request)
    while size >= 0x80:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*header, size]) + request
