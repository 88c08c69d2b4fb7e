"""Client processes beside this one: the rate of their small calls, what they leave running, and
what their new shared arrays cost a bystander."""

import concurrent.futures
import contextlib
import functools
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

from harness import callers, programs, report, servers, timing
from harness.checked import pool
from harness.jobs import answers, catalogue, contenders
from harness.jobs.bench import Bench, has_cupy_beside

_JOB = catalogue.JOBS["fft_1k"]
_OURS, _CUPY, _IDLE = "spectrad", "CuPy", "idle"
# Time for every process to hear of a run before it starts.
_NOTICE_SECONDS = 0.05

# What a process runs first. It gives the calls that the process can be ordered to repeat, by name.
Prepare = Callable[[], contextlib.AbstractContextManager[dict[str, contenders.Call]]]


@contextlib.contextmanager
def _small_calls(address: str, with_cupy: bool) -> Iterator[dict[str, contenders.Call]]:
    x = _JOB.input()
    with callers.client_of(address) as client:
        calls = {_OURS: contenders.spectrad(_JOB, x, client)}
        if with_cupy:
            calls[_CUPY] = contenders.cupy(_JOB, x)
        for call in calls.values():
            answers.check(x, call(), _JOB.with_scipy()(x))
        yield calls


def _work(prepare: Prepare, parent: Connection) -> None:
    """Answers each order with its calls a second, or if idle with its share of a core."""
    with prepare() as calls:
        parent.send(0)
        while True:
            way, start, end = parent.recv()
            time.sleep(max(0, start - time.monotonic()))
            if way == _IDLE:
                before = time.process_time()
                time.sleep(end - start)
                parent.send((time.process_time() - before) / (end - start))
                continue
            call, count = calls[way], 0
            call()
            while time.monotonic() < end:
                count += 1
                call()
            parent.send(count / (end - start))


@contextlib.contextmanager
def started(
    prepare: Prepare, count: int, method: str = "spawn"
) -> Iterator[Callable[[str, float], float]]:
    """Yields a function that gives all processes an order for some seconds, and sums answers."""
    context: Any = multiprocessing.get_context(method)
    pipes: list[Connection] = []

    def total(seconds: float) -> float:
        try:
            if all(pipe.poll(seconds + programs.PATIENCE_SECONDS) for pipe in pipes):
                return float(sum(pipe.recv() for pipe in pipes))
        except (EOFError, OSError) as error:
            raise programs.BenchmarkError("a client process failed") from error
        raise programs.BenchmarkError("a client process hangs")

    def order(way: str, seconds: float) -> float:
        start = time.monotonic() + _NOTICE_SECONDS
        for pipe in pipes:
            pipe.send((way, start, start + seconds))
        return total(seconds)

    with contextlib.ExitStack() as stack:
        processes = []
        for _ in range(count):
            ours, theirs = context.Pipe()
            pipes.append(stack.enter_context(ours))
            processes.append(context.Process(target=_work, args=(prepare, theirs)))
            processes[-1].start()
            stack.callback(processes[-1].join)
            theirs.close()
        for process in processes:
            stack.callback(process.kill)
        total(0)
        yield order


def rates(bench: Bench, server: servers.Server) -> None:
    ways = [_OURS, *[_CUPY] * has_cupy_beside(server)]
    prepare = functools.partial(_small_calls, server.address, _CUPY in ways)
    with started(prepare, bench.processes) as order:
        for way in ways:
            order(way, bench.seconds / 2)
        found = timing.in_turns(
            {way: way for way in ways}, bench.runs, lambda way: order(way, bench.seconds)
        )
    label = f"{bench.processes} Python processes"
    row = {label: str(_JOB)}
    row |= {f"{way}, calls/s": report.median_with_spread(found[way]) for way in ways}
    if _CUPY in ways:
        row["ratio"] = report.ratio(found[_OURS], found[_CUPY])
        bench.summary[f"{label} against as many with CuPy"] = row["ratio"]
    print(f"{report.table([row])}\n", flush=True)


def _make_and_drop(address: str, size: int, settle_seconds: float) -> None:
    """The server unpins the array a moment after the client has closed."""
    with callers.client_of(address) as client:
        contenders.shared_array(client, (size,), "u1")
    time.sleep(settle_seconds)


def pinning(bench: Bench, server: servers.Server) -> None:
    """One run, of as long as the array takes. The calls alone then run for as long again."""
    with pool.started(1) as other, callers.client_of(server.address) as client:
        call = contenders.spectrad(_JOB, _JOB.input(), client)

        def micros_until(work: concurrent.futures.Future[None]) -> list[float]:
            micros: list[float] = []
            while not (micros and work.done()):
                start = time.perf_counter()
                call()
                micros.append(1e6 * (time.perf_counter() - start))
            work.result()
            return micros

        # Off the clock: the other process imports the client.
        micros_until(other.submit(_make_and_drop, server.address, 1, 0))
        start, size = time.monotonic(), bench.buffer_mib << 20
        beside = micros_until(other.submit(_make_and_drop, server.address, size, bench.seconds))
        alone = micros_until(other.submit(time.sleep, time.monotonic() - start))
    label = f"beside a new shared array of {bench.buffer_mib:,} MiB"
    rows = [
        {
            str(_JOB): name,
            "calls": f"{len(micros):,}",
            "median, us": f"{statistics.median(micros):,.0f}",
            "p99, us": f"{sorted(micros)[len(micros) * 99 // 100]:,.0f}",
            "slowest, us": f"{max(micros):,.0f}",
        }
        for name, micros in {"alone": alone, label: beside}.items()
    ]
    bench.summary[f"The slowest small call {label}, ms"] = f"{max(beside) / 1000:.2f}"
    print(f"{report.table(rows)}\n", flush=True)


def idle(bench: Bench, server: servers.Server) -> None:
    """One long run, since the system counts a server's CPU time in hundredths of a second."""
    seconds = 10 * bench.seconds
    with started(functools.partial(_small_calls, server.address, False), 1) as order:
        order(_OURS, bench.seconds)
        time.sleep(bench.seconds)
        before, start = server.cpu_seconds(), time.monotonic()
        shares = {"client": order(_IDLE, seconds)}
        shares["server"] = (server.cpu_seconds() - before) / (time.monotonic() - start)
    rows = [
        {f"idle for {seconds:g} s": who, "of a core": f"{it:.2%}"} for who, it in shares.items()
    ]
    bench.summary |= {f"An idle {who}, of a core": f"{it:.2%}" for who, it in shares.items()}
    print(f"{report.table(rows)}\n", flush=True)
