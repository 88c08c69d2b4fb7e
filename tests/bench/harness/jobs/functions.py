"""NumPy functions through `run` and `follow`, beside the same functions on NumPy and on CuPy."""

import concurrent.futures
import contextlib
import functools
import importlib
import statistics
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from harness import callers, programs, report, servers, timing
from harness.checked.pool import cores
from harness.jobs import processes, recipes
from harness.jobs.bench import Bench, has_cupy_beside
from harness.jobs.contenders import Call
from harness.jobs.libraries import WithCupy, WithNumpy, WithSpectrad
from harness.jobs.recipes import Recipe

_OURS, _NUMPY, _CUPY = "spectrad", "NumPy, one core", "CuPy"
# Peers sum and filter in single precision, so they are this far from the exact result.
_TOLERANCE = 1e-3


def _check(actual: Any, expected: Any) -> None:
    if isinstance(expected, tuple):
        for pair in zip(actual, expected, strict=True):
            _check(*pair)
    elif actual.shape != expected.shape:
        raise programs.BenchmarkError(f"a result has the shape {list(actual.shape)}")
    elif expected.dtype.kind == "i":
        # Rounding may swap two that are nearly equal.
        if np.mean(actual != expected) > 0.05:
            raise programs.BenchmarkError("the indices are not NumPy's")
    elif not (error := np.linalg.norm(actual - expected) / np.linalg.norm(expected)) < _TOLERANCE:
        raise programs.BenchmarkError(f"a result is {error:.1e} off NumPy's")


def _prepare(
    bench: Bench, server: servers.Server, make: Callable[[int], Recipe], with_cupy: bool
) -> tuple[Recipe, Any]:
    """The recipe and NumPy's answer. It also lets the server and CuPy compile their kernels, which
    takes seconds."""
    recipe = make(bench.shrink)
    if server.on_gpu():
        # The measurement reports a failure, when it meets it again.
        with contextlib.suppress(Exception), callers.client_of(server.address) as client:
            timing.millis(recipe(WithSpectrad(client)), bench.seconds)
    if with_cupy:
        with contextlib.suppress(Exception):
            recipe(WithCupy())()
    return recipe, recipe(WithNumpy())()


def _measure(
    bench: Bench, label: str, recipe: Recipe, expected: Any, libraries: Mapping[str, WithNumpy]
) -> dict[str, list[float]]:
    sides = {}
    for way, library in libraries.items():
        with bench.attempt(f"{label}: {way}"):
            _check((call := recipe(library))(), expected)
            timing.millis(call, bench.seconds / 4)
            sides[way] = call
    millis = timing.in_turns(sides, bench.runs, lambda call: timing.millis(call, bench.seconds))
    # One run, which is one call where that takes long.
    return millis | {_NUMPY: [timing.millis(recipe(WithNumpy()), bench.seconds)]}


def _compare(
    bench: Bench, server: servers.Server, jobs: list[tuple[str, Callable[[int], Recipe]]]
) -> dict[str, dict[str, float]]:
    """Prints the times, and gives for each peer its time over ours in each job that both did."""
    cupy = {_CUPY: WithCupy()} if has_cupy_beside(server) else {}
    with concurrent.futures.ThreadPoolExecutor(cores()) as pool:
        prepared = [pool.submit(_prepare, bench, server, make, bool(cupy)) for _, make in jobs]
    server.await_kernels()
    speedups: dict[str, dict[str, float]] = {peer: {} for peer in [_NUMPY, *cupy]}
    headings = ["ms" if bench.shrink == 1 else f"ms, at 1/{bench.shrink} of the size", _OURS]
    headings += [*speedups, *[f"{peer} / {_OURS}" for peer in speedups]]
    table = report.LiveTable(headings, max(len(label) for label, _ in jobs))
    for label, _ in jobs:
        with bench.attempt(label), callers.client_of(server.address) as client:
            libraries = {_OURS: WithSpectrad(client), **cupy}
            millis = _measure(bench, label, *prepared.pop(0).result(), libraries)
            medians = {way: statistics.median(runs) for way, runs in millis.items()}
            for peer in speedups.keys() & medians.keys() if _OURS in medians else ():
                speedups[peer][label] = medians[peer] / medians[_OURS]
            times = [
                report.median_with_spread(millis[way], ",.3f") if way in millis else "failed"
                for way in [_OURS, *speedups]
            ]
            ratios = [f"{it[label]:.2f}" if label in it else "failed" for it in speedups.values()]
            table.print([label, *times, *ratios])
    print(flush=True)
    return {peer: found for peer, found in speedups.items() if found}


