"""The pipeline through gRPC: under load beside a bare upload, and call by call beside SciPy."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from harness import load, programs, servers
from harness import pipeline_job as job

# The signals that the calls take in turn.
SEEDS = range(4)


def _field_head(number: int, length: int) -> bytes:
    """What protobuf writes before the `length` bytes of a field."""
    head = [number << 3 | 2]
    while length >= 128:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length])


def _request(samples: job.Signal) -> bytes:
    """Appends `input.data` to the rest of the message: one copy, where protobuf makes four."""
    messages = servers.messages()
    request = messages.ComputeRequest(input={"dtype": messages.DTYPE_COMPLEX_INT16})
    request.steps.add().welch.segments.length = job.SEGMENT
    request.steps.add().peaks.k = job.PEAKS
    data = _field_head(messages.Tensor.DATA_FIELD_NUMBER, samples.nbytes)
    tensor = _field_head(request.INPUT_FIELD_NUMBER, len(data) + samples.nbytes)
    return b"".join([request.SerializeToString(), tensor, data, samples.data])


def _peaks_in(response: bytes) -> job.Peaks:
    parsed = servers.messages().ComputeResponse.FromString(response)
    return job.Peaks(
        np.frombuffer(parsed.output.data, np.float32), np.frombuffer(parsed.indices.data, np.int64)
    )


def compare_under_load(
    device: str, connections: int, in_flight: int, runs: int, seconds: float
) -> job.Comparison:
    """Each answer is checked once here; the load generator then requires the same bits."""
    with (
        servers.spectrad(device) as spectrad,
        servers.echo() as echo,
        tempfile.TemporaryDirectory() as folder,
    ):
        served, echoed = [], []
        for seed in SEEDS:
            request = _request(job.signal(seed))
            answer, receipt = spectrad.call("Compute", request), echo.call("Compute", request)
            _peaks_in(answer).check(job.expected(seed), "spectrad")
            if list(servers.messages().ComputeResponse.FromString(receipt).output.shape) != [
                len(request)
            ]:
                raise programs.BenchmarkError("the echo server did not get the whole request")
            served.append(load.save(Path(folder, f"served{seed}"), "Compute", request, answer))
            echoed.append(load.save(Path(folder, f"echoed{seed}"), "Compute", request, receipt))

        def rate(server: servers.Server, recordings: list[str]) -> float:
            run = load.generate_load(
                [server],
                seconds,
                connections=connections,
                in_flight=in_flight,
                recordings=recordings,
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
    with servers.spectrad(device) as spectrad:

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
