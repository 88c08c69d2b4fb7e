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
    """The path of a program, such as "bin/spectrad", in a build or in an unpacked archive."""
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
    except subprocess.SubprocessError as error:
        raise BenchmarkError(str(error)) from error


@contextlib.contextmanager
def serving(name: str, *flags: str) -> Iterator[str]:
    """Runs a server, and yields the address in its ready line. It must then stop cleanly."""
    with subprocess.Popen([find(name), *flags], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            readable, _, _ = select.select([server.stdout], [], [], PATIENCE_SECONDS)
            ready = re.search(r"listening on (\S+)", server.stdout.readline() if readable else "")
            if not ready:
                raise StartError(f"{name} did not start")
            yield ready[1]
            server.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(PATIENCE_SECONDS)
            if server.returncode != 0:
                raise BenchmarkError(f"{name} did not stop cleanly (status {server.returncode})")
        finally:
            server.kill()
