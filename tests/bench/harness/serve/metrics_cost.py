"""What keeping and serving metrics costs the smallest calls."""

import concurrent.futures
import threading

from harness import load, metrics, servers, timing
from harness.serve.bench import Bench
from harness.serve.closed_loop import LOADS
from harness.serve.findings import Findings, compare, series_of

_SMALL = LOADS["small"]
_SCRAPES_PER_SECOND = 10


def _run(bench: Bench, server: servers.Server, share: float = 1) -> load.Run:
    done = threading.Event()

    def scrape() -> None:
        while server.metrics_url and not done.is_set():
            metrics.scrape(server.metrics_url)
            done.wait(1 / _SCRAPES_PER_SECOND)

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        scraper = pool.submit(scrape)
        try:
            run = _SMALL.run(bench, server, share)
        finally:
            done.set()
        scraper.result()
    return run


def compare_with_none(bench: Bench) -> Findings:
    """All servers are new. A baseline is scraped too."""
    with (
        servers.spectrad(bench.device) as plain,
        servers.each_build(bench.device, bench.baseline, metrics.FLAG) as metered,
    ):
        sides = {"without metrics": plain} | metered
        # Off the clock: heaps grow, and plans for larger batches are built.
        for server in sides.values():
            _run(bench, server, 0.5)
        runs = timing.in_turns(sides, bench.runs, lambda server: _run(bench, server))
    series = series_of(f"{_SMALL}, scraped {_SCRAPES_PER_SECOND} times a second", runs)
    return Findings(compare(series, "calls/s"), series)
