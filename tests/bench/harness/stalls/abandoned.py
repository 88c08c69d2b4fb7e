"""Cancels a long row at times spread over its run, and waits until every lane is free."""

import contextlib
import time

import grpc  # type: ignore[import-untyped]
import numpy as np

from harness import programs, servers
from harness.stalls import requests
from harness.stalls.requests import FIRST_ELEMENT, compute, noise, transform, welch

# A row that takes longer is cancelled within this time.
LONGEST_SECONDS = 4.0


def cases(n: int) -> dict[str, bytes]:
    """Each makes a row of about n elements on the server, from a small upload."""
    seed, grow = noise(2**16), transform("irfft", n)
    taps = {"tensor": {"dtype": "DTYPE_FLOAT32", "data": noise(64).tobytes()}}
    side = 2 ** (n.bit_length() // 2)
    # [0, 1] repeated along a new axis: one plateau of half the row.
    plateau = [transform("hfft", n // 2), {"reshape": {"shape": [-1]}}]
    return {
        "FFT": compute(seed, grow, transform("fft"), FIRST_ELEMENT),
        "FFT of a prime length": compute(
            seed, transform("fft", _prime_below(n // 2)), FIRST_ELEMENT
        ),
        "FFT of two axes": compute(
            seed.reshape(256, 256), transform("fft", side, n // side), FIRST_ELEMENT
        ),
        "Welch, 4,096 by 1": compute(seed, grow, welch(4096, 4095)),
        "Welch, 65,536 by 1": compute(seed, grow, welch(65536, 65535)),
        "Welch, 3 by 1": compute(seed, grow, welch(3, 2)),
        "Welch, the whole row": compute(seed, grow, welch(n, 0), FIRST_ELEMENT),
        "Convolution, 64 taps": compute(
            seed, grow, *[{"convolve": {"kernel": taps}}] * 4, FIRST_ELEMENT
        ),
        "Angles": compute(seed, grow, *[{"elementwise": "ELEMENTWISE_ANGLE"}] * 4, FIRST_ELEMENT),
        "Median": compute(seed, grow, {"reduce": {"reduction": "REDUCTION_MEDIAN"}}),
        "Peaks": compute(seed, grow, {"peaks": {"k": 2**14, "distance": n // 2**15}}),
        "Peaks of a plateau": compute(
            np.array([[0], [1]], np.float32), *plateau, {"peaks": {"k": 1}}
        ),
    }


def _prime_below(n: int) -> int:
    return next(p for p in range(n - 1, 1, -2) if all(p % d for d in range(3, int(p**0.5) + 1, 2)))


def _run_for(server: servers.Server, request: bytes, seconds: float) -> tuple[float, float]:
    """How long the request ran, up to `seconds`, and how long it then took to stop."""
    with requests.connect(server) as channel:
        begun = time.perf_counter()
        call = requests.start(channel, request)
        with contextlib.suppress(grpc.FutureTimeoutError):
            if error := call.exception(seconds):
                raise programs.BenchmarkError(f"{error.code().name}: {error.details()}")
        ran = time.perf_counter() - begun
        call.cancel()
        return ran, requests.seconds_until_idle(server)


def rows(server: servers.Server, n: int, runs: int) -> list[dict[str, str]]:
    table = []
    for name, request in cases(n).items():
        _run_for(server, request, 1)  # For its plans.
        whole, _ = _run_for(server, request, LONGEST_SECONDS)
        stops = [_run_for(server, request, whole * (i + 0.5) / runs)[1] for i in range(runs)]
        table.append(
            {
                f"Abandoned, of {n:,}": name,
                "Runs for, s": f"{whole:.2f}" if whole < LONGEST_SECONDS else "longer",
                "Stops within, ms": f"{1000 * max(stops):.0f}",
            }
        )
    return table
