"""Single attempts at calls over gRPC, and what they have learnt of the server's limits."""

import concurrent.futures
import contextlib
import dataclasses
import time
from collections.abc import Hashable, Iterator
from typing import Any

import grpc  # type: ignore[import-untyped]

from spectrad import _copies, _fork, _pieces, _procedures, _wire
from spectrad._arrays import Array
from spectrad._connection import CONNECTIONS, Connection
from spectrad._errors import CutOffError, Error, UnavailableError, error_for, is_too_large
from spectrad._jobs import Job, Outcome
from spectrad._pieces import Cut, Explanation
from spectrad._procedures import Action, OffEventLoop, Procedure, Work
from spectrad._results import Description

# One connection moves a fraction of what several can. So a request of this size goes in pieces,
# each of which has about so many bytes in its request and its response together. Smaller pieces
# lose more to turns at the GIL, and larger ones leave connections idle;
# `./dev bench jobs --parts grpc_python` shows both.
_OVERLAP_FROM_BYTES = 8 << 20
_PIECE_BYTES = 6 << 20

_CACHED_ENCODINGS = 256
_CACHED_EXPLANATIONS = 32
# Explanations expire, so that a client follows a server that restarts with other limits.
_EXPLANATION_SECONDS = 60.0


@dataclasses.dataclass
class Rpc(Action):
    """Gives the response's bytes."""

    connection: Connection
    method: str
    request: bytes
    deadline: float
    channel: int = 0
    # As in Job.
    piece: int = 0

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        marks = [("spectrad-piece", str(self.piece))] if self.piece else []
        return *self.connection.metadata, *marks

    def run(self) -> bytes:
        timeout = _procedures.seconds_until(self.deadline)
        try:
            with self.connection.method(self.method, self.channel) as method:
                response: bytes = method(self.request, timeout, self.metadata)
                return response
        except grpc.RpcError as failure:
            raise self.connection.error_from(failure) from None

    def run_until(self, cancelled: concurrent.futures.Future[None]) -> bytes:
        with self._started() as future:
            cancelled.add_done_callback(lambda _: future.cancel())
            response: bytes = future.result()
            return response

    async def run_async(self) -> bytes:
        # grpc.aio would tie the client to one event loop.
        ended, notify = _procedures.thread_signal()
        with self._started() as future:
            future.add_done_callback(notify)
            try:
                await ended
            finally:
                if not _fork.grpc_is_inherited():
                    future.cancel()
            response: bytes = future.result()
            return response

    @contextlib.contextmanager
    def _started(self) -> Iterator[Any]:
        """gRPC's future for the call."""
        timeout = _procedures.seconds_until(self.deadline)
        try:
            with self.connection.method(self.method, self.channel) as method:
                yield method.future(self.request, timeout, self.metadata)
        except grpc.RpcError as failure:
            raise self.connection.error_from(failure) from None


@dataclasses.dataclass
class _Explained:
    signature: Hashable
    explanation: Explanation
    expiry: float
    # Whether this server, or another at its address, will not take the request whole.
    must_cut: bool


