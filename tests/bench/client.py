"""Times the Python client beside bare grpcio, on the same FFT and server. Checks the results.

The bare call sends bytes that are ready, and does not parse the response. The stubs are protoc's.
"""

import argparse
import asyncio
import contextlib
import functools
import importlib
import statistics
import sys
from collections.abc import Callable
from typing import Any

import grpc  # type: ignore[import-untyped]
import numpy as np

from harness import callers, programs, report, servers

LENGTH = 1024
ROW_BYTES = 8 * LENGTH
BARE = "Bare grpcio"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench client", description=__doc__)
    callers.add_flags(parser)
    parser.add_argument("--mib", type=int, default=16, help="each way (default: 16)")
    arguments = parser.parse_args()
    if arguments.mib < 1:
        parser.error("--mib must be positive")
    return arguments


def make_callers(address: str, x: Any, stack: contextlib.ExitStack) -> dict[str, Callable[[], Any]]:
    """Ways to transform `x`, each on a connection of its own."""
    pb = servers.messages()
    spectrad = callers.package()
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


def check(expected: Any, result: Any, name: str) -> None:
    if name == BARE:
        data = servers.messages().ComputeResponse.FromString(result).output.data
        result = np.frombuffer(data, expected.dtype)
    if not np.abs(result.ravel() - expected.ravel()).max() < 1e-3:
        raise programs.BenchmarkError(f"{name} gave a wrong result")


def main() -> None:
    arguments = parse_arguments()
    shape = (arguments.mib << 20) // ROW_BYTES, 2 * LENGTH
    x = np.random.default_rng(0).standard_normal(shape, np.float32).view(np.complex64)
    with servers.spectrad(arguments.device) as server, contextlib.ExitStack() as stack:
        print(f"{report.describe_cpu()}; {server.devices()}; grpcio {grpc.__version__}")
        print(f"FFT of complex64 {list(x.shape)}, {arguments.mib} MiB each way, on loopback\n")
        ways = make_callers(server.address, x, stack)
        is_right = functools.partial(check, np.fft.fft(x).astype(x.dtype))
        millis = callers.measure("FFT", ways, is_right, arguments.runs, arguments.seconds).millis

    rows = [
        {
            "caller": name,
            "ms": f"{statistics.median(runs):.1f}",
            "time / bare call's": report.median_with_spread(
                [a / b for a, b in zip(runs, millis[BARE], strict=True)], ".2f"
            ),
        }
        for name, runs in millis.items()
    ]
    print(f"{report.table(rows)}\n\n{report.describe_runs(arguments.runs, arguments.seconds)}")


if __name__ == "__main__":
    try:
        main()
    except (programs.BenchmarkError, grpc.RpcError) as error:
        sys.exit(f"bench client: {error}")
