"""The pipeline through gRPC: under load beside a bare upload, and call by call beside SciPy."""

import contextlib
import functools
import importlib
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import grpc  # type: ignore[import-untyped]
import numpy as np

from harness import load, programs
from harness import pipeline_job as job

# The signals that the calls take in turn.
SEEDS = range(4)


@functools.cache
def _messages() -> Any:
    """The module that the build generates from spectral.proto."""
    sys.path.insert(0, str(programs.find("python")))
    return importlib.import_module("spectrad.v1.spectral_pb2")


def _request(samples: job.Signal) -> bytes:
    request = _messages().ComputeRequest()
    request.input.dtype = _messages().DTYPE_COMPLEX_INT16
    request.input.data = samples.tobytes()
    request.steps.add().welch.segments.length = job.SEGMENT
    request.steps.add().peaks.k = job.PEAKS
    return bytes(request.SerializeToString())


def _peaks_in(response: bytes) -> job.Peaks:
    parsed = _messages().ComputeResponse.FromString(response)
    return job.Peaks(
        np.frombuffer(parsed.output.data, np.float32), np.frombuffer(parsed.indices.data, np.int64)
    )


class _Server:
    def __init__(self, address: str, channel: grpc.Channel) -> None:
        self.address = address
        self._channel = channel

    def call(self, rpc: str, request: bytes) -> bytes:
        method = self._channel.unary_unary(f"/spectrad.v1.SpectralService/{rpc}")
        try:
            return bytes(method(request, timeout=programs.PATIENCE_SECONDS))
        except grpc.RpcError as error:
            raise programs.BenchmarkError(f"{error.code().name}: {error.details()}") from error

    def devices(self) -> str:
        described = _messages().DescribeResponse.FromString(self.call("Describe", b""))
        return ", ".join(f"{device.id} ({device.model})" for device in described.devices)


@contextlib.contextmanager
def _serving(name: str, *flags: str) -> Iterator[_Server]:
    with (
        programs.serving(name, *flags) as address,
        grpc.insecure_channel(address, options=[("grpc.enable_http_proxy", 0)]) as channel,
    ):
        yield _Server(address, channel)


def _spectrad(device: str) -> contextlib.AbstractContextManager[_Server]:
    return _serving("bin/spectrad", "--listen=127.0.0.1:0", f"--device={device}")


def _record(stem: Path, request: bytes, response: bytes) -> str:
    stem.with_suffix(".request").write_bytes(request)
    stem.with_suffix(".response").write_bytes(response)
    return str(stem)


def compare_under_load(
    device: str, connections: int, in_flight: int, runs: int, seconds: float
) -> job.Comparison:
    """Each answer is checked once here; the load generator then requires the same bits."""
    with (
        _spectrad(device) as spectrad,
        _serving(load.ECHO_SERVER) as echo,
        tempfile.TemporaryDirectory() as folder,
    ):
        served, echoed = [], []
        for seed in SEEDS:
            request = _request(job.signal(seed))
            answer, receipt = spectrad.call("Compute", request), echo.call("Compute", request)
            _peaks_in(answer).check(job.expected(seed), "spectrad")
            if list(_messages().ComputeResponse.FromString(receipt).output.shape) != [len(request)]:
                raise programs.BenchmarkError("the echo server did not get the whole request")
            served.append(_record(Path(folder, f"served{seed}"), request, answer))
            echoed.append(_record(Path(folder, f"echoed{seed}"), request, receipt))

        def rate(server: _Server, stems: list[str]) -> float:
            run = load.generate_load(
                server.address,
                seconds,
                connections=connections,
                in_flight=in_flight,
                recordings=",".join(stems),
            )
            return run.calls_per_second * job.signal(0).nbytes / 1e9

        rates = [(rate(spectrad, served), rate(echo, echoed)) for _ in range(runs)]
        work = f"{connections} x {in_flight} calls in flight"
        return job.Comparison(work, spectrad.devices(), "an upload-only echo", "GB/s", rates)


def _millis(find_peaks: Callable[[job.Signal], job.Peaks], who: str, seconds: float) -> float:
    """The median time of a call, over at least one call and about `seconds`."""
    times: list[float] = []
    while not times or sum(times) < seconds:
        seed = SEEDS[len(times) % len(SEEDS)]
        samples = job.signal(seed)
        start = time.perf_counter()
        found = find_peaks(samples)
        times.append(time.perf_counter() - start)
        found.check(job.expected(seed), who)
    return 1000 * statistics.median(times)


def compare_one_at_a_time(device: str, runs: int, seconds: float) -> job.Comparison:
    """Both sides are timed from an array of samples to arrays of peaks, in this process."""
    with _spectrad(device) as spectrad:

        def remotely(samples: job.Signal) -> job.Peaks:
            return _peaks_in(spectrad.call("Compute", _request(samples)))

        # Off the clock: connecting and planning.
        _millis(remotely, "spectrad", seconds)
        millis = [
            (_millis(remotely, "spectrad", seconds), _millis(job.with_scipy, "SciPy", seconds))
            for _ in range(runs)
        ]
        peer = f"{job.SCIPY} on one core"
        return job.Comparison("one call at a time", spectrad.devices(), peer, "ms", millis)
