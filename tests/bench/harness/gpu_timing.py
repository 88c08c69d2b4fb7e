"""Times work on torch's current stream."""

import functools
import statistics
from collections.abc import Callable

import torch


def describe_gpu() -> str:
    return f"{torch.cuda.get_device_name()}; torch {torch.__version__}"


@functools.cache
def _cache_filler() -> torch.Tensor:
    return torch.empty(256 << 20, dtype=torch.int8, device="cuda")


def micros(work: Callable[[], object], runs: int) -> float:
    """The median time on the device. Clearing 256 MiB before each run empties the L2 cache, and
    gives the host time to enqueue the work."""
    work()
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(runs)]
    for start, end in events:
        _cache_filler().zero_()
        start.record()
        work()
        end.record()
    torch.cuda.synchronize()
    return 1000 * float(statistics.median(start.elapsed_time(end) for start, end in events))
