"""What the server costs when it is idle, and how its cost grows with the load."""

import concurrent.futures
import functools
import time

from harness import load, servers, timing
from harness.serve import calls
from harness.serve.bench import Bench
from harness.serve.closed_loop import SMALL_CALLS
from harness.serve.findings import Comparison, Findings, compare, series_of


def idle(bench: Bench) -> Findings:
    """One long run, since the system counts CPU time in hundredths of a second."""
    builds = {name: server for name, server in bench.servers.items() if name != "echo"}
    for server in builds.values():
        bench.run(server, SMALL_CALLS, 0.2)
    time.sleep(bench.seconds / 2)
    seconds = 2 * bench.runs * bench.seconds
    before = {name: server.cpu_seconds() for name, server in builds.items()}
    time.sleep(seconds)
    used = {name: server.cpu_seconds() - before[name] for name, server in builds.items()}
    return Findings(
        details=[{"idle": name, "of a core": f"{used[name] / seconds:.2%}"} for name in builds]
    )


def _run_and_watch(
    bench: Bench, requests: list[calls.Call], connections: int, server: servers.Server
) -> tuple[load.Run, float]:
    """A run, and the most MiB seen resident during it."""
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        run = pool.submit(bench.run, server, requests, connections=connections, in_flight=1)
        peak = server.resident_bytes()
        while concurrent.futures.wait([run], timeout=0.005).not_done:
            peak = max(peak, server.resident_bytes())
        return run.result(), peak / 2**20


def _tenfold(bench: Bench, what: str, loads: dict[str, tuple[list[calls.Call], int]]) -> Findings:
    """The lighter load, then the heavier, on servers that have no memory left over from others."""
    found, millis, mebibytes = Findings(), [], []
    with servers.each_build(bench.device, bench.baseline) as builds:
        for name, (requests, connections) in loads.items():
            watch = functools.partial(_run_and_watch, bench, requests, connections)
            watched = timing.in_turns(builds, bench.runs, watch)
            series = series_of(name, {who: [run for run, _ in watched[who]] for who in builds})
            peaks = {who: [peak for _, peak in watched[who]] for who in builds}
            millis.append(series[0].values("p50_micros", 1e-3))
            mebibytes.append(peaks.pop("spectrad"))
            found.series.extend(series)
            found.comparisons.extend(compare(series, "p50, ms"))
            for peer, theirs in peaks.items():
                found.comparisons.append(Comparison(name, "peak MiB", peer, theirs, mebibytes[-1]))
    for unit, (lighter, heavier) in ("p50, ms", millis), ("peak MiB", mebibytes):
        found.comparisons.append(Comparison(what, unit, next(iter(loads)), lighter, heavier))
    return found


def connections(bench: Bench) -> Findings:
    loads = {f"complex64[1024], {n} x 1": (SMALL_CALLS[:4], n) for n in (8, 80)}
    return _tenfold(bench, "ten times the connections", loads)


def size(bench: Bench) -> Findings:
    loads = {f"{n} MiB, 1 x 1": ([calls.rows_of_1024(128 * n)], 1) for n in (2, 20)}
    return _tenfold(bench, "ten times the request size", loads)
