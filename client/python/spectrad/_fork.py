"""Knows whether gRPC can work in this process.

gRPC runs threads from its first channel until its last one is closed. A process that is forked in
between inherits gRPC's state without those threads. There, even a new channel can wait for ever,
and closing an inherited one can hang or disturb the parent's connection. Some builds of grpcio
recover, but not reliably, so such a process never touches gRPC.

Whoever owns channels or streams calls `start_using` first, and `stop_using` once they are closed.
Other libraries' channels are noticed by gRPC's threads, which only Linux shows.
"""

import contextlib
import ctypes
import os
import time
import weakref
from collections.abc import Callable
from pathlib import Path

import grpc  # type: ignore[import-untyped]

_THREADS = Path("/proc/self/task")
# How their names begin.
_GRPC_THREAD_NAMES = (b"event_engine", b"grpc_", b"lifeguard", b"timer_manager")
# gRPC takes a few milliseconds to stop, unless something else still uses it.
_LONGEST_STOP_SECONDS = 1.0
_PF_FORKNOEXEC = 0x40

_users: weakref.WeakSet[object] = weakref.WeakSet()
# Whether this package has started gRPC, and not yet waited for it to stop.
_started = False
_running_at_fork = False
_inherited = False


class ForkError(RuntimeError):
    """A call needs something that stayed in the parent process."""


def grpc_is_inherited() -> bool:
    """Whether this process, or an ancestor, was forked while gRPC ran."""
    return _inherited


def in_child(reset: Callable[[], None]) -> Callable[[], None]:
    """Has each forked child call `reset`, in the order of these calls."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)
    return reset


def check_grpc_works() -> None:
    if _inherited:
        raise ForkError(
            "this process was forked while its parent was using gRPC, which does not survive a "
            "fork, and the call cannot use shared memory: start processes with multiprocessing's "
            "'spawn' or 'forkserver' method, or fork before any client's first call or after all "
            "are closed"
        )


def start_using(user: object) -> None:
    """Raises if gRPC cannot work. Otherwise forks count it as running while `user` lives."""
    global _started
    check_grpc_works()
    _users.add(user)
    _started = True


def stop_using(user: object) -> None:
    _users.discard(user)


def _grpc_has_threads() -> bool:
    seen: set[str] = set()
    # While gRPC stops, one of its threads may start another, and end before it is seen.
    while unseen := set(os.listdir(_THREADS)) - seen:
        for thread in unseen:
            with contextlib.suppress(OSError):
                if (_THREADS / thread / "comm").read_bytes().startswith(_GRPC_THREAD_NAMES):
                    return True
        seen |= unseen
    return False


def _before_fork() -> None:
    global _running_at_fork, _started
    # The answer that is safe if this function cannot tell.
    _running_at_fork = _started
    if _users or _inherited or not _THREADS.exists():
        return
    deadline = time.monotonic() + (_LONGEST_STOP_SECONDS if _started else 0)
    while (running := _grpc_has_threads()) and time.monotonic() < deadline:
        time.sleep(0.001)
    _running_at_fork, _started = running, bool(_users)


def _after_fork_in_child() -> None:
    global _inherited
    _inherited = _inherited or _running_at_fork or bool(_users)
    for user in _users:
        _never_free(user)


def _never_free(owner: object) -> None:
    """Not even at exit, since a channel closes itself when it is freed."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


def _check_for_earlier_fork() -> None:
    """Notices a fork from before this import: gRPC has no threads, and a channel starts none."""
    global _inherited, _started
    if not _THREADS.exists():
        return
    flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
    if not flags & _PF_FORKNOEXEC or _grpc_has_threads():
        return
    threads = set(os.listdir(_THREADS))
    # A channel connects only for a call.
    channel = grpc.insecure_channel("unix:unused")
    if threads.issuperset(os.listdir(_THREADS)):
        _inherited = True
        _never_free(channel)
    else:
        _started = True
        channel.close()


# These versions try to prepare for a fork, and can deadlock the parent in os.fork() as they do.
if tuple(map(int, grpc.__version__.split(".")[:2])) < (1, 54):
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

if hasattr(os, "register_at_fork"):
    _check_for_earlier_fork()
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)
