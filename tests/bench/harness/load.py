"""Runs the load generator."""

import contextlib
import dataclasses
import json
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import programs
from harness.servers import Server

LOAD_GENERATOR = "libexec/spectrad_load_generator"


@dataclasses.dataclass(frozen=True)
class Run:
    """What the load generator prints, and the servers' CPU time meanwhile."""

    # With those that warm up.
    calls: int
    calls_per_second: float
    p50_micros: float
    p99_micros: float
    mean_batch: float
    # None where other traffic has a share in it.
    cpu_micros_per_call: float | None = None


def save(stem: Path, rpc: str, request: bytes, response: bytes) -> str:
    """Writes a recording, and returns its name for the load generator."""
    stem.with_suffix(".request").write_bytes(request)
    stem.with_suffix(".response").write_bytes(response)
    return f"{rpc}:{stem}"


def _arguments(servers: Sequence[Server], **flags: object) -> list[str]:
    flags["servers"] = [server.address for server in servers]
    return [
        f"--{name}={','.join(value) if isinstance(value, list) else value}"
        for name, value in flags.items()
    ]


def generate_load(servers: Sequence[Server], seconds: float, **flags: object) -> Run:
    flags = {"seconds": seconds, "warm_up_seconds": min(seconds / 10, 1)} | flags
    before = sum(server.cpu_seconds() for server in servers)
    printed = programs.output_of(LOAD_GENERATOR, *_arguments(servers, **flags), seconds=seconds)
    used = sum(server.cpu_seconds() for server in servers) - before
    run = Run(**json.loads(printed))
    return dataclasses.replace(run, cpu_micros_per_call=1e6 * used / run.calls)


@contextlib.contextmanager
def in_background(server: Server, runs: list[Run], **flags: object) -> Iterator[None]:
    """One client that makes one call at a time throughout the block. Adds its run to `runs`."""
    flags |= {"background": True, "connections": 1, "in_flight": 1, "warm_up_seconds": 0}
    command = [str(programs.find(LOAD_GENERATOR)), *_arguments([server], **flags)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as it:
        try:
            if programs.first_line(it) != "ready\n":
                raise programs.BenchmarkError("a background client did not start")
            yield
            with contextlib.suppress(subprocess.TimeoutExpired):
                printed, _ = it.communicate(timeout=programs.PATIENCE_SECONDS)
            if it.returncode != 0:
                raise programs.BenchmarkError(f"a background client failed ({it.returncode})")
            runs.append(Run(**json.loads(printed)))
        finally:
            it.kill()
