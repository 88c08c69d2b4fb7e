"""Small requests that ask for much work, and calls that run beside the benchmark."""

import time
from typing import Any

import grpc  # type: ignore[import-untyped]
import numpy as np

from harness import metrics, programs, servers

Step = dict[str, Any]

# Makes any result a few bytes, so that no time goes to the wire.
FIRST_ELEMENT: Step = {"slice": {"stop": 1}}


def compute(samples: np.ndarray, *steps: Step) -> bytes:
    dtype = f"DTYPE_{samples.dtype.name.upper()}"
    tensor = {"dtype": dtype, "shape": samples.shape, "data": samples.tobytes()}
    return bytes(servers.messages().ComputeRequest(input=tensor, steps=steps).SerializeToString())


def noise(n: int) -> np.ndarray:
    return np.random.default_rng(n).standard_normal(n, np.float32)


def transform(kind: str, *lengths: int) -> Step:
    return {"fft": {"kind": f"KIND_{kind.upper()}", "lengths": lengths}}


def welch(length: int, overlap: int) -> Step:
    return {"welch": {"segments": {"length": length, "overlap": overlap}}}


def start(channel: grpc.Channel, request: bytes) -> grpc.Future:
    return channel.unary_unary("/spectrad.v1.SpectralService/Compute").future(request)


def connect(server: servers.Server) -> grpc.Channel:
    """A connection of its own, which the server takes for another caller."""
    options = [*servers.CHANNEL_OPTIONS, ("grpc.use_local_subchannel_pool", 1)]
    return grpc.insecure_channel(server.address, options=options)


def seconds_of(server: servers.Server, request: bytes) -> float:
    begun = time.perf_counter()
    server.call("Compute", request)
    return time.perf_counter() - begun


def seconds_until_idle(server: servers.Server) -> float:
    begun = time.perf_counter()
    while metrics.scrape(server.metrics_url)["spectrad_busy_lanes"] > 0:
        if time.perf_counter() - begun > programs.PATIENCE_SECONDS:
            raise programs.BenchmarkError("abandoned work does not stop")
        time.sleep(0.002)
    return time.perf_counter() - begun
