"""Small requests that arrive at a set rate, whether or not the earlier ones are answered."""

import dataclasses

from harness import load
from harness.serve import calls
from harness.serve.bench import Bench
from harness.serve.closed_loop import SMALL_CALLS
from harness.serve.findings import Findings, Series, compare
from harness.servers import Server

# The client of new lengths waits for each answer, but asks no more often than this in a second. An
# echo would otherwise get far more of its calls than a server that has to plan.
_NEW_LENGTHS_RATE = 100
# Of a server's own peak rate.
_CURVE_SHARES = 0.05, 0.25, 0.5, 0.7, 0.85, 0.95


def _peak_rate(bench: Bench, server: Server) -> float:
    return bench.run(server, SMALL_CALLS, connections=8, in_flight=32).calls_per_second


def _run_at(bench: Bench, server: Server, rate: float, share: float) -> load.Run:
    return bench.run(server, SMALL_CALLS, share, rate=rate, connections=8, in_flight=64)


def neighbours(bench: Bench) -> Findings:
    """Both servers get a tenth of spectrad's peak rate, and the same lengths."""
    rate = _peak_rate(bench, bench.spectrad) / 10
    huge = bench.record([calls.rows_of_1024(8192)])
    names = "small beside 64 MiB and new lengths", "their 64 MiB neighbour", "their new lengths"
    echoed, served = ([Series(name, who) for name in names] for who in ("echo", "spectrad"))
    for _ in range(bench.runs):
        first = bench.new_length
        for server, (small, large, fresh) in (bench.echo, echoed), (bench.spectrad, served):
            echo = server is bench.echo
            with (
                load.in_background(server, large.runs, echo=echo, recordings=huge),
                load.in_background(
                    server, fresh.runs, echo=echo, first_length=first, rate=_NEW_LENGTHS_RATE
                ),
            ):
                run = _run_at(bench, server, rate, 1.5)
            small.runs.append(dataclasses.replace(run, cpu_micros_per_call=None))
        bench.new_length += served[-1].runs[-1].calls
    return Findings(
        [compare(echoed[0], served[0], "p99, ms", at_most=2)],
        [each for pair in zip(echoed, served, strict=True) for each in pair],
    )


def curve(bench: Bench) -> Findings:
    """Latency against load, up to each server's own peak."""
    servers = {"echo": bench.echo, "spectrad": bench.spectrad}
    peaks = {name: _peak_rate(bench, server) for name, server in servers.items()}
    points = [
        Series(f"complex64[1024] at {share:.0%} of its peak", name, offered=share * peak)
        for share in _CURVE_SHARES
        for name, peak in peaks.items()
    ]
    for _ in range(bench.runs):
        for point in points:
            assert point.offered is not None
            point.runs.append(_run_at(bench, servers[point.server], point.offered, 0.5))
    return Findings(series=points)
