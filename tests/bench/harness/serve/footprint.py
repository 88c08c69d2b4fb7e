"""What the server costs when it is idle, and how its cost grows with the load."""

import concurrent.futures
import time

from harness import load, servers
from harness.serve import calls
from harness.serve.bench import Bench
from harness.serve.closed_loop import SMALL_CALLS
from harness.serve.findings import Comparison, Findings, Series, compare


def idle(bench: Bench) -> Findings:
    """One long run, since the system counts CPU time in hundredths of a second."""
    bench.run(bench.spectrad, SMALL_CALLS, 0.2)
    time.sleep(bench.seconds / 2)
    start, used = time.monotonic(), bench.spectrad.cpu_seconds()
    time.sleep(2 * bench.runs * bench.seconds)
    percent = 100 * (bench.spectrad.cpu_seconds() - used) / (time.monotonic() - start)
    return Findings([Comparison("idle", "% of a core", "the limit", [1], [percent], at_most=1)])


def _run_and_watch(
    bench: Bench, server: servers.Server, requests: list[calls.Call], connections: int
) -> tuple[load.Run, float]:
    """A run, and the most MiB seen resident during it."""
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        run = pool.submit(bench.run, server, requests, 0.5, connections=connections, in_flight=1)
        peak = server.resident_bytes()
        while concurrent.futures.wait([run], timeout=0.005).not_done:
            peak = max(peak, server.resident_bytes())
        return run.result(), peak / 2**20


def _tenfold(bench: Bench, what: str, loads: dict[str, tuple[list[calls.Call], int]]) -> Findings:
    """The lighter load, then the heavier, on a server that has no memory left over from others."""
    series, peaks, details = [], [], []
    with servers.spectrad(bench.device) as server:
        at_start = server.resident_bytes() / 2**20
        for name, (requests, connections) in loads.items():
            watched = [
                _run_and_watch(bench, server, requests, connections) for _ in range(bench.runs)
            ]
            series.append(Series(name, "spectrad", [run for run, _ in watched]))
            peaks.append([peak for _, peak in watched])
            details.append(
                {
                    "load": name,
                    "MiB at the start": f"{at_start:,.0f}",
                    "peak MiB above that": f"{max(peaks[-1]) - at_start:,.1f}",
                }
            )
    lighter = next(iter(loads))
    times = compare(series[0], series[1], "p50, ms")
    return Findings(
        [
            Comparison(what, times.unit, lighter, times.theirs, times.ours, at_most=10),
            Comparison(what, "peak MiB", lighter, peaks[0], peaks[1], at_most=10),
        ],
        series,
        details,
    )


def connections(bench: Bench) -> Findings:
    loads = {f"complex64[1024], {n} x 1": (SMALL_CALLS[:4], n) for n in (8, 80)}
    return _tenfold(bench, "ten times the connections", loads)


def size(bench: Bench) -> Findings:
    loads = {f"{n} MiB, 1 x 1": ([calls.rows_of_1024(128 * n)], 1) for n in (2, 20)}
    return _tenfold(bench, "ten times the request size", loads)