class GrpcCalls:
    """Thread-safe."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # Until a server describes itself, the size above which asking costs less than trying.
        self.message_bytes = 1 << 20
        self._explained: tuple[_Explained, ...] = ()
        # By a request's signature and the forms of its arrays. Pieces would otherwise wait for the
        # GIL while each encoded the same fields.
        self._around_payloads: dict[Hashable, list[bytes]] = {}
        # How many connections the next large call may use.
        self._senders = CONNECTIONS

    def describe(self, deadline: float, channel: int = 0) -> Procedure[Description]:
        response = yield Rpc(self._connection, "Describe", b"", deadline, channel)
        description = _wire.decode_description(response)
        self.message_bytes = description.max_message_bytes
        return description

    def compute(self, job: Job, deadline: float) -> Procedure[Outcome | Cut]:
        """Computes the job, or else cuts it."""
        known = self._known(job)
        is_large = job.size >= _OVERLAP_FROM_BYTES and not job.piece
        if known is None and is_large:
            known = yield from self._explain(job, deadline, was_refused=False)
        if known and (cut := self._cut(job, known, is_large)):
            return cut
        try:
            return (yield from self._compute_whole(job, deadline))
        except Error as refusal:
            if not is_too_large(refusal):
                raise
            if job.size <= self.message_bytes:
                # Learn the limit, to spare later calls an upload that is refused.
                yield from self.describe(deadline, job.sender)
            known = yield from self._explain(job, deadline, was_refused=True)
            if not (known and (cut := self._cut(job, known, is_large))):
                raise
        return cut

    def use_fewer_connections(self) -> None:
        self._senders = max(self._senders - 1, 0)

    def raise_hidden_refusal(self, size: int, deadline: float) -> Procedure[None]:
        """HAProxy 2.6 cuts a call off if the server refuses it in mid-upload, for token or size.

        Describe finds such a refusal. It may reach another server, so each cut-off calls it again.
        """
        with contextlib.suppress(UnavailableError):
            yield from self.describe(deadline)
            self._check_size(size)

    def _compute_whole(self, job: Job, deadline: float) -> Procedure[Outcome]:
        size = job.size
        # The server may have changed since it gave its limit, so ask again before relying on that.
        if size > self.message_bytes:
            yield from self.describe(deadline, job.sender)
            self._check_size(size)
        # Each channel has its own turn among the servers behind a name. If payloads shared one with
        # the digests, they could all go to servers that do not lack them.
        channel = CONNECTIONS if job.carried and self._connection.parsed.is_name else job.sender
        transfer = OffEventLoop(self._transfer(job, deadline, channel), size)
        outcome: Outcome = yield from self._send(transfer, size, deadline)
        return outcome

    def _transfer(self, job: Job, deadline: float, channel: int) -> Procedure[Outcome]:
        encode = Work(lambda: self._encode(job), job.size)
        response = yield Rpc(
            self._connection, "Compute", (yield encode), deadline, channel, job.piece
        )
        return (yield from job.receive(*_wire.decode_results(response, job.request)))

    def _encode(self, job: Job) -> bytes:
        forms = tuple([job.form_of(x) for x in job.tensors])
        if (around := self._around_payloads.get(key := (job.signature, forms))) is None:
            if len(self._around_payloads) >= _CACHED_ENCODINGS:
                self._around_payloads.clear()
            around = self._around_payloads[key] = _wire.around_payloads(job.request, job.form_of)
        payloads = [x for x, (_, is_sent) in zip(job.tensors, forms, strict=True) if is_sent]
        parts: list[bytes | Array] = [around[0]]
        for pair in zip(payloads, around[1:], strict=True):
            parts += pair
        return _copies.join(parts, job.threads)

    def _cut(self, job: Job, known: _Explained, is_large: bool) -> Cut | None:
        if is_large:
            # Try one more than the last call kept, in case the server has room again.
            senders = self._senders = min(self._senders + 1, CONNECTIONS)
            if cut := _pieces.to_overlap(job, known.explanation, _PIECE_BYTES, senders):
                return cut
        if known.must_cut and known.explanation.row_axes:
            return _pieces.to_fit(job, known.explanation)
        return None

    def _known(self, job: Job) -> _Explained | None:
        for known in self._explained:
            if known.signature == job.signature and time.monotonic() < known.expiry:
                return known
        return None

    def _explain(
        self, job: Job, deadline: float, was_refused: bool
    ) -> Procedure[_Explained | None]:
        """None if the server is too old."""
        rpc = Rpc(self._connection, "Explain", _wire.outline(job.request), deadline, job.sender)
        try:
            response = yield from self._send(rpc, 0, deadline)
        except Error as error:
            if error.code == "UNIMPLEMENTED":
                return None
            raise error from None
        explanation = Explanation(response)
        expiry = time.monotonic() + _EXPLANATION_SECONDS
        known = _Explained(job.signature, explanation, expiry, was_refused or not explanation.fits)
        self._explained = (known, *self._explained)[:_CACHED_EXPLANATIONS]
        return known

    def _send(self, action: Action, size: int, deadline: float) -> Procedure[Any]:
        try:
            return (yield action)
        except CutOffError:
            yield from self.raise_hidden_refusal(size, deadline)
            raise

    def _check_size(self, size: int) -> None:
        if size > (limit := self.message_bytes):
            why = f"the request has {size} bytes, but the server's --max_message_bytes is {limit}"
            raise error_for("RESOURCE_EXHAUSTED", why, "MESSAGE_LIMIT", size, limit)
