"""The batcher without gRPC, beside batches of fixed sizes."""

import dataclasses
import json
from collections.abc import Sequence

from harness import programs
from harness.serve.bench import Bench
from harness.serve.findings import Comparison, Findings

_SIZES = [2**n for n in range(9)]
# How a fixed size is run: by the batcher held to it, or by lanes that loop with no queue at all.
_DRIVERS = {"batcher": "the batcher", "lanes": "bare lanes"}


@dataclasses.dataclass(frozen=True)
class _Run:
    calls_per_second: float
    mean_batch: float


def _measure(device: str, trials: Sequence[str], seconds: float) -> dict[str, list[_Run]]:
    flags = f"--device={device}", f"--trials={','.join(trials)}", f"--seconds={seconds}"
    printed = programs.output_of(
        "libexec/spectrad_batcher_load", *flags, seconds=2 * seconds * len(trials)
    )
    runs: dict[str, list[_Run]] = {}
    for trial, line in zip(trials, printed.splitlines(), strict=True):
        runs.setdefault(trial, []).append(_Run(**json.loads(line)))
    return runs


def compare_with_fixed_sizes(bench: Bench) -> Findings:
    """A sweep finds the best sizes, which then take turns with the batcher in runs of their own."""
    trials = [f"{driver}:{size}" for size in _SIZES for driver in _DRIVERS]
    swept = _measure(bench.device, trials, bench.seconds / 4)
    sweep = {trial: runs[0].calls_per_second for trial, runs in swept.items()}
    best = {d: max((sweep[f"{d}:{size}"], size) for size in _SIZES)[1] for d in _DRIVERS}
    peers = [("batcher", 1, 4), *((driver, size, 0.9) for driver, size in best.items())]
    finalists = list(dict.fromkeys(["auto", *(f"{driver}:{size}" for driver, size, _ in peers)]))
    runs = _measure(bench.device, finalists * bench.runs, bench.seconds / 2)
    rates = {trial: [run.calls_per_second for run in each] for trial, each in runs.items()}
    mean_batch = sum(run.mean_batch for run in runs["auto"]) / bench.runs
    return Findings(
        [
            Comparison(
                f"no gRPC, 256 in flight, mean batch {mean_batch:.1f}",
                "calls/s",
                f"{_DRIVERS[driver]}, {size} a batch",
                rates[f"{driver}:{size}"],
                rates["auto"],
                at_least=target,
            )
            for driver, size, target in peers
        ],
        details=[
            {"fixed batch size": str(size)}
            | {f"{name}, calls/s": f"{sweep[f'{d}:{size}']:,.0f}" for d, name in _DRIVERS.items()}
            for size in _SIZES
        ],
    )