def each_recipe(bench: Bench, server: servers.Server) -> None:
    jobs = [recipes.RECIPES[name] for name in bench.recipes]
    for peer, found in _compare(bench, server, jobs).items():
        mean, worst = statistics.geometric_mean(found.values()), min(found, key=found.__getitem__)
        bench.summary[f"Recipes against {peer}, geometric mean of {len(found)}"] = f"{mean:.2f}"
        bench.summary[f"Recipes against {peer}, at worst: {worst}"] = f"{found[worst]:.2f}"


def each_filter(bench: Bench, server: servers.Server) -> None:
    for peer, found in _compare(bench, server, list(recipes.FILTERS.values())).items():
        bench.summary |= {f"{label}, against {peer}": f"{it:.2f}" for label, it in found.items()}


@contextlib.contextmanager
def _clips_with_cupy(shrink: int) -> Iterator[dict[str, Call]]:
    recipe = recipes.log_mel(shrink, clips=1)
    _check((call := recipe(WithCupy()))(), recipe(WithNumpy())())
    yield {_CUPY: call}


def workers(bench: Bench, server: servers.Server) -> None:
    """The two sides run one after the other, so that ours has the GPU's memory to itself."""
    rates = {}

    def measure(way: str, prepare: processes.Prepare, method: str) -> None:
        with bench.attempt(way), processes.started(prepare, bench.processes, method) as order:
            order(way, bench.seconds / 2)
            rates[way] = [order(way, bench.seconds) for _ in range(bench.runs)]

    with callers.client_of(server.address) as client:
        recipe = recipes.log_mel(bench.shrink, clips=1)
        _check((call := recipe(WithSpectrad(client)))(), recipe(WithNumpy())())
        measure(_OURS, lambda: contextlib.nullcontext({_OURS: call}), "fork")
    if has_cupy_beside(server):
        measure(_CUPY, functools.partial(_clips_with_cupy, bench.shrink), "spawn")
    label = f"log-mel of {30 / bench.shrink:g} s clips from {bench.processes} processes"
    row = {"job": label}
    row |= {f"{way}, clips/s": report.median_with_spread(it) for way, it in rates.items()}
    if len(rates) == 2:
        row["ratio"] = report.ratio(rates[_OURS], rates[_CUPY])
        bench.summary[f"The {label}, against as many with CuPy"] = row["ratio"]
    print(f"{report.table([row])}\n", flush=True)


def _twenty_operations(x: Any, window: Any, mel: Any) -> Any:
    padded = np.pad((x - x.mean(axis=-1, keepdims=True)) * 0.5, [(0, 0), (200, 200)], "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, 400, axis=-1)[:, :-1:160]
    power = np.abs(np.fft.rfft(frames * window)) ** 2
    logs = np.log10(np.maximum(power @ mel, 1e-10))
    scaled = (np.maximum(logs, logs.max(axis=(1, 2), keepdims=True) - 8) + 4) / 4
    return np.clip(scaled, -2, None).transpose(0, 2, 1)


class _SentError(Exception):
    pass


class _CallThatStops:
    """Stands for a call, and ends it where the request would go to a transport."""

    def __init__(self) -> None:
        self._job = importlib.import_module("spectrad._jobs").Job

    def compute(self, request: Any, out: Any) -> None:
        self._job(request)
        raise _SentError


def tracing(bench: Bench, server: servers.Server) -> None:
    package = callers.package()
    run, call = importlib.import_module("spectrad._lazy.tracing").run, _CallThatStops()
    constants = [package.Kept(np.ones(shape, "f4")) for shape in [(400,), (201, 80)]]
    clip = np.zeros((1, 480_000), "f4")

    def trace() -> None:
        with contextlib.suppress(_SentError):
            next(run(call, lambda x: _twenty_operations(x, *constants), [clip]))

    sides = {"tracing": trace, "SciPy": recipes.log_mel(1, clips=1)(WithNumpy())}
    for side in sides.values():
        side()
    millis = timing.in_turns(sides, bench.runs, lambda side: timing.millis(side, bench.seconds))
    share = statistics.median(millis["tracing"]) / statistics.median(millis["SciPy"])
    rows = [
        {"on the client": label, "ms": report.median_with_spread(millis[side], ",.3f")}
        for side, label in zip(
            sides, ["20 operations to a request", "log-mel of 30 s"], strict=True
        )
    ]
    bench.summary["Tracing 20 operations, of SciPy's time for a log-mel of 30 s"] = f"{share:.1%}"
    print(f"{report.table(rows)}\n", flush=True)
