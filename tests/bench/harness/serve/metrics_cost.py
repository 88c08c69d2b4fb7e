"""What keeping and serving metrics costs the smallest calls."""

import concurrent.futures
import threading

from harness import load, metrics, servers
from harness.serve.bench import Bench
from harness.serve.closed_loop import LOADS
from harness.serve.findings import Findings, Series, compare

_SMALL = LOADS["small"]
_SCRAPES_PER_SECOND = 10


def _run(bench: Bench, server: servers.Server) -> load.Run:
    flags = {"connections": _SMALL.connections, "in_flight": _SMALL.in_flight}
    done = threading.Event()

    def scrape() -> None:
        while server.metrics_url and not done.is_set():
            metrics.scrape(server.metrics_url)
            done.wait(1 / _SCRAPES_PER_SECOND)

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        scraper = pool.submit(scrape)
        try:
            run = bench.run(server, _SMALL.requests, 0.7, **flags)
        finally:
            done.set()
        scraper.result()
    return run


def compare_with_none(bench: Bench) -> Findings:
    """Both servers are new, and each goes first in half of the pairs of runs."""
    name = f"{_SMALL}, metrics"
    without, scraped = Series(name, "without metrics"), Series(name, "with metrics")
    with (
        servers.spectrad(bench.device) as plain,
        servers.spectrad(bench.device, metrics.FLAG) as metered,
    ):
        # Off the clock: heaps grow, and plans for larger batches are built.
        _run(bench, plain)
        _run(bench, metered)
        turns = [(plain, without), (metered, scraped)]
        for _ in range(bench.runs):
            for server, series in *turns, *reversed(turns):
                series.runs.append(_run(bench, server))
    comparison = compare(without, scraped, "calls/s", at_least=0.97)
    cost = 1 - sum(comparison.ours) / sum(comparison.theirs)
    note = (
        f"metrics: scraped {_SCRAPES_PER_SECOND} times a second, they cost {cost:.1%} of the mean "
        f"throughput over {len(scraped.runs)} pairs of runs."
    )
    return Findings([comparison], [without, scraped], notes=[note])
