"""The course of a soak: start the server and the clients, watch, and stop it under load."""

import contextlib
import ctypes
import dataclasses
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import memory, metrics, programs
from harness.checked.client import PATIENCE_SECONDS, Target
from harness.checked.tally import SENT
from harness.soak import crew
from harness.soak.credentials import Credentials
from harness.soak.stage import Phase, Setting

_SOCKET = "socket"
_LOCAL_GAUGES = "spectrad_local_connections", "spectrad_shared_bytes"


@dataclasses.dataclass(frozen=True)
class Options:
    device: str
    seconds: float
    processes: int
    memory_budget_bytes: int
    # 0 runs the shipped server.
    fault_every: int
    seed: int

    @property
    def program(self) -> str:
        return "libexec/spectrad_faulty" if self.fault_every else "bin/spectrad"


@dataclasses.dataclass
class Record:
    """Is filled in as the soak goes, so that one that breaks off still has something to show."""

    device: str = ""
    tls: bool = False
    seconds: float = 0
    reports: list[crew.Report] = dataclasses.field(default_factory=list)
    samples: list[memory.Sample] = dataclasses.field(default_factory=list)
    exit_code: int | None = None
    seconds_to_exit: float = 0
    log: str = ""
    failures: list[str] = dataclasses.field(default_factory=list)


@contextlib.contextmanager
def _server(
    options: Options, files: Credentials, record: Record
) -> Iterator[subprocess.Popen[str]]:
    command = [
        str(programs.find(options.program)),
        "--listen=127.0.0.1:0",
        f"--device={options.device}",
        f"--memory_budget_bytes={options.memory_budget_bytes}",
        f"--local_socket={files.folder / _SOCKET}",
        metrics.FLAG,
        *files.flags(),
    ]
    env = os.environ | {"SPECTRAD_FAULT_EVERY": str(options.fault_every)}
    path = files.folder / "log"
    with (
        path.open("wb") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=env, text=True) as server,
    ):
        try:
            yield server
        finally:
            server.kill()
            record.log = path.read_text(errors="replace")


def _watch(
    options: Options, server: subprocess.Popen[str], url: str, clients: crew.Crew, record: Record
) -> None:
    def broken() -> bool:
        return server.poll() is not None or clients.has_lost_a_process()

    clients.follow(programs.PATIENCE_SECONDS, lambda: clients.has_started() or broken())
    on_gpu, start = record.device.startswith("cuda"), time.monotonic()
    with memory.watching(server.pid, url, on_gpu, options.seconds / 100 + 0.2) as record.samples:
        while (left := start + options.seconds - time.monotonic()) > 0 and not broken():
            clients.follow(min(left, 30), broken)
            record.seconds = time.monotonic() - start
            sent = sum(report.tally.counts[SENT] for report in clients.reports())
            print(f"{record.seconds:.0f} s: {sent:,} requests", file=sys.stderr)
    if broken():
        record.failures.append("the server or a client process ended before its time")


def _stop(
    server: subprocess.Popen[str], setting: Setting, clients: crew.Crew, record: Record
) -> None:
    def held_locally() -> list[str]:
        page = metrics.scrape(setting.metrics_url) if server.poll() is None else {}
        return [f"{name} is {page[name]:,.0f}" for name in _LOCAL_GAUGES if page.get(name)]

    # Long enough for a request that is never answered to show as lost.
    patience, phase = PATIENCE_SECONDS + 5, setting.phase
    phase.value = Phase.ENDING
    clients.follow(patience, lambda: server.poll() is not None or not clients.running(Phase.ENDING))
    clients.follow(10, lambda: not held_locally())
    record.failures += [f"with no local client left, {held}" for held in held_locally()]
    phase.value = Phase.STOPPING
    start = time.monotonic()
    server.terminate()
    clients.follow(patience, lambda: server.poll() is not None)
    record.exit_code, record.seconds_to_exit = server.poll(), time.monotonic() - start
    phase.value = Phase.OVER
    clients.follow(patience, lambda: not clients.running(Phase.OVER))
    record.failures += [f"{name}: did not end" for name in clients.running(Phase.OVER)]


def run(options: Options, record: Record) -> None:
    with tempfile.TemporaryDirectory() as folder:
        files = Credentials.create(Path(folder))
        with _server(options, files, record) as server:
            ready = programs.first_line(server).split()
            if ready[:3] != ["spectrad", "listening", "on"]:
                raise programs.StartError(f"{options.program} did not start")
            record.device, record.tls = ready[4].strip("()"), files.tls
            setting = Setting(
                Target(ready[3], files.token, files.for_client()),
                files,
                files.folder / _SOCKET,
                metrics.url_of(server),
                options.memory_budget_bytes,
                options.fault_every > 0,
                multiprocessing.RawValue(ctypes.c_int, Phase.RUNNING),
            )
            with crew.started(setting, options.processes, options.seed) as clients:
                try:
                    _watch(options, server, setting.metrics_url, clients, record)
                    _stop(server, setting, clients, record)
                finally:
                    record.reports = clients.reports()
