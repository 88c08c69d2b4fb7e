"""Finds and runs the built programs."""

import contextlib
import os
import re
import select
import subprocess
from collections.abc import Iterator
from pathlib import Path

# How long a program may take beyond its work. It only turns a hang into a failure.
PATIENCE_SECONDS = 120


class BenchmarkError(Exception):
    """A program failed, so there is no figure to report."""


class StartError(BenchmarkError):
    """A server did not come up. It says why on the standard error."""


def find(name: str) -> Path:
    """The path of a program, such as "bin/spectrad", in a build or in an unpacked archive.

    An absolute name is a program of another build, and is only checked.
    """
    root = Path(__file__).resolve().parents[3]
    default = root if (root / "bin/spectrad").exists() else root / "build"
    program = Path(os.environ.get("SPECTRAD_BUILD_DIR") or default) / name
    if not program.exists():
        raise BenchmarkError(f"{program} does not exist: run ./dev build")
    return program


def output_of(name: str, *flags: str, seconds: float = 0) -> str:
    """Runs a program that works for about `seconds`, and returns its standard output."""
    try:
        return subprocess.check_output(
            [find(name), *flags], text=True, timeout=seconds + PATIENCE_SECONDS
        )
    except subprocess.CalledProcessError as error:
        raise BenchmarkError(f"{name} failed (status {error.returncode})") from error
    except subprocess.TimeoutExpired as error:
        raise BenchmarkError(f"{name} did not end within {error.timeout:.0f} s") from error


def first_line(process: subprocess.Popen[str]) -> str:
    """The first line that a process prints, or "" if it ends or hangs before."""
    assert process.stdout is not None
    readable, _, _ = select.select([process.stdout], [], [], PATIENCE_SECONDS)
    return str(process.stdout.readline()) if readable else ""


def ready_address(server: subprocess.Popen[str], name: str) -> str:
    ready = re.search(r"listening on (\S+)", first_line(server))
    if not ready:
        raise StartError(f"{name} did not start")
    return ready[1]


@contextlib.contextmanager
def running(name: str, *flags: str) -> Iterator[tuple[str, subprocess.Popen[str]]]:
    """Runs a server, and yields its address and its process. It must then stop cleanly."""
    with subprocess.Popen([find(name), *flags], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield ready_address(server, name), server
            server.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(PATIENCE_SECONDS)
            if server.returncode != 0:
                raise BenchmarkError(f"{name} did not stop cleanly (status {server.returncode})")
        finally:
            server.kill()


@contextlib.contextmanager
def serving(name: str, *flags: str) -> Iterator[str]:
    """As `running`, but yields only the address."""
    with running(name, *flags) as (address, _):
        yield address
