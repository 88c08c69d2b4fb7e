"""Each job, one call at a time: through the Python client, with SciPy and with CuPy."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import importlib
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from harness import callers, report, servers, timing
from harness.checked.pool import cores
from harness.jobs import answers, catalogue, contenders
from harness.jobs.bench import Bench, has_cupy_beside
from harness.serve.calls import Array

ORDINARY, SHARED = "spectrad", "spectrad, shared"
ONE_CORE, ALL_CORES = "SciPy, one core", "SciPy, all cores"
CUPY, PINNED = "CuPy", "CuPy, pinned"
# Each is one of ours, and a peer.
_PAIRS = [
    (ORDINARY, ONE_CORE),
    (ORDINARY, ALL_CORES),
    (ORDINARY, CUPY),
    (SHARED, CUPY),
    (SHARED, PINNED),
]
_MIB = 2**20


@dataclasses.dataclass(frozen=True)
class _Times:
    job: catalogue.Job
    input_bytes: int
    # For each way that worked, the median time of a call in each run.
    millis: dict[str, list[float]]

    def has(self, *ways: str) -> bool:
        return all(way in self.millis for way in ways)

    def speedup(self, ours: str, peer: str) -> float:
        pairs = zip(self.millis[peer], self.millis[ours], strict=True)
        return statistics.median(a / b for a, b in pairs)


def _prepare(
    bench: Bench, server: servers.Server, with_cupy: bool, job: catalogue.Job
) -> tuple[Array, Any]:
    """The input and SciPy's answer. It also lets the server and CuPy compile their kernels, which
    takes seconds."""
    x = job.input()
    if server.on_gpu():
        # The measurement reports a failure, when it meets it again.
        with contextlib.suppress(Exception), callers.client_of(server.address) as client:
            timing.millis(contenders.spectrad(job, x, client), bench.seconds)
    if with_cupy:
        with contextlib.suppress(Exception):
            contenders.cupy(job, x)()
    return x, job.with_scipy()(x)


def _measure(
    bench: Bench, job: catalogue.Job, x: Array, expected: Any, client: Any, ways: Sequence[str]
) -> _Times:
    makers: dict[str, Callable[[], contenders.Call]] = {
        ORDINARY: lambda: contenders.spectrad(job, x, client),
        SHARED: lambda: contenders.spectrad_shared(job, x, client, expected),
        ONE_CORE: lambda: contenders.scipy_on(job, x, 1),
        ALL_CORES: lambda: contenders.scipy_on(job, x, cores()),
        CUPY: lambda: contenders.cupy(job, x),
        PINNED: lambda: contenders.cupy_pinned(job, x),
    }
    sides = {}
    for way in ways:
        with bench.attempt(f"{job}: {way}"):
            call = makers[way]()
            # Off the clock: plans, buffers and the growth of heaps. SciPy has had its turn.
            if way not in (ONE_CORE, ALL_CORES):
                timing.millis(call, bench.seconds / 4)
            if way != ONE_CORE:
                answers.check(x, call(), expected)
            sides[way] = call
    millis = timing.in_turns(sides, bench.runs, lambda call: timing.millis(call, bench.seconds))
    return _Times(job, x.nbytes, millis)


def _cell(runs: list[float] | None) -> str:
    if not runs:
        return "failed"
    return report.median_with_spread(runs, ",.3f" if statistics.median(runs) < 10 else ",.2f")


def _print_speedups(measured: Sequence[_Times], ways: Sequence[str]) -> None:
    rows = [
        {"the peer's time over ours": str(times.job)}
        | {
            f"{peer} / {ours}": report.ratio(times.millis[peer], times.millis[ours])
            if times.has(ours, peer)
            else "failed"
            for ours, peer in _PAIRS
            if peer in ways
        }
        for times in measured
    ]
    print(f"\n{report.table(rows)}\n", flush=True)


def _summarize(bench: Bench, measured: Sequence[_Times]) -> None:
    def speedups(ours: str, peer: str, least: int = 0, most: int = 2**63) -> dict[str, float]:
        return {
            str(times.job): times.speedup(ours, peer)
            for times in measured
            if times.has(ours, peer) and least <= times.input_bytes <= most
        }

    for arrays, ours in ("Ordinary", ORDINARY), ("Shared", SHARED):
        if found := speedups(ours, CUPY):
            label = f"{arrays} arrays against CuPy, geometric mean of {len(found)} jobs"
            bench.summary[label] = f"{statistics.geometric_mean(found.values()):.2f}"
        if found := speedups(ours, ALL_CORES, _MIB):
            label = f"{arrays} arrays from 1 MiB against all cores, geometric mean of {len(found)}"
            bench.summary[label] = f"{statistics.geometric_mean(found.values()):.2f}"
    for label, found in {
        "Shared arrays from 16 MiB against pinned CuPy": speedups(SHARED, PINNED, 16 * _MIB),
        "Ordinary arrays of 1 MiB against one core": speedups(ORDINARY, ONE_CORE, _MIB, _MIB),
        "Ordinary arrays above 1 MiB against one core": speedups(ORDINARY, ONE_CORE, _MIB + 1),
    }.items():
        if found:
            worst = min(found, key=found.__getitem__)
            bench.summary[f"{label}, at worst: {worst}"] = f"{found[worst]:.2f}"


def run(bench: Bench, server: servers.Server) -> None:
    jobs, with_cupy = [catalogue.JOBS[name] for name in bench.jobs], has_cupy_beside(server)
    ways = [ORDINARY, SHARED, ONE_CORE, ALL_CORES, *[CUPY, PINNED] * with_cupy]
    cupy = f"; CuPy {importlib.import_module('cupy').__version__}" if with_cupy else ""
    if with_cupy:
        # Its modules import each other in a circle, which can deadlock between threads.
        importlib.import_module("cupyx.scipy.signal")
    with concurrent.futures.ThreadPoolExecutor(cores()) as pool:
        prepare = functools.partial(_prepare, bench, server, with_cupy)
        prepared = list(pool.map(prepare, jobs))
    server.await_kernels()

    print(f"One call at a time; {server.devices()}{cupy}\n")
    table = report.LiveTable(["ms", *ways], max(len(str(job)) for job in jobs))
    measured = []
    for job in jobs:
        x, expected = prepared.pop(0)
        with bench.attempt(str(job)), callers.client_of(server.address) as client:
            measured.append(_measure(bench, job, x, expected, client, ways))
            table.print([str(job), *(_cell(measured[-1].millis.get(way)) for way in ways)])
    if measured:
        _print_speedups(measured, ways)
        _summarize(bench, measured)
