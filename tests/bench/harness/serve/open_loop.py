"""Small requests that arrive at a set rate, whether or not the earlier ones are answered."""

import dataclasses
import functools

from harness import load, timing
from harness.serve import calls
from harness.serve.bench import Bench
from harness.serve.closed_loop import LOADS, SMALL_CALLS
from harness.serve.findings import Findings, Series, compare, series_of
from harness.servers import Server

# The client of new lengths waits for each answer, but asks no more often than this in a second. An
# echo would otherwise get far more of its calls than a server that has to plan.
_NEW_LENGTHS_RATE = 100
# Of a server's own peak rate.
_CURVE_SHARES = 0.05, 0.25, 0.5, 0.7, 0.85, 0.95


def _peak_rate(bench: Bench, name: str) -> float:
    return LOADS["small"].run(bench, bench.servers[name]).calls_per_second


def _run_at(bench: Bench, server: Server, rate: float) -> load.Run:
    return bench.run(server, SMALL_CALLS, rate=rate, connections=8, in_flight=64)


def neighbours(bench: Bench) -> Findings:
    """Every server gets a tenth of spectrad's peak rate, and the same lengths."""
    rate = _peak_rate(bench, "spectrad") / 10
    next_length = {server.pid: bench.new_length for server in bench.servers.values()}

    def run(server: Server) -> list[load.Run]:
        """The runs of the small calls, of the new lengths and of the 64 MiB calls."""
        huge = bench.expectations(server, [calls.rows_of_1024(8192)])
        fresh = {"echo": huge["echo"], "first_length": next_length[server.pid]}
        others: list[load.Run] = []
        with (
            load.in_background(server, others, **huge),
            load.in_background(server, others, **fresh, rate=_NEW_LENGTHS_RATE),
        ):
            small = _run_at(bench, server, rate)
        next_length[server.pid] += others[0].calls
        return [dataclasses.replace(small, cpu_micros_per_call=None), *others]

    runs = timing.in_turns(bench.servers, bench.runs, run)
    bench.new_length = max(next_length.values())
    names = "small beside 64 MiB and new lengths", "their new lengths", "their 64 MiB neighbour"
    small, fresh, large = (
        series_of(name, {server: [run[i] for run in each] for server, each in runs.items()})
        for i, name in enumerate(names)
    )
    return Findings(compare(small, "p50, ms") + compare(small, "p99, ms"), small + fresh + large)


def curve(bench: Bench) -> Findings:
    """Latency against load, up to each server's own peak. A baseline gets spectrad's rates."""
    echo_peak, peak = _peak_rate(bench, "echo"), _peak_rate(bench, "spectrad")

    def run(share: float, server: Server) -> tuple[float, load.Run]:
        rate = share * (echo_peak if server is bench.servers["echo"] else peak)
        return rate, _run_at(bench, server, rate)

    found = Findings()
    for share in _CURVE_SHARES:
        runs = timing.in_turns(bench.servers, bench.runs, functools.partial(run, share))
        name = f"complex64[1024] at {share:.0%} of the peak"
        points = [
            Series(name, server, [run for _, run in each], offered=each[0][0])
            for server, each in runs.items()
        ]
        found.series.extend(points)
        found.comparisons.extend(compare([p for p in points if p.server != "echo"], "p50, ms"))
    return found
