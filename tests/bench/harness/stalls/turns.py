"""Times an FFT of 2^20 points while other callers' endless rows fill every lane that they may."""

import contextlib
import time

import numpy as np

from harness import metrics, servers
from harness.stalls import requests
from harness.stalls.requests import compute, noise, transform, welch


def rows(server: servers.Server, runs: int) -> list[dict[str, str]]:
    lanes = int(metrics.scrape(server.metrics_url)["spectrad_lanes"])
    endless = compute(noise(2), transform("irfft", 2**22), welch(2**19, 2**19 - 1))
    ordinary = compute(noise(2**21).view(np.complex64), transform("fft"))
    server.call("Compute", ordinary)
    table = []
    for callers, each in (0, 0), (1, lanes), (1, 4 * lanes), (4 * lanes, 1):
        with contextlib.ExitStack() as stack:
            channels = [stack.enter_context(requests.connect(server)) for _ in range(callers)]
            calls = [requests.start(channel, endless) for channel in channels * each]
            time.sleep(1 if calls else 0)
            slowest = max(requests.seconds_of(server, ordinary) for _ in range(runs))
            live = sum(not call.done() for call in calls)
        requests.seconds_until_idle(server)
        table.append(
            {
                "Other callers": str(callers),
                "Their live rows": str(live),
                "Slowest FFT, ms": f"{1000 * slowest:.0f}",
            }
        )
    return table
