"""Servers that a benchmark starts: single calls to them, and what they use of the machine."""

import contextlib
import dataclasses
import functools
import importlib
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc  # type: ignore[import-untyped]

from harness import metrics, programs

CHANNEL_OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]


@functools.cache
def messages() -> Any:
    """The module that the build generates from spectral.proto."""
    sys.path.insert(0, str(programs.find("python")))
    return importlib.import_module("spectrad.v1.spectral_pb2")


def resident_bytes(pid: int) -> int:
    found = re.search(r"^VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)
    if not found:
        raise programs.BenchmarkError("the server has ended")
    return 1024 * int(found[1])


@dataclasses.dataclass(frozen=True)
class Server:
    address: str
    pid: int
    _channel: grpc.Channel
    # Empty unless the server was started with metrics.FLAG.
    metrics_url: str = ""
    # The folder of the build that it comes from, if that is not ours.
    build: Path | None = None

    def call(self, rpc: str, request: bytes) -> bytes:
        """For a streaming RPC, a stream of this one request."""
        method, timeout = f"/spectrad.v1.SpectralService/{rpc}", programs.PATIENCE_SECONDS
        try:
            if rpc.endswith("Stream"):
                stream = self._channel.stream_stream(method)
                return b"".join(stream(iter([request]), timeout=timeout))
            return bytes(self._channel.unary_unary(method)(request, timeout=timeout))
        except grpc.RpcError as error:
            raise programs.BenchmarkError(f"{error.code().name}: {error.details()}") from error

    def devices(self) -> str:
        described = messages().DescribeResponse.FromString(self.call("Describe", b""))
        return ", ".join(f"{device.id} ({device.model})" for device in described.devices)

    def on_gpu(self) -> bool:
        return self.devices().startswith("cuda")

    def cpu_seconds(self) -> float:
        """User and system time of all threads so far."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def resident_bytes(self) -> int:
        return resident_bytes(self.pid)

    def await_kernels(self) -> None:
        """Returns once the server has compiled the kernels that earlier calls were due."""
        last_seen = time.monotonic()
        # One compiler follows another after a short gap.
        while time.monotonic() < last_seen + 0.1:
            for process in Path("/proc").glob("[0-9]*"):
                with contextlib.suppress(OSError):
                    parent = (process / "stat").read_text().rpartition(")")[2].split()[1]
                    if int(parent) == self.pid and b"compile" in (process / "cmdline").read_bytes():
                        last_seen = time.monotonic()
            time.sleep(0.02)


@contextlib.contextmanager
def connected(address: str, pid: int) -> Iterator[Server]:
    with grpc.insecure_channel(address, options=CHANNEL_OPTIONS) as channel:
        yield Server(address, pid, channel)


@contextlib.contextmanager
def _started(name: str, *flags: str, build: Path | None = None) -> Iterator[Server]:
    with (
        programs.running(str(build / name) if build else name, *flags) as (address, process),
        connected(address, process.pid) as server,
    ):
        url = metrics.url_of(process) if metrics.FLAG in flags else ""
        yield dataclasses.replace(server, metrics_url=url, build=build)


def spectrad(
    device: str, *flags: str, build: Path | None = None
) -> contextlib.AbstractContextManager[Server]:
    flags = "--listen=127.0.0.1:0", f"--device={device}", *flags
    return _started("bin/spectrad", *flags, build=build)


@contextlib.contextmanager
def each_build(device: str, baseline: Path | None, *flags: str) -> Iterator[dict[str, Server]]:
    """Our server as "spectrad", and that of the folder `baseline`, if any, as "baseline"."""
    with contextlib.ExitStack() as stack:
        started = {"spectrad": stack.enter_context(spectrad(device, *flags))}
        if baseline:
            started["baseline"] = stack.enter_context(spectrad(device, *flags, build=baseline))
        yield started


def echo() -> contextlib.AbstractContextManager[Server]:
    return _started("libexec/spectrad_echo_server")
