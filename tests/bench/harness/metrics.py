"""Reads a server's Prometheus metrics."""

import subprocess
import urllib.request

from harness import programs

FLAG = "--metrics_listen=127.0.0.1:0"

_WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def url_of(server: subprocess.Popen[str]) -> str:
    """From the line after the ready line of a server that was started with FLAG."""
    assert server.stdout is not None
    return str(server.stdout.readline().rpartition(" ")[2].strip())


def scrape(url: str) -> dict[str, float]:
    """Each sample, under a key like 'spectrad_requests_total{code="OK",method="Fft"}'."""
    with _WITHOUT_PROXY.open(url, timeout=programs.PATIENCE_SECONDS) as response:
        lines = response.read().decode().splitlines()
    samples = (line.rsplit(" ", 1) for line in lines if line and not line.startswith("#"))
    return {name: float(value) for name, value in samples}
