"""Times the Python client beside bare grpcio, on the same FFT and server. Checks every result.

The bare call sends bytes that are ready, and does not parse the response. The stubs are protoc's.
"""

import argparse
import asyncio
import contextlib
import importlib
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import grpc  # type: ignore[import-untyped]
import numpy as np

from harness import programs, report, servers

LENGTH = 1024
ROW_BYTES = 8 * LENGTH
BARE = "Bare grpcio"
WARM_UP_RUNS = 3
# The most that the client may add to the bare call.
TARGET = 0.25


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench client", description=__doc__)
    parser.add_argument("--device", default="auto", help="the server's (default: auto)")
    parser.add_argument("--mib", type=int, default=16, help="each way (default: 16)")
    parser.add_argument("--runs", type=int, default=41, help="of each caller (default: 41)")
    arguments = parser.parse_args()
    if min(arguments.mib, arguments.runs) < 1:
        parser.error("--mib and --runs must be positive")
    return arguments


def make_callers(address: str, x: Any, stack: contextlib.ExitStack) -> dict[str, Callable[[], Any]]:
    """Ways to transform `x`, each on a connection of its own."""
    pb = servers.messages()
    spectrad = importlib.import_module("spectrad")
    stubs = importlib.import_module("spectrad.v1.spectral_pb2_grpc")
    timeout = programs.PATIENCE_SECONDS

    def channel() -> Any:
        options = [*servers.CHANNEL_OPTIONS, ("grpc.use_local_subchannel_pool", 1)]
        return stack.enter_context(grpc.insecure_channel(address, options))

    def request() -> Any:
        tensor = {"dtype": "DTYPE_COMPLEX64", "shape": x.shape, "data": x.tobytes()}
        return pb.ComputeRequest(input=tensor, steps=[{"fft": {}}])

    ready = request().SerializeToString()
    bare = channel().unary_unary("/spectrad.v1.SpectralService/Compute")
    stub = stubs.SpectralServiceStub(channel())
    client = stack.enter_context(spectrad.Client(address, timeout=timeout))
    loop = stack.enter_context(contextlib.closing(asyncio.new_event_loop()))
    async_client = spectrad.AsyncClient(address, timeout=timeout)
    stack.callback(lambda: loop.run_until_complete(async_client.close()))
    return {
        BARE: lambda: bare(ready, timeout),
        "Client": lambda: client.fft(x),
        "AsyncClient": lambda: loop.run_until_complete(async_client.fft(x)),
        "Generated stubs": lambda: np.frombuffer(
            stub.Compute(request(), timeout).output.data, x.dtype
        ),
    }


def check(name: str, result: Any, expected: Any) -> None:
    if name == BARE:
        data = servers.messages().ComputeResponse.FromString(result).output.data
        result = np.frombuffer(data, expected.dtype)
    if not np.abs(result.ravel() - expected.ravel()).max() < 1e-3:
        raise programs.BenchmarkError(f"{name} gave a wrong result")


def measure(callers: dict[str, Callable[[], Any]], x: Any, runs: int) -> dict[str, list[float]]:
    """Each caller's seconds. They take turns, in changing order, so that drift hits all alike.

    A turn's first call is not timed. The stubs make malloc give memory back to the system, and the
    next caller would be charged for the page faults.
    """
    expected = np.fft.fft(x).astype(x.dtype)
    seconds: dict[str, list[float]] = {name: [] for name in callers}
    rng = np.random.default_rng(0)
    for _ in range(WARM_UP_RUNS + runs):
        for name in rng.permutation(list(callers)):
            check(name, callers[name](), expected)
            start = time.perf_counter()
            result = callers[name]()
            seconds[name].append(time.perf_counter() - start)
            check(name, result, expected)
            del result
    return {name: samples[WARM_UP_RUNS:] for name, samples in seconds.items()}


def main() -> None:
    arguments = parse_arguments()
    rows = (arguments.mib << 20) // ROW_BYTES
    x = np.random.default_rng(0).standard_normal((rows, 2 * LENGTH), np.float32).view(np.complex64)
    with servers.spectrad(arguments.device) as server, contextlib.ExitStack() as stack:
        print(f"{report.describe_cpu()}; {server.devices()}; grpcio {grpc.__version__}")
        print(f"FFT of complex64 {list(x.shape)}, {arguments.mib} MiB each way, on loopback\n")
        seconds = measure(make_callers(server.address, x, stack), x, arguments.runs)

    medians = {name: statistics.median(samples) for name, samples in seconds.items()}
    added = {name: median / medians[BARE] - 1 for name, median in medians.items()}
    lines = [
        {
            "Caller": name,
            "Median, ms": f"{1e3 * medians[name]:.1f}",
            "Fastest, ms": f"{1e3 * min(samples):.1f}",
            "Adds": f"{added[name]:+.0%}",
        }
        for name, samples in seconds.items()
    ]
    print(report.table(lines))
    print(f"\nTarget, at 16 MiB: a client adds at most {TARGET:.0%}.")
    for name in ["Client", "AsyncClient"]:
        print(f"{name}: {'met' if added[name] <= TARGET else 'missed'}")


if __name__ == "__main__":
    try:
        main()
    except (programs.BenchmarkError, grpc.RpcError) as error:
        sys.exit(f"bench client: {error}")
