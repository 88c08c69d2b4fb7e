"""Decides whether a call goes through shared memory or over gRPC."""

from __future__ import annotations

import concurrent.futures
import contextlib
import copy
import hmac
import math
import sys
import threading
import time
import weakref
from collections.abc import Hashable
from typing import Any

from spectrad import _fork, _grants, _threads
from spectrad._connection import Connection
from spectrad._errors import Error, UnavailableError, error_for
from spectrad._grants import Grant
from spectrad._grpc_calls import GrpcCalls
from spectrad._local_calls import LocalCalls
from spectrad._local_socket import Session
from spectrad._procedures import Procedure, Wait

# How long a client stays on gRPC after it has failed to move. The time doubles with each failure,
# and is the longest at once if the server said no.
_FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 60.0

# The latest grants, by address and credentials. A forked process can get one of its own only
# through a new process, so the clients that it makes or unpickles try these first.
_latest_grants: dict[Hashable, Grant] = {}
_REMEMBERED_GRANTS = 64


class Transports:
    """A client's ways to its server. Thread-safe. A pickle holds only the constructor's arguments.

    It tries to move to shared memory at the first call, and again when the server may have changed.
    """

    def __init__(self, connection: Connection, shared_memory: bool) -> None:
        if not isinstance(shared_memory, bool):
            raise TypeError(f"shared_memory is {shared_memory!r}, but must be True or False")
        self._path = connection.parsed.local_path
        if self._path and not shared_memory:
            raise ValueError(f"{connection.address} has no gRPC, so shared_memory must be True")
        self.connection = connection
        self.grpc = GrpcCalls(connection)
        self._shared_memory = shared_memory
        self._grant: Grant | None = None
        # Infinite for a client that will never move.
        self._next_try = 0 if shared_memory and sys.platform == "linux" else math.inf
        self._start_afresh()
        _all.add(self)

    def _start_afresh(self) -> None:
        # Read without the lock. Its session may have ended.
        self.local: LocalCalls | None = None
        # Guards the two below.
        self._lock = threading.RLock()
        self._moving: concurrent.futures.Future[None] | None = None
        # An earlier one lives on while it has calls.
        self._sessions: weakref.WeakSet[Session] = weakref.WeakSet()
        self.server_may_have_changed()

    def __reduce__(self) -> tuple[Any, ...]:
        return Transports, (self.connection, self._shared_memory)

    @property
    def has_grpc(self) -> bool:
        return not self._path and not _fork.grpc_is_inherited()

    @property
    def uses_grpc(self) -> bool:
        return self.has_grpc and self.local is None

    def may_share_memory(self) -> bool:
        """Whether the next call goes through shared memory, or will try to."""
        return self.local is not None or time.monotonic() >= self._next_try

    def may_work(self) -> bool:
        """False in a forked process that has neither transport."""
        return self.has_grpc or time.monotonic() >= self._next_try

    def find_local(self, deadline: float) -> Procedure[LocalCalls | None]:
        """None if the call should go over gRPC. Without gRPC, it raises why it cannot connect."""
        if self.connection.closed:
            raise ValueError("the client is closed")
        if (local := self.local) and local.session.is_open:
            return local
        if not self._path and time.monotonic() < self._next_try:
            return None
        with self._lock:
            if self._moving is None or self._moving.done():
                self._moving = _threads.in_background(self._move)
            moving = self._moving
        if not (yield Wait(moving, deadline)):
            raise self.connection.timed_out()
        if self.connection.closed:
            raise self.connection.was_closed()
        if failure := moving.exception():
            # Several calls may have waited for it.
            raise copy.copy(failure)
        return self.local

    def avoids_grpc(self, deadline: float) -> Procedure[bool]:
        return not self.has_grpc or (yield from self.find_local(deadline)) is not None

    def server_may_have_changed(self) -> None:
        if self._next_try < math.inf:
            self._next_try, self._wait = 0, _FIRST_WAIT_SECONDS

    def close(self) -> None:
        self.connection.close()
        with self._lock:
            sessions = list(self._sessions)
        for session in sessions:
            session.close()
        self._drop_local()

    def _drop_local(self) -> None:
        local, self.local = self.local, None
        # An exception's traceback may keep it alive for long.
        if local:
            local.free_spares()

    def _move(self) -> None:
        """Blocks, and sets `local` if it can."""
        if self.local and self.local.session.is_open:
            return
        self._drop_local()
        try:
            session = self._open_by_path(self._path) if self._path else self._open_by_grant()
        except Error:
            if not self.has_grpc:
                raise
            self._next_try = time.monotonic() + self._wait
            self._wait = min(2 * self._wait, _LONGEST_WAIT_SECONDS)
            return
        if session is None:
            self._next_try = max(self._next_try, time.monotonic() + _LONGEST_WAIT_SECONDS)
            return
        with self._lock:
            if not self.connection.closed:
                self._sessions.add(session)
                self.local = LocalCalls(session, self.connection)
        self.server_may_have_changed()

    def _open_by_path(self, path: str) -> Session:
        return self._greet(path, {"token": self.connection.token})[0]

    def _open_by_grant(self) -> Session | None:
        connection = self.connection
        if (dialled := _grants.on_this_host(connection.parsed)) is None:
            self._next_try = math.inf
            return None
        key = dialled, connection.address, connection.token, connection.credentials
        if _fork.grpc_is_inherited():
            self._grant = _latest_grants.get(key, self._grant)
        if self._grant:
            with contextlib.suppress(Error):
                return self._open_with(self._grant)
        if (grant := _grants.ask(connection, dialled)) is None:
            return None
        try:
            session = self._open_with(grant)
        except UnavailableError as error:
            # A socket that has never answered is out of reach, as in another network namespace.
            if self._grant is None and error.reason is None:
                return None
            raise
        if len(_latest_grants) >= _REMEMBERED_GRANTS:
            _latest_grants.clear()
        self._grant = _latest_grants[key] = grant
        return session

    def _open_with(self, grant: Grant) -> Session:
        session, secret = self._greet(f"\0{grant.socket}", {"client_secret": grant.client_secret})
        if not hmac.compare_digest(secret, grant.server_secret):
            session.close()
            why = f"another process has taken the local socket of {self.connection.address}"
            raise error_for("UNAVAILABLE", why)
        return session

    def _greet(self, path: str, hello: dict[str, Any]) -> tuple[Session, bytes]:
        try:
            session = Session(self.connection)
            return session, session.greet(path, hello)
        except Error:
            raise
        except OSError as failure:
            why = f"no spectrad server answers at {self.connection.address} ({failure})"
            raise error_for("UNAVAILABLE", why) from None


_all: weakref.WeakSet[Transports] = weakref.WeakSet()


@_fork.in_child
def _connect_again() -> None:
    for transports in _all:
        transports._start_afresh()
