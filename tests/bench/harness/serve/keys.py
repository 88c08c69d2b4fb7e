"""Memory while a server meets many more keys and lengths than its caches hold."""

import concurrent.futures
import random
import time

from harness import memory, metrics, servers
from harness.checked import case, pool
from harness.checked.client import Client, Target
from harness.checked.tally import RIGHT, Tally
from harness.serve.bench import Bench
from harness.serve.findings import Comparison, Findings

_SHORTEST = 64
_CONNECTIONS = 32

# An FFT length, and its number of keys.
_Share = list[tuple[int, int]]


def _ask(address: str, share: _Share, end: float) -> tuple[Tally, int]:
    """Also returns the lengths reached. Their keys differ in the length of the input."""
    tally, reached = Tally(), 0
    with Client(Target(address), tally) as client:
        for length, keys in share:
            for key in range(keys):
                if time.monotonic() > end or tally.complaints:
                    return tally, reached
                reached += key == 0
                samples = max(1, length - keys // 2) + key
                client.call(case.padded((samples,), length, seed=length + samples))
    return tally, reached


def _ask_together(address: str, shares: list[_Share], end: float) -> list[tuple[Tally, int]]:
    with concurrent.futures.ThreadPoolExecutor(len(shares)) as threads:
        return list(threads.map(lambda share: _ask(address, share, end), shares))


def plateau(bench: Bench) -> Findings:
    """The lengths come in random order, so that later ones need no more than earlier ones."""
    wanted = bench.keys
    work = [
        (_SHORTEST + i, len(range(i, wanted.keys, wanted.lengths))) for i in range(wanted.lengths)
    ]
    random.Random(0).shuffle(work)
    shares = [work[i::_CONNECTIONS] for i in range(_CONNECTIONS)]
    processes = min(8, max(1, pool.cores() // 2))
    with pool.started(processes) as clients, servers.spectrad(bench.device, metrics.FLAG) as server:
        on_gpu = server.on_gpu()
        with memory.watching(server.pid, server.metrics_url, on_gpu, 0.25) as samples:
            start = time.monotonic()
            end = start + wanted.seconds
            futures = [
                clients.submit(_ask_together, server.address, shares[i::processes], end)
                for i in range(processes)
            ]
            results = [result for future in futures for result in future.result()]
            took = time.monotonic() - start
    tally = Tally.sum(tally for tally, _ in results)
    trends = memory.trends(samples)
    done = (
        f"keys: {tally.counts[RIGHT]:,} of {wanted.keys:,} keys, with "
        f"{sum(reached for _, reached in results):,} of {wanted.lengths:,} FFT lengths, were "
        f"answered rightly in {took:.1f} s (limit {wanted.seconds:g} s) on {_CONNECTIONS} "
        "connections."
    )
    return Findings(
        [
            Comparison(
                "many keys, the last third",
                f"{trend.what} MiB",
                "the middle third",
                [trend.middle],
                [trend.last],
            )
            for trend in trends
            if trend.middle
        ],
        details=memory.rows(samples),
        notes=[done, *(f"keys: {trend}." for trend in trends)],
        failures=tally.complaints,
    )
