"""What the parts of the suite share: its options, and what they have found so far."""

import contextlib
import dataclasses
import importlib.util
import sys
import traceback
from collections.abc import Iterator

from harness import programs, servers


@dataclasses.dataclass
class Bench:
    device: str
    runs: int
    seconds: float
    jobs: list[str]
    recipes: list[str]
    shrink: int
    processes: int
    mib: list[int]
    buffer_mib: int
    # The figures for the last table, by their labels.
    summary: dict[str, str] = dataclasses.field(default_factory=dict)
    failures: list[str] = dataclasses.field(default_factory=list)

    @contextlib.contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Notes a failure of the block, and goes on after it."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, programs.BenchmarkError):
                traceback.print_exc()
            self.failures.append(f"{what}: {error}")


def has_cupy_beside(server: servers.Server) -> bool:
    """Whether the server has a GPU that the caller could also use through CuPy."""
    if not server.on_gpu():
        return False
    if not (found := importlib.util.find_spec("cupy")):
        print("CuPy: left out, since it is not installed", file=sys.stderr)
    return bool(found)
