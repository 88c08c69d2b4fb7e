"""The job on a server: call by call beside SciPy and torch, and under load beside an upload."""

import concurrent.futures
import contextlib
import functools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from harness import callers, load, programs, report, servers, timing
from harness import pipeline_job as job

# The signals that the calls under load take in turn.
SEEDS = range(4)


def _request(samples: job.Signal) -> bytes:
    messages = servers.messages()
    tensor = {"dtype": messages.DTYPE_COMPLEX_INT16, "data": samples.tobytes()}
    request = messages.ComputeRequest(input=tensor)
    request.steps.add().welch.segments.length = job.SEGMENT
    request.steps.add().peaks.k = job.PEAKS
    return bytes(request.SerializeToString())


def _peaks_in(response: bytes) -> job.Peaks:
    parsed = servers.messages().ComputeResponse.FromString(response)
    return job.Peaks(
        np.frombuffer(parsed.output.data, np.float32), np.frombuffer(parsed.indices.data, np.int64)
    )


def print_under_load(
    device: str, connections: int, in_flight: int, runs: int, seconds: float
) -> None:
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

        def rate(server: servers.Server, share: float = 1) -> float:
            run = load.generate_load(
                [server],
                share * seconds,
                connections=connections,
                in_flight=in_flight,
                recordings=echoed if server is echo else served,
            )
            return run.calls_per_second * job.signal(0).nbytes / 1e9

        # Off the clock: heaps grow, and plans and kernels are built.
        for server in spectrad, echo:
            rate(server, 0.3)
            server.await_kernels()
        ours, theirs = timing.in_turns({"spectrad": spectrad, "echo": echo}, runs, rate).values()
        print(f"Under load, on loopback; {report.describe_cpu()}; {spectrad.devices()}\n")
    row = {
        "connections x calls in flight": f"{connections} x {in_flight}",
        "upload-only echo, GB/s": report.median_with_spread(theirs, ".2f"),
        "spectrad, GB/s": report.median_with_spread(ours, ".2f"),
        "ratio": report.ratio(ours, theirs),
    }
    print(f"{report.table([row])}\n\n{report.describe_runs(runs, seconds)}\n")


def _with_client(client: Any, samples: job.Signal) -> job.Peaks:
    spectrad = callers.package()
    steps = spectrad.Steps().welch(nperseg=job.SEGMENT).peaks(job.PEAKS)
    result = client.compute(spectrad.iq(samples), steps)
    return job.Peaks(result.output, result.indices)


def print_single_calls(device: str, runs: int, seconds: float) -> None:
    """A server on a GPU is also compared with one on the CPU, if the build has that back end."""
    cores = len(os.sched_getaffinity(0))
    ways: dict[str, Callable[[job.Signal], job.Peaks]] = {}
    with contextlib.ExitStack() as stack:
        started = [stack.enter_context(servers.spectrad(device))]
        if started[0].on_gpu():
            with contextlib.suppress(programs.StartError):
                started.append(stack.enter_context(servers.spectrad("cpu")))
        for server in started:
            client = stack.enter_context(callers.client_of(server.address))
            ways[callers.name_of(server)] = functools.partial(_with_client, client)
        pool = stack.enter_context(concurrent.futures.ThreadPoolExecutor(cores))
        ways["scipy.signal.welch, one core"] = job.with_scipy
        ways["blocked scipy.fft, one core"] = job.with_blocked_scipy
        ways["blocked scipy.fft, all cores"] = lambda x: job.with_blocked_scipy(x, pool.map)
        if callers.torch_beside(started[0]):
            from harness import pipeline_on_gpu

            ways[callers.TORCH] = pipeline_on_gpu.with_torch_and_copies
        times = callers.measure(
            "Welch and peaks",
            {name: functools.partial(way, job.signal(0)) for name, way in ways.items()},
            lambda found, who: found.check(job.expected(0), who),
            runs,
            seconds,
        )
        callers.print_table([times], started[0], runs, seconds)
