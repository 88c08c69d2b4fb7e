"""The package's own threads. They start when there is work, and end when they have none.

Nothing here takes a lock that it could have to wait for, so a finalizer may call it.
"""

import collections
import concurrent.futures
import contextlib
import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from spectrad import _fork

T = TypeVar("T")
Task: TypeAlias = Callable[[], object]

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# With this many threads, no more are started for work that its caller can do itself.
_ENOUGH_THREADS = 32
_IDLE_SECONDS = 60.0

# Each thread's inbox, and those of the idle ones. The latest to go idle is last.
_inboxes: set[queue.SimpleQueue[Task]] = set()
_idle: list[queue.SimpleQueue[Task]] = []
_fork.in_child(_inboxes.clear)
_fork.in_child(_idle.clear)


def post(task: Task, optional: bool = False) -> bool:
    """Has another thread run `task`, which must not raise. False if none can be had."""
    try:
        _idle.pop().put(task)
    except IndexError:
        if optional and len(_inboxes) >= _ENOUGH_THREADS:
            return False
        inbox: queue.SimpleQueue[Task] = queue.SimpleQueue()
        inbox.put(task)
        try:
            threading.Thread(target=_serve, args=[inbox], name="spectrad", daemon=True).start()
        except RuntimeError:  # The interpreter is exiting.
            return False
        _inboxes.add(inbox)
    return True


def _serve(inbox: queue.SimpleQueue[Task]) -> None:
    while True:
        try:
            task = inbox.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            # If it is not listed, a task is on its way.
            with contextlib.suppress(ValueError):
                _idle.remove(inbox)
                _inboxes.discard(inbox)
                return
            continue
        task()
        del task
        _idle.append(inbox)


class WorkQueue:
    """Starts tasks in order, with at most `width` under way. Thread-safe."""

    def __init__(self, width: int = 1) -> None:
        self._tasks: collections.deque[Task] = collections.deque()
        self._vacancies = [None] * width

    def add(self, task: Task) -> None:
        """The task must not raise."""
        self._tasks.append(task)
        if not self._take_vacancy():
            return
        try:
            is_posted = post(self._work)
        except BaseException:  # A KeyboardInterrupt must not stop the queue for good.
            self._vacancies.append(None)
            raise
        if not is_posted:
            self._work()

    def submit(self, function: Callable[[], T]) -> concurrent.futures.Future[T]:
        future: concurrent.futures.Future[T] = new_future()

        def task() -> None:
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error.with_traceback(None))

        self.add(task)
        return future

    def _take_vacancy(self) -> bool:
        try:
            self._vacancies.pop()
        except IndexError:
            return False
        return True

    def _work(self) -> None:
        while True:
            with contextlib.suppress(IndexError):
                while True:
                    self._tasks.popleft()()
            self._vacancies.append(None)
            if not (self._tasks and self._take_vacancy()):
                return


def new_future() -> concurrent.futures.Future[T]:
    """One that those who wait for it cannot cancel."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()
    return future


def in_background(function: Callable[[], T]) -> concurrent.futures.Future[T]:
    return WorkQueue().submit(function)


def run_together(tasks: Sequence[Task]) -> None:
    """Runs the tasks side by side. The caller runs the first, and any that no thread has begun."""
    first, others = tasks[0], [_Share(task) for task in tasks[1:]]
    for share in others:
        post(share.finish, optional=True)
    try:
        first()
        for share in reversed(others):
            share.finish()
    except BaseException:
        # They may be writing to the caller's arrays.
        for share in others:
            share.finish()
        raise
    for share in others:
        if share.failure:
            raise share.failure


class _Share:
    """A task for the thread that comes first."""

    def __init__(self, task: Task) -> None:
        self._lock = threading.Lock()
        self._task: Task | None = task
        self.failure: BaseException | None = None

    def finish(self) -> None:
        with self._lock:
            task, self._task = self._task, None
            try:
                if task:
                    task()
            except BaseException as error:
                self.failure = error
