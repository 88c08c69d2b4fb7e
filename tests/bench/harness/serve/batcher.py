"""The batcher without gRPC, beside batches of fixed sizes."""

import dataclasses
import json
from collections.abc import Sequence

from harness import programs
from harness.serve.bench import Bench
from harness.serve.findings import Comparison, Findings

_PROGRAM = "libexec/spectrad_batcher_load"
_SIZES = [2**n for n in range(9)]
# How a fixed size is run: by the batcher held to it, or by lanes that loop with no queue at all.
_DRIVERS = {"batcher": "the batcher", "lanes": "bare lanes"}


@dataclasses.dataclass(frozen=True)
class _Run:
    calls_per_second: float
    mean_batch: float


def _measure(program: str, device: str, trials: Sequence[str], seconds: float) -> dict[str, _Run]:
    flags = f"--device={device}", f"--trials={','.join(trials)}", f"--seconds={seconds}"
    printed = programs.output_of(program, *flags, seconds=2 * seconds * len(trials))
    runs = (_Run(**json.loads(line)) for line in printed.splitlines())
    return dict(zip(trials, runs, strict=True))


def compare_with_fixed_sizes(bench: Bench) -> Findings:
    """A quick sweep finds the best sizes, which then take turns with the batcher in whole runs."""
    trials = [f"{driver}:{size}" for size in _SIZES for driver in _DRIVERS]
    swept = _measure(_PROGRAM, bench.device, trials, bench.seconds / 10)
    sweep = {trial: run.calls_per_second for trial, run in swept.items()}
    best = [(d, max((sweep[f"{d}:{size}"], size) for size in _SIZES)[1]) for d in _DRIVERS]
    peers = {f"{d}:{size}": f"{_DRIVERS[d]}, {size} a batch" for d, size in [("batcher", 1), *best]}
    rounds = []
    for _ in range(bench.runs):
        rounds.append(_measure(_PROGRAM, bench.device, ["auto", *peers], bench.seconds))
        if bench.baseline and (bench.baseline / _PROGRAM).exists():
            old = _measure(str(bench.baseline / _PROGRAM), bench.device, ["auto"], bench.seconds)
            rounds[-1]["baseline"] = old["auto"]
    rates = {trial: [each[trial].calls_per_second for each in rounds] for trial in rounds[0]}
    ours = rates.pop("auto")
    mean_batch = sum(each["auto"].mean_batch for each in rounds) / bench.runs
    name = f"no gRPC, 256 in flight, mean batch {mean_batch:.1f}"
    return Findings(
        [Comparison(name, "calls/s", peers.get(t, t), theirs, ours) for t, theirs in rates.items()],
        details=[
            {"fixed batch size": str(size)}
            | {f"{name}, calls/s": f"{sweep[f'{d}:{size}']:,.0f}" for d, name in _DRIVERS.items()}
            for size in _SIZES
        ],
    )
