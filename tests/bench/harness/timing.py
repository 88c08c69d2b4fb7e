"""Times the sides of a comparison in turns, so that a drift of the machine hits all alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

Side = TypeVar("Side")
Figure = TypeVar("Figure")


def in_turns(
    sides: Mapping[str, Side], runs: int, measure: Callable[[Side], Figure]
) -> dict[str, list[Figure]]:
    """Measures each side once a round. Each round starts one side further on."""
    names = list(sides)
    figures: dict[str, list[Figure]] = {name: [] for name in names}
    for run in range(runs):
        first = run % len(names)
        for name in names[first:] + names[:first]:
            figures[name].append(measure(sides[name]))
    return figures


def millis(call: Callable[[], object], seconds: float) -> float:
    """The median time of a call that is repeated for at least `seconds`."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)
