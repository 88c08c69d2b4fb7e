"""Times a job as its caller sees it: from NumPy arrays to NumPy arrays, with every copy counted.

Each way to do the job is a function without arguments. Ours go through the Python client.
"""

import argparse
import contextlib
import dataclasses
import importlib
import importlib.util
import math
import statistics
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any, TypeVar

from harness import programs, report, servers, timing

TORCH = "torch on the GPU, with its copies"
# Of one call. It only turns a hang into a failure.
_TIMEOUT_SECONDS = 20

Result = TypeVar("Result")


def add_flags(parser: argparse.ArgumentParser) -> None:
    def positive(kind: type[float] | type[int]) -> Callable[[str], float]:
        def positive_number(text: str) -> float:
            if not 0 < kind(text) < math.inf:
                raise ValueError(text)
            return kind(text)

        return positive_number

    parser.add_argument("--device", default="auto", help="spectrad's --device (default: auto)")
    parser.add_argument("--runs", type=positive(int), default=3, help="of each side (default: 3)")
    parser.add_argument(
        "--seconds", type=positive(float), default=1, help="of a run (default: %(default)s)"
    )


def package() -> ModuleType:
    """The Python client of the build that is measured."""
    servers.messages()  # Puts the build's folder on the path.
    return importlib.import_module("spectrad")


@contextlib.contextmanager
def client_of(address: str) -> Iterator[Any]:
    """A client that has moved to shared memory, as one on the server's host does."""
    with package().Client(address, timeout=_TIMEOUT_SECONDS) as client:
        try:
            if not client.describe().shared_memory:
                raise programs.BenchmarkError("the client has stayed on gRPC")
            yield client
        except package().Error as error:
            raise programs.BenchmarkError(str(error)) from error


def name_of(server: servers.Server) -> str:
    return "spectrad on the GPU" if server.on_gpu() else "spectrad on the CPU"


def torch_beside(server: servers.Server) -> ModuleType | None:
    """PyTorch, if the server has a GPU that the caller could also use directly."""
    if not server.on_gpu():
        return None
    if importlib.util.find_spec("torch"):
        torch = importlib.import_module("torch")
        if torch.cuda.is_available():
            return torch
    print("torch: left out, since it is not installed with CUDA", file=sys.stderr)
    return None


@dataclasses.dataclass(frozen=True)
class Times:
    job: str
    # For each way, the median time of a call in each run. The first way is ours.
    millis: dict[str, list[float]]

    def rows(self) -> list[dict[str, str]]:
        ours = next(iter(self.millis.values()))
        return [
            {
                "job": self.job,
                "computed by": way,
                "ms": report.median_with_spread(
                    runs, ",.3f" if statistics.median(runs) < 1 else ",.2f"
                ),
                "time / spectrad's": report.ratio(runs, ours),
            }
            for way, runs in self.millis.items()
        ]


def measure(
    job: str,
    ways: Mapping[str, Callable[[], Result]],
    check: Callable[[Result, str], None],
    runs: int,
    seconds: float,
) -> Times:
    """`check` gets a result of each way, before and after the runs, and the way's name."""
    for name, call in ways.items():
        # Off the clock: connecting, planning, and the growth of heaps.
        check(call(), name)
        timing.millis(call, seconds / 5)
    millis = timing.in_turns(ways, runs, lambda call: timing.millis(call, seconds))
    for name, call in ways.items():
        check(call(), name)
    return Times(job, millis)


def print_table(jobs: Sequence[Times], server: servers.Server, runs: int, seconds: float) -> None:
    print(
        f"From NumPy to NumPy, one call at a time, in shared memory; {report.describe_libraries()}"
    )
    print(f"{report.describe_cpu()}; {server.devices()}\n")
    print(report.table([row for job in jobs for row in job.rows()]))
    print(f"\n{report.describe_runs(runs, seconds)}")
    print("A ratio above 1 means that the first row of that job is the faster.\n")
