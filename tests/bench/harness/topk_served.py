"""Top-k through the Python client, beside NumPy and beside torch with its upload."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from harness import callers, programs, servers
from harness.topk_cases import Case
from harness.topk_on_cpu import Selection, with_numpy


def _compare(
    case: Case, server: servers.Server, client: Any, runs: int, seconds: float
) -> callers.Times:
    x = np.random.default_rng(1).standard_normal(case.shape, np.float32)
    expected = np.sort(x)[:, ::-1][:, : case.k]
    ways = {
        callers.name_of(server): lambda: client.topk(x, case.k),
        "NumPy, one core": lambda: with_numpy(x, case.k),
    }
    if torch := callers.torch_beside(server):
        ways[callers.TORCH] = lambda: tuple(
            part.cpu().numpy() for part in torch.from_numpy(x).cuda().topk(case.k)
        )

    def check(result: Selection, who: str) -> None:
        """The peers order equal values differently, so an index need only point at its value."""
        values, indices = result
        if not all(
            np.array_equal(v, expected) for v in (values, np.take_along_axis(x, indices, 1))
        ):
            raise programs.BenchmarkError(f"{case}: the result of {who} is not a sort's")

    return callers.measure(f"top-k of {case}", ways, check, runs, seconds)


def print_table(cases: Sequence[Case], device: str, runs: int, seconds: float) -> None:
    with servers.spectrad(device) as server, callers.client_of(server) as client:
        jobs = [_compare(case, server, client, runs, seconds) for case in cases]
        callers.print_table(jobs, server, runs, seconds)
