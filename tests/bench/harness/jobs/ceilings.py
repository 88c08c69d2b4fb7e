"""Our clients beside the least that their transports could cost. The work is an FFT of rows of
complex64[1024]. The C++ programs check their own answers."""

import asyncio
import contextlib
import functools
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc  # type: ignore[import-untyped]
import scipy.fft  # type: ignore[import-untyped]

from harness import callers, load, programs, report, servers, timing
from harness.jobs import answers
from harness.jobs.bench import Bench
from harness.serve import calls

_CALLER, _BARE_SOCKET = "libexec/bench_caller", "libexec/bench_bare_socket"
_ROWS_PER_MIB = 128
_BARE = "bare grpcio"
# The size of the echo's messages, of which each of its connections keeps two in flight.
_ECHO_MIB = 16


def _median_micros(*command: object) -> float:
    return float(json.loads(programs.output_of(*map(str, command)))["median_micros"])


def small_call(bench: Bench, server: servers.Server) -> None:
    sides = {"spectrad": (_CALLER, server.address, 1, bench.seconds, "shared")}
    peer = {"bare socket and cuFFT": (_BARE_SOCKET, bench.seconds)} if server.on_gpu() else {}
    found = timing.in_turns({**sides, **peer}, bench.runs, lambda side: _median_micros(*side))
    row = {"from C++": "fft of complex64[1024]"}
    row |= {f"{who}, us": report.median_with_spread(runs, ".1f") for who, runs in found.items()}
    if peer:
        row["ratio"] = report.ratio(*found.values())
        bench.summary["The time of a small C++ call over a bare socket's"] = row["ratio"]
    print(f"{report.table([row])}\n", flush=True)


def _python_millis(bench: Bench, address: str, mib: int) -> dict[str, list[float]]:
    """The bare call sends bytes that are ready, and does not parse the response."""
    transform = calls.rows_of_1024(_ROWS_PER_MIB * mib)
    x = transform.input()
    request, expected = transform.request(x), scipy.fft.fft(x)
    options = {"timeout": programs.PATIENCE_SECONDS, "shared_memory": False}
    with contextlib.ExitStack() as stack:
        channel = stack.enter_context(grpc.insecure_channel(address, servers.CHANNEL_OPTIONS))
        bare = channel.unary_unary("/spectrad.v1.SpectralService/Fft")
        client = stack.enter_context(callers.package().Client(address, **options))
        runner = stack.enter_context(contextlib.closing(asyncio.new_event_loop()))
        async_client = callers.package().AsyncClient(address, **options)
        stack.callback(lambda: runner.run_until_complete(async_client.close()))
        ways: dict[str, Callable[[], Any]] = {
            _BARE: lambda: bare(request, programs.PATIENCE_SECONDS),
            "Client": lambda: client.fft(x),
            "AsyncClient": lambda: runner.run_until_complete(async_client.fft(x)),
        }
        for way, call in ways.items():
            # Off the clock: connections, plans and the growth of heaps.
            timing.millis(call, bench.seconds / 2)
            result = call()
            if way == _BARE:
                result = calls.decode(servers.messages().FftResponse.FromString(result).output)
            answers.check(x, result, expected)
        return timing.in_turns(ways, bench.runs, lambda call: timing.millis(call, bench.seconds))


def grpc_from_python(bench: Bench, server: servers.Server) -> None:
    ways = [_BARE, "Client", "AsyncClient"]
    table = report.LiveTable(
        [
            "gRPC from Python",
            *(f"{way}, ms" for way in ways),
            *(f"bare / {way}" for way in ways[1:]),
        ]
    )
    for mib in bench.mib:
        millis = _python_millis(bench, server.address, mib)
        ratios = [report.ratio(millis[_BARE], millis[way]) for way in ways[1:]]
        times = [report.median_with_spread(millis[way], ".2f") for way in ways]
        table.print([f"{mib} MiB", *times, *ratios])
        label = f"{mib} MiB over gRPC from Python against a bare grpcio call"
        bench.summary[label] = ratios[0]
    print()


def grpc_from_cpp(bench: Bench, server: servers.Server) -> None:
    """GB/s count one way."""
    message = calls.rows_of_1024(_ROWS_PER_MIB * min(_ECHO_MIB, *bench.mib))

    def ours(mib: int) -> float:
        arguments = server.address, _ROWS_PER_MIB * mib, bench.seconds, "grpc"
        return (mib << 20) / _median_micros(_CALLER, *arguments) / 1e3

    with servers.echo() as echo, tempfile.TemporaryDirectory() as folder:
        recording = load.save(Path(folder, "echo"), "Fft", message.request(message.input()), b"")

        def theirs() -> float:
            run = load.generate_load(
                [echo],
                bench.seconds,
                warm_up_seconds=bench.seconds,
                recordings=[recording],
                echo=True,
                connections=8,
                in_flight=2,
            )
            return run.calls_per_second * message.input_bytes / 1e9

        # Off the clock: the echo's heap grows.
        theirs()
        sides: dict[str, Callable[[], float]] = {"echo": theirs}
        sides |= {f"{mib} MiB": functools.partial(ours, mib) for mib in bench.mib}
        rates = timing.in_turns(sides, bench.runs, lambda side: side())
    ceiling = rates.pop("echo")
    rows = [
        {
            "gRPC from C++": size,
            "spectrad, GB/s": report.median_with_spread(runs, ".2f"),
            "echo on 8 connections, GB/s": report.median_with_spread(ceiling, ".2f"),
            "ratio": report.ratio(runs, ceiling),
        }
        for size, runs in rates.items()
    ]
    for size, row in zip(rates, rows, strict=True):
        bench.summary[f"{size} over gRPC from C++ against the echo"] = row["ratio"]
    print(f"{report.table(rows)}\n", flush=True)
