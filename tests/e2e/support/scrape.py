"""Reads the metrics of a ServerProcess that was started with --metrics_listen=127.0.0.1:0."""

import re
import urllib.request

from support.server_process import PATIENCE_SECONDS

# The server writes this line together with its ready line.
METRICS_LINE = re.compile(r"^spectrad metrics on (http://\S+)$", re.MULTILINE)


def metrics_url(server):
    line = METRICS_LINE.search(server.stdout)
    assert line, "the server was not started with --metrics_listen"
    return line[1]


def metrics_page(server):
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(metrics_url(server), timeout=PATIENCE_SECONDS) as response:
        return response.read().decode()


def scrape(server):
    """The value of each sample, under a key like 'spectrad_requests_total{code="OK",method="Fft"}'.

    A status code that has not occurred may have no sample.
    """
    lines = [line for line in metrics_page(server).splitlines() if line and line[0] != "#"]
    return {sample: float(value) for sample, value in (line.rsplit(" ", 1) for line in lines)}
