"""Follows a server's memory over time, and judges whether it has stopped growing."""

import contextlib
import dataclasses
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence

from harness import metrics, programs, servers

MIB = 2**20

# Flat memory grows by no more than the greater of these.
_FLAT_SHARE = 0.05
_FLAT_MIB = 32


@dataclasses.dataclass(frozen=True)
class Sample:
    seconds: float
    resident_mib: float
    # Of all processes on the machine's GPUs. None on the CPU, or if nvidia-smi gives no figure.
    device_mib: float | None
    # These come from the metrics.
    budget_used_mib: float
    answered: int
    plans_built: int
    plans_evicted: int

    def cells(self) -> dict[str, str]:
        return {
            "seconds": f"{self.seconds:.1f}",
            "answered": f"{self.answered:,}",
            "resident MiB": f"{self.resident_mib:,.0f}",
            "device MiB": "" if self.device_mib is None else f"{self.device_mib:,.0f}",
            "MiB of the budget": f"{self.budget_used_mib:,.0f}",
            "plans built": f"{self.plans_built:,}",
            "plans evicted": f"{self.plans_evicted:,}",
        }


def _device_mib() -> float | None:
    """In a container, nvidia-smi often has no figures by process."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    try:
        return sum(map(float, subprocess.check_output(query, text=True, timeout=10).split()))
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


@contextlib.contextmanager
def watching(pid: int, metrics_url: str, on_gpu: bool, period: float) -> Iterator[list[Sample]]:
    """Yields a list that gains a sample at the start, each period, and at the end of the block."""
    samples: list[Sample] = []
    start, done = time.monotonic(), threading.Event()

    def sample() -> None:
        # Whoever runs the server finds out that it has ended.
        with contextlib.suppress(OSError, programs.BenchmarkError):
            page = metrics.scrape(metrics_url)
            answered = (n for name, n in page.items() if name.startswith("spectrad_requests_total"))
            samples.append(
                Sample(
                    time.monotonic() - start,
                    servers.resident_bytes(pid) / MIB,
                    _device_mib() if on_gpu else None,
                    page["spectrad_memory_used_bytes"] / MIB,
                    int(sum(answered)),
                    int(page["spectrad_plan_cache_misses_total"]),
                    int(page["spectrad_plan_cache_evictions_total"]),
                )
            )

    def watch() -> None:
        while not done.wait(period):
            sample()

    sample()
    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()
    sample()


def rows(samples: Sequence[Sample], intervals: int = 10) -> list[dict[str, str]]:
    """The first sample, the last, and some between."""
    places = {round(i * (len(samples) - 1) / intervals) for i in range(intervals + 1)}
    return [samples[place].cells() for place in sorted(places)] if samples else []


@dataclasses.dataclass(frozen=True)
class Trend:
    """Medians in MiB over the middle and the last third of a run. The first third warms up."""

    what: str
    middle: float
    last: float
    middle_peak: float
    peak: float

    @property
    def limit(self) -> float:
        """Memory that swings is flat below its earlier peak. A steady leak rises above it."""
        return max(self.middle_peak, self.middle + max(_FLAT_SHARE * self.middle, _FLAT_MIB))

    @property
    def flat(self) -> bool:
        return self.last <= self.limit

    def __str__(self) -> str:
        return (
            f"{self.what} memory: median {self.middle:,.0f} MiB in the middle third and "
            f"{self.last:,.0f} in the last (flat up to {self.limit:,.0f}); peak {self.peak:,.0f}"
        )


def _trend(what: str, values: list[float]) -> Trend:
    middle, last = values[len(values) // 3 : len(values) * 2 // 3], values[len(values) * 2 // 3 :]
    return Trend(what, statistics.median(middle), statistics.median(last), max(middle), max(values))


def trends(samples: Sequence[Sample]) -> list[Trend]:
    """Of resident and of device memory, where there are samples enough."""
    series = {
        "resident": [sample.resident_mib for sample in samples],
        "device": [sample.device_mib for sample in samples if sample.device_mib is not None],
    }
    return [_trend(what, values) for what, values in series.items() if len(values) >= 2]
