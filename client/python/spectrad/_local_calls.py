"""Single attempts at calls through shared memory.

A result needs its place before it is computed, so each new kind of request is explained first. All
that follows from that is kept in a Plan, for as long as the session lasts.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import Any, cast

import numpy as np

from spectrad import _copies, _pieces, _threads, _wire
from spectrad._arrays import Array
from spectrad._buffers import Buffer, place_of
from spectrad._connection import Connection
from spectrad._errors import Error, is_shortage
from spectrad._jobs import Job, Outcome
from spectrad._kept import snapshot_of
from spectrad._local_socket import INLINE_BYTES, PLACE, Exchange, Finish, Kind, Session
from spectrad._memory import size_class
from spectrad._pieces import Cut, Explanation
from spectrad._procedures import Procedure, Wait
from spectrad._results import Description
from spectrad._staging import Staging

# A call that copies this much, in and out together, goes in pieces of about the second size. Each
# sender copies a piece in, waits for it and copies it out, so their stages overlap. Senders take
# turns at the GIL, so a smaller call is quicker whole, with only its copies shared among threads.
# The jobs fft_2048_rows and potential of `./dev bench jobs` lie on either side.
_OVERLAP_FROM_BYTES = 48 << 20
_PIECE_BYTES = 8 << 20
_SENDERS = max(_copies.MOST_THREADS, 2)
# The most that `repeat` copies.
_REPEATED_BYTES = 4 << 20

_CACHED_PLANS = 256
_ALIGNMENT = 256
_COMPUTE = int(Kind.COMPUTE)


class NoRoomError(Exception):
    """A job that cannot be cut needs more shared memory than it can get."""

    def __init__(self, refusal: Error) -> None:
        self.refusal = refusal


class Plan:
    """What is the same for all jobs with one signature."""

    def __init__(self, job: Job, explanation: Explanation) -> None:
        self.explanation = explanation
        # The request with each array in a place, and none kept.
        self.body = _wire.encode_in_places(job.request, lambda _: (b"", True))

        # The latest request with kept arrays, and the form of each of its arrays.
        self._with_digests: tuple[bytes, list[tuple[bytes, bool]]] = b"", []

        # For `repeat`.
        self.result = explanation.layouts[0]
        is_plain = all(x.dtype.isnative and x.size for x in job.tensors)
        self.is_repeatable = explanation.fits and is_plain and self.result.size > 0
        self.result_bytes = _aligned(self.result.size)

    def body_with_digests(self, job: Job) -> bytes:
        body, known = self._with_digests
        if (forms := [job.form_of(x) for x in job.tensors]) != known:
            body = _wire.encode_in_places(job.request, job.form_of)
            self._with_digests = body, forms
        return body


class LocalCalls:
    """The calls of one session. Thread-safe."""

    def __init__(self, session: Session, connection: Connection) -> None:
        self.session = session
        self._connection = connection
        self._staging = Staging(session, connection)
        self._plans: dict[Hashable, Plan] = {}

    def describe(self, deadline: float) -> Procedure[Description]:
        return _wire.decode_description((yield from self._ask(Kind.DESCRIBE, b"", deadline)))

    def new_block(self, size: int, deadline: float) -> Procedure[Array]:
        """An array of bytes in a buffer of its own."""
        made = _threads.in_background(lambda: self._staging.new_buffer(size))
        if not (yield Wait(made, deadline)):
            raise self._connection.timed_out()
        return np.asarray(made.result())

    def free_spares(self) -> None:
        self._staging.free_spares()

    def repeat(
        self, signature: Hashable, inputs: Sequence[Array], out: Array | None, deadline: float
    ) -> Array | None:
        """Blocks, and computes a request with these arrays and one result, of a kind seen before.

        This is `compute` cut down to what a small call can afford: one write, one read, and no
        protobuf. It returns None, with nothing sent, for whatever needs more than that.
        """
        plan, session, staging = self._plans.get(signature), self.session, self._staging
        if plan is None or not plan.is_repeatable:
            return None
        result = plan.result
        sink = block = None
        if out is not None:
            if type(out) is not np.ndarray or not out.flags.writeable:
                return None
            if out.shape != result.shape or out.dtype != result.dtype:
                return None
            if not (sink := place_of(out, session)):
                return None
        # The block holds the result, unless that has a place, and then the inputs that have none.
        size = 0 if sink else plan.result_bytes
        sources = []
        for x in inputs:
            source = None
            if x.base is not None and not (source := place_of(x, session)) and snapshot_of(x):
                return None
            if sink and np.may_share_memory(x, out):
                return None
            sources.append((x, source, size))
            if not source:
                size += _aligned(x.nbytes)
        if size:
            if size > _REPEATED_BYTES or (block := staging.take_spare(size_class(size))) is None:
                return None
            number = block.base.number  # type: ignore[union-attr]
        places = b""
        for x, source, offset in sources:
            if not source:
                np.ndarray(x.shape, x.dtype, block, offset)[...] = x
            places += source or PLACE.pack(number, offset, x.nbytes)
        places += sink or PLACE.pack(number, 0, result.size)

        exchange = session.send(_COMPUTE, plan.body, deadline, places, 1, out is not None)
        try:
            session.finish(exchange, deadline)
            if out is None:
                out = np.ndarray(result.shape, result.dtype, block).copy()
            return out
        finally:
            if block is not None:
                self._give_back(block, exchange)

    def compute(
        self, job: Job, deadline: float, kind: Kind, exchanges: dict[Exchange, Session]
    ) -> Procedure[Outcome | Cut]:
        """Computes the job, or else cuts it. `exchanges` has its exchange while that is open.

        Raises NoRoomError if it is too large for the shared memory that can be had.
        """
        plan = self._plans.get(job.signature) or (yield from self._make_plan(job, deadline))
        explanation = plan.explanation
        job.check_targets(explanation.layouts)
        placement = _Placement(job, explanation, self.session)
        is_large = placement.copied_bytes >= _OVERLAP_FROM_BYTES and not job.piece
        if is_large and (cut := _pieces.to_overlap(job, explanation, _PIECE_BYTES, _SENDERS)):
            return cut
        if not explanation.fits:
            return _pieces.to_fit(job, explanation)

        try:
            block = yield from self._take_block(job, placement, deadline)
        except Error as error:
            if not is_shortage(error):
                raise
            return _smaller(job, explanation, error)

        exchange = None
        try:
            if block is None and placement.copied_bytes:
                body = _wire.encode("ComputeRequest", job.request, job.form_of)
                exchange, views = self.session.send(kind, body, deadline, piece=job.piece), None
            else:
                places, copies, views = placement.lay_out(block)
                yield from job.copy(copies)
                body = plan.body_with_digests(job) if placement.has_kept else plan.body
                outputs, writes_out = len(views), placement.writes_out
                exchange = self.session.send(
                    kind, body, deadline, places, outputs, writes_out, job.piece
                )
            exchanges[exchange] = self.session
            response = yield Finish(self.session, exchange, deadline)
            if views is None:
                return (yield from job.receive(*_wire.decode_results(response, job.request)))
            execution = _wire.execution_in(response)
            return (yield from job.receive(explanation.layouts, views, execution))
        except Error as error:
            job.refusals += error.reason == "SERVER_BUSY"
            if error.reason != "MEMORY_LIMIT":
                raise
            return _smaller(job, explanation, error)
        finally:
            if exchange:
                exchanges.pop(exchange, None)
                if block is not None:
                    self._give_back(block, exchange)

    def _make_plan(self, job: Job, deadline: float) -> Procedure[Plan]:
        try:
            response = yield from self._ask(Kind.EXPLAIN, _wire.outline(job.request), deadline)
        except Error as error:
            if error.reason == "MEMORY_LIMIT":
                raise NoRoomError(error) from None
            raise
        if len(self._plans) >= _CACHED_PLANS:
            self._plans = dict(list(self._plans.copy().items())[_CACHED_PLANS // 2 :])
        plan = self._plans[job.signature] = Plan(job, Explanation(response))
        return plan

    def _take_block(
        self, job: Job, placement: _Placement, deadline: float
    ) -> Procedure[Array | None]:
        """None if the job needs no buffer, or would rather go in the frame than wait for one."""
        size, fits_in_frame = placement.copied_bytes, placement.fits_in_frame
        # What keeps the job out may be this session's own buffers.
        if is_squeezed := job.refusals >= 2:
            self._staging.free_spares()
        if not size or (is_squeezed and fits_in_frame):
            return None
        try:
            if not is_squeezed:
                return (
                    yield from self._staging.take(size_class(size), deadline, not fits_in_frame)
                )
        except Error as error:
            if is_shortage(error) and fits_in_frame:
                return None
            if not is_shortage(error) or placement.can_be_cut:
                raise
        return (yield from self._staging.take(size, deadline, may_wait=True))

    def _give_back(self, block: Array, exchange: Exchange) -> None:
        if exchange.answer is None:
            self.session.when_answered(exchange, lambda: self._staging.give_back(block))
        else:
            self._staging.give_back(block)

    def _ask(self, kind: Kind, body: bytes, deadline: float) -> Procedure[bytes]:
        exchange = self.session.send(kind, body, deadline)
        response: bytes = yield Finish(self.session, exchange, deadline)
        return response


class _Placement:
    """Which of a job's inputs and results lie in shared memory, and which must be copied."""

    def __init__(self, job: Job, explanation: Explanation, session: Session) -> None:
        forms = [job.form_of(x) for x in job.tensors]
        self.has_kept = any([digest for digest, _ in forms])
        self._inputs = [
            (x, place_of(x, session))
            for x, (_, is_sent) in zip(job.tensors, forms, strict=True)
            if is_sent
        ]
        targets = [place_of(x, session) for x in job.targets]
        self._results = list(itertools.zip_longest(explanation.layouts, targets))
        self.writes_out = any(targets)
        self.can_be_cut = bool(explanation.row_axes)
        self.copied_bytes = sum(
            [_aligned(x.nbytes) for x, place in self._inputs if not place]
            + [_aligned(layout.size) for layout, place in self._results if not place]
        )
        input_bytes = sum([x.nbytes for x, _ in self._inputs])
        self.fits_in_frame = max(input_bytes, explanation.result_bytes) <= INLINE_BYTES

    def lay_out(self, block: Array | None) -> tuple[bytes, list[_copies.Copy], list[Array | None]]:
        """The frame's places, the copies to make first, and the view where each result will be."""
        places: list[bytes] = []
        offset = 0

        def next_view(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
            nonlocal offset
            view: Array = np.ndarray(shape, dtype, block, offset)
            number = 0 if block is None else cast(Buffer, block.base).number
            places.append(PLACE.pack(number, offset, view.nbytes))
            offset += _aligned(view.nbytes)
            return view

        copies, views = [], []
        for x, place in self._inputs:
            if place:
                places.append(place)
            else:
                copies.append((next_view(x.shape, x.dtype.newbyteorder("<")), x))
        for layout, place in self._results:
            if place:
                places.append(place)
            views.append(None if place else next_view(layout.shape, layout.dtype))
        return b"".join(places), copies, views


def _smaller(job: Job, explanation: Explanation, shortage: Error) -> Cut:
    if not explanation.row_axes:
        raise NoRoomError(shortage) from None
    return _pieces.to_fit(job, explanation)


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT
