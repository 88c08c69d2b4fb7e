"""Processes for clients, since one interpreter makes only a few thousand calls a second."""

import concurrent.futures
import contextlib
import multiprocessing
import multiprocessing.synchronize
import os
from collections.abc import Iterator

from harness import programs, servers


def cores() -> int:
    return len(os.sched_getaffinity(0))


def _prepare(all_started: multiprocessing.synchronize.Barrier) -> None:
    servers.messages()
    all_started.wait(programs.PATIENCE_SECONDS)


@contextlib.contextmanager
def started(processes: int) -> Iterator[concurrent.futures.Executor]:
    """A pool whose processes have all done their imports. gRPC does not survive a fork."""
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(processes)
    with concurrent.futures.ProcessPoolExecutor(processes, context, _prepare, (barrier,)) as pool:
        list(pool.map(abs, range(processes)))
        yield pool
