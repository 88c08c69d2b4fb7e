"""Times a bystander's small calls while another process asks for new shapes without pause, and the
first call at each of many shapes that fit a block."""

import concurrent.futures
import math
import multiprocessing
import random
import statistics
import time
from collections.abc import Callable

import numpy as np

from harness import callers, servers
from harness.stalls import requests
from harness.stalls.requests import FIRST_ELEMENT, compute, transform

Draw = Callable[[random.Random], list[int]]


def _grid(generator: random.Random) -> list[int]:
    return [generator.randint(20, 128) for _ in range(3)]


def _long_grid(generator: random.Random) -> list[int]:
    """No block holds the last axis, so cuFFT must plan these."""
    powers = [generator.randint(0, 2) for _ in range(3)]
    longest = math.prod(prime**power for prime, power in zip((3, 5, 7), powers, strict=True))
    while longest < 40_000:
        longest *= 2
    return [generator.randint(2, 9), generator.randint(2, 9), longest]


def _line(generator: random.Random) -> list[int]:
    return [generator.randint(2, 6000)]


def _long_line(generator: random.Random) -> list[int]:
    """The same lengths come back, and so get kernels of their own."""
    return [512 * generator.randint(8, 16)]


# Each has a way to draw a shape, and the number of rows in a call.
KINDS = {
    "3-D, up to 128 a side": (_grid, 1),
    "3-D, planned by cuFFT": (_long_grid, 1),
    "1-D, in one block": (_line, 1),
    "1-D, each until it is compiled for": (_long_line, 1024),
}


def _ask(address: str, pid: int, draw: Draw, count: int, seconds: float) -> list[float]:
    generator, times = random.Random(1), dict[tuple[int, ...], float]()
    with servers.connected(address, pid) as server:
        server.devices()
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            lengths = tuple(draw(generator))
            samples = np.ones([count] + [2] * len(lengths), np.complex64)
            request = compute(samples, transform("fft", *lengths), FIRST_ELEMENT)
            times.setdefault(lengths, requests.seconds_of(server, request))
    return list(times.values())


def _millis(times: list[float]) -> str:
    return f"{1000 * statistics.median(times):.2f}; {1000 * max(times):.1f}"


def rows(server: servers.Server, seconds: float) -> list[dict[str, str]]:
    table = []
    small = requests.noise(2048).view(np.complex64)
    with (
        concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other,
        callers.client_of(server.address) as client,
    ):
        other.submit(_millis, [0]).result()
        for name, (draw, count) in KINDS.items():
            client.fft(small)
            asked, waits = other.submit(_ask, server.address, server.pid, draw, count, seconds), []
            while not asked.done():
                begun = time.perf_counter()
                client.fft(small)
                waits.append(time.perf_counter() - begun)
                time.sleep(0.0005)
            table.append(
                {
                    "New shapes": name,
                    "How many": str(len(asked.result())),
                    "First call, ms: median; slowest": _millis(asked.result()),
                    "The bystander's calls": _millis(waits),
                }
            )
    return table
