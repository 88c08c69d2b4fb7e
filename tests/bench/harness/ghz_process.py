"""Finds and runs ghz, and reads its report."""

import dataclasses
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from harness import programs


@dataclasses.dataclass(frozen=True)
class Run:
    """A run in which every call succeeded. To ghz a whole stream is one call."""

    calls_per_second: float
    # By percentile.
    latency_millis: dict[int, float]
    # The mean number of cores kept busy. The server's is None if it is not ours.
    ghz_cores: float
    server_cores: float | None


def find(named: str | None) -> str:
    """The ghz that the user named, else the one that ./dev installed, else the one on PATH."""
    installed = Path(__file__).resolve().parents[3] / ".toolchain/bin/ghz"
    found = shutil.which(named) if named else shutil.which(installed) or shutil.which("ghz")
    if not found:
        raise programs.BenchmarkError(
            f"--ghz is '{named}', which is not a program"
            if named
            else "found no ghz: run ./dev bench ghz, put ghz on PATH, or give --ghz PATH"
        )
    return str(found)


def version(ghz: str) -> str:
    # ghz prints it on the standard error.
    ended = subprocess.run([ghz, "--version"], capture_output=True, text=True)
    return (ended.stdout + ended.stderr).strip()


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    user, system = fields[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _busy_cores(pids: Sequence[int], seconds: float) -> list[float]:
    start, before = time.monotonic(), [_cpu_seconds(pid) for pid in pids]
    time.sleep(seconds)
    elapsed = time.monotonic() - start
    return [(_cpu_seconds(pid) - used) / elapsed for pid, used in zip(pids, before, strict=True)]


def run(ghz: str, config: Path, address: str, seconds: float, server_pid: int | None) -> Run:
    command = [ghz, f"--config={config}", f"--duration={seconds:f}s", "--format=json", address]
    with tempfile.TemporaryFile() as output, subprocess.Popen(command, stdout=output) as process:
        try:
            # The cores are counted under load alone: after ghz's start, and before its report.
            time.sleep(seconds / 4)
            pids = [process.pid, server_pid] if server_pid else [process.pid]
            cores = _busy_cores(pids, seconds * 3 / 4)
            status = process.wait(programs.PATIENCE_SECONDS)
        except subprocess.TimeoutExpired as error:
            raise programs.BenchmarkError("ghz did not end") from error
        finally:
            process.kill()
        if status != 0:
            raise programs.BenchmarkError(f"ghz ended with status {status}")
        output.seek(0)
        report = json.load(output)

    # ghz ends with status 0 however many calls fail.
    calls = report["count"]
    if failed := calls - report["statusCodeDistribution"].get("OK", 0):
        errors = report["errorDistribution"]
        commonest = max(errors, key=errors.get)
        raise programs.BenchmarkError(f"{failed} of {calls} calls failed, most with: {commonest}")
    if not calls:
        raise programs.BenchmarkError(f"ghz made no call in {seconds:g} s: raise --seconds")
    return Run(
        calls_per_second=report["rps"],
        latency_millis={
            entry["percentage"]: entry["latency"] / 1e6 for entry in report["latencyDistribution"]
        },
        ghz_cores=cores[0],
        server_cores=cores[1] if server_pid else None,
    )
