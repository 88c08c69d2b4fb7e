"""Gets one request computed: within a deadline, with retries, and in pieces where that helps."""

import collections
import concurrent.futures
import dataclasses
import math
import random
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from spectrad import _outs, _threads
from spectrad._arrays import Array
from spectrad._errors import CutOffError, Error, UnavailableError, is_shortage, is_too_large
from spectrad._jobs import Job, Outcome
from spectrad._kept import Snapshot, snapshot_of
from spectrad._local_calls import LocalCalls, NoRoomError
from spectrad._local_socket import Exchange, Kind, Session
from spectrad._pieces import Cut
from spectrad._procedures import Pause, Procedure, Together, Wait
from spectrad._results import Description, Execution, Result
from spectrad._transports import Transports
from spectrad._wire import Message

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 1.0
# How long a request waits for another to bring the payload of a kept array.
_UPLOAD_SECONDS = 10.0

# The program's own random numbers must not depend on retries, nor the pauses on its seed.
_jitter = random.SystemRandom()


class RetryingCall:
    """One call by the user, whose deadline covers all the requests that it takes.

    Each attempt at each piece chooses its transport anew, so a call outlasts a change of server.
    """

    def __init__(self, transports: Transports, timeout: float | None, retry_for: float) -> None:
        self._transports = transports
        self._retry_for = retry_for
        self._exchanges: dict[Exchange, Session] = {}
        # On time.monotonic's clock.
        self.deadline = math.inf if timeout is None else time.monotonic() + timeout
        # How the first attempt ended, if the caller has made that itself.
        self.earlier_failure: UnavailableError | None = None
        # What its requests count as on the local socket.
        self.kind = Kind.COMPUTE
        # The whole request, once `compute` has been given it.
        self.job: Job | None = None

    def describe(self) -> Procedure[Description]:
        grpc = self._transports.grpc
        return self._retrying(lambda local: (local or grpc).describe(self.deadline))

    def new_block(self, size: int) -> Procedure[Array | None]:
        """Bytes of shared memory, or None if there are none to be had."""

        def attempt(local: LocalCalls | None) -> Procedure[Array | None]:
            try:
                return (yield from local.new_block(size, self.deadline)) if local else None
            except Error as error:
                if not is_shortage(error):
                    raise
                return None

        return self._retrying(attempt)

    def compute(self, request: Message, out: Array | None = None) -> Procedure[list[Result]]:
        """A result for each branch, or else one. `out` takes the first one's output."""
        job = self.job = Job(request)
        if out is not None:
            _outs.check_writable(out)
            # A retry must find the inputs as they were.
            if not any([np.may_share_memory(out, x) for x in job.tensors]):
                job.targets = [np.asarray(out)]
        if failure := self.earlier_failure:
            yield from self._recover_from(failure, job)
        results = (yield from self._compute(job)).results()
        if out is not None and results[0].output is not out:
            if not job.targets:
                yield from _outs.deliver(results[0].output, out)
            results[0] = dataclasses.replace(results[0], output=out)
        return results

    def abandon(self) -> None:
        """Ends the call soon. Any thread may call it."""
        self.deadline = -math.inf
        for exchange, session in self._exchanges.copy().items():
            session.cancel(exchange)

    def _compute(self, job: Job) -> Procedure[Outcome]:
        # An extra sender does not retry, but leaves its piece to the others.
        outcome = yield from self._retrying(
            lambda local: self._attempt(local, job), job.sender == 0
        )
        if isinstance(outcome, Cut):
            return (yield from self._compute_pieces(job, outcome))
        return outcome

    def _compute_pieces(self, job: Job, cut: Cut) -> Procedure[Outcome]:
        starts = collections.deque(cut.starts)
        executions: dict[int, Execution] = {}
        failures: list[BaseException] = []

        def sender(number: int) -> Procedure[None]:
            while not failures:
                try:
                    start = starts.popleft()
                except IndexError:
                    return
                try:
                    # This cuts again a row that is too large, or a piece from a stale explanation.
                    outcome = yield from self._compute(cut.piece(start, number, bool(executions)))
                    executions[start] = outcome.execution
                except BaseException as error:
                    if number > 0 and isinstance(error, UnavailableError):
                        starts.append(start)
                        self._transports.grpc.use_fewer_connections()
                        return
                    failures.append(error)
                    if cut.senders > 1:
                        self.abandon()

        # One piece goes first with a new kept array, so that the others find it.
        if new := [each for each in map(snapshot_of, job.tensors) if each and not each.was_used]:
            first = starts.popleft()
            executions[first] = (yield from self._compute(cut.piece(first, 0, False))).execution
            for snapshot in new:
                snapshot.was_used = True
        if cut.senders > 1:
            yield Together([sender(number) for number in range(cut.senders)])
        yield from sender(0)
        if failures:
            del failures[1:]
            raise failures.pop()
        return cut.outcome([executions[start] for start in cut.starts])

    def _attempt(self, local: LocalCalls | None, job: Job) -> Procedure[Outcome | Cut]:
        """Sends kept arrays as digests, and then with the payloads that the server lacks."""
        job.carried = frozenset()
        uploads: list[concurrent.futures.Future[float]] = []
        has_waited = False
        try:
            while True:
                sent = time.monotonic()
                try:
                    return (yield from self._send(local, job))
                except Error as error:
                    missing = _snapshots_in(job, set(error.missing_digests) - job.carried)
                    if not missing:
                        raise
                # Pieces and threads miss an array together, but only one needs to bring it.
                if not has_waited and (yield from self._await_upload(missing, sent)):
                    has_waited = True
                    continue
                job.carried |= {snapshot.digest for snapshot in missing}
                uploads.append(_threads.new_future())
                for snapshot in missing:
                    snapshot.upload = uploads[-1]
        finally:
            for upload in uploads:
                upload.set_result(time.monotonic())

    def _await_upload(self, missing: list[Snapshot], since: float) -> Procedure[bool]:
        """Gives whether another request has brought one of them since that time."""
        for upload in [snapshot.upload for snapshot in missing if snapshot.upload]:
            if not upload.done():
                yield Wait(upload, min(self.deadline, time.monotonic() + _UPLOAD_SECONDS))
            if upload.done() and upload.result() >= since:
                return True
        return False

    def _send(self, local: LocalCalls | None, job: Job) -> Procedure[Outcome | Cut]:
        grpc = self._transports.grpc
        if local is None:
            return (yield from grpc.compute(job, self.deadline))
        try:
            return (yield from local.compute(job, self.deadline, self.kind, self._exchanges))
        except NoRoomError as error:
            refusal = error.refusal
        if self._transports.has_grpc:
            try:
                return (yield from grpc.compute(job, self.deadline))
            except Error as error:
                if not is_too_large(error):
                    raise
        raise refusal

    def _retrying(
        self, attempt: Callable[[LocalCalls | None], Procedure[T]], may_pause: bool = True
    ) -> Procedure[T]:
        backoff = _FIRST_PAUSE_SECONDS
        first_failure = None
        was_stale = False
        while True:
            if self.deadline == -math.inf:
                raise self._transports.connection.timed_out()
            try:
                return (yield from attempt((yield from self._transports.find_local(self.deadline))))
            except Error as error:
                if error.is_stale and not was_stale:
                    was_stale = True
                    continue
                if not isinstance(error, UnavailableError) or not may_pause:
                    raise
                # Its traceback would hold this frame, and so the request, in a cycle.
                failed = error.with_traceback(None)
            first_failure = first_failure or time.monotonic()
            yield self._pause_after(failed, backoff, first_failure)
            backoff = min(2 * backoff, _LONGEST_PAUSE_SECONDS)

    def _recover_from(self, failure: UnavailableError, job: Job) -> Procedure[None]:
        """Pauses, unless the failure hides a refusal that pieces may get around."""
        try:
            if isinstance(failure, CutOffError) and self._transports.uses_grpc:
                yield from self._transports.grpc.raise_hidden_refusal(job.size, self.deadline)
        except Error as error:
            if not is_too_large(error):
                raise
        else:
            yield self._pause_after(failure, _FIRST_PAUSE_SECONDS, time.monotonic())

    def _pause_after(self, error: UnavailableError, backoff: float, first_failure: float) -> Pause:
        """Raises `error` if the next attempt would come too late."""
        if error.reason != "SERVER_BUSY":
            self._transports.server_may_have_changed()
        seconds = backoff * _jitter.uniform(0.8, 1.2) if error.pushback is None else error.pushback
        if time.monotonic() + seconds >= min(first_failure + self._retry_for, self.deadline):
            raise error.with_traceback(None)
        return Pause(seconds)


def _snapshots_in(job: Job, digests: set[bytes]) -> list[Snapshot]:
    snapshots = map(snapshot_of, job.tensors) if digests else ()
    return [each for each in snapshots if each and each.digest in digests]
