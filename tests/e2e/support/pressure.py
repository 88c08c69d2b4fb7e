"""Requests that take a chosen amount of memory or time, and functions that watch the server."""

import os
import re
import time
from pathlib import Path

import numpy as np
import pytest

from support import tensors
from support.scrape import scrape
from support.server_process import PATIENCE_SECONDS
from support.service import compute_request
from support.steps import elementwise, fft, reduce, sliced, top_k

KIB, MIB = 2**10, 2**20
METRICS = "--metrics_listen=127.0.0.1:0"
ANY_COST = f"--max_request_cost={2**62}"


def noise(shape, seed=0, name="complex64"):
    return tensors.random_array(np.random.default_rng(seed), shape, name)


def numbered(number):
    """A small request whose output is [number]."""
    return compute_request(np.int32([number, -1]), top_k(1))


def upload(size):
    """A request of `size` bytes with a small response."""
    return compute_request(np.ones([size // 4096, 1024], "f4"), sliced(stop=1))


def download(size):
    """A small request with a response of `size` bytes, in which every element is 1."""
    return compute_request(np.ones([size // 8192, 1], "f4"), fft(lengths=[1024]))


def assert_downloaded(result, size):
    assert result.output.nbytes == size
    assert abs(result.output - 1).max() < 1e-6


def endless():
    """Many short rows, which take minutes on any device. It needs ANY_COST, and holds 20 MiB."""
    steps = [fft(lengths=[2**16]), *[fft()] * 28, elementwise("abs"), reduce("max")]
    return compute_request(np.zeros([2**22, 1], "i1"), *steps)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def held_by_calls(samples):
    """The bytes of the memory budget that calls hold, according to one scrape."""
    others = samples["spectrad_plan_cache_bytes"] + samples["spectrad_connection_bytes"]
    return samples["spectrad_memory_used_bytes"] - others


def held_bytes(server):
    return held_by_calls(scrape(server))


def answered(server, method, code=""):
    """How many requests the server has answered with this code, or with any."""
    return sum(
        value
        for sample, value in scrape(server).items()
        if sample.startswith("spectrad_requests_total")
        and f'method="{method}"' in sample
        and f'code="{code}' in sample
    )


def received_bytes(server, method):
    return scrape(server)[f'spectrad_received_bytes_total{{method="{method}"}}']


def wait_until_busy(server):
    """Waits until an `endless` request runs."""
    wait_until(lambda: held_bytes(server) >= 20 * MIB and scrape(server)["spectrad_busy_lanes"])


def wait_until_idle(server):
    wait_until(lambda: held_bytes(server) == 0 and scrape(server)["spectrad_busy_lanes"] == 0)


def peak_resident_bytes(server, condition):
    """The most resident memory that the server is seen to have until the condition holds."""
    samples = []
    wait_until(lambda: samples.append(resident_bytes(server)) or condition())
    return max(*samples, resident_bytes(server))


def highest_resident_bytes(server):
    """The most resident memory that the server has ever had."""
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{server.pid}/status").read_text())
    if not peak:
        pytest.skip("this kernel does not report a process's peak memory")
    return int(peak[1]) * 1024


def resident_bytes(server):
    pages = Path(f"/proc/{server.pid}/statm").read_text().split()[1]
    return int(pages) * os.sysconf("SC_PAGESIZE")
