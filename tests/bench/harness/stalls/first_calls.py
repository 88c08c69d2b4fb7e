"""Times the first call at many lengths against the second, beside a caller with new shapes."""

import dataclasses
import itertools
import math
import random
import threading
import time

import numpy as np

from harness import servers
from harness.stalls import requests
from harness.stalls.requests import FIRST_ELEMENT, compute, transform

# Those with many small factors are the ones that FFTW plans slowly.
KNOWN_SLOW = [
    1_441_440,
    2_541_000,
    17_297_280,
    720_720,
    221_760,
    58_080,
    54_912,
    51_481,
    3_432,
    2**25,
]
KINDS = ["rfft", "irfft", "fft"]


@dataclasses.dataclass(frozen=True)
class Sample:
    case: str
    first: float
    second: float
    # The slowest call of the other caller meanwhile.
    bystander: float


def survey_lengths(count: int, longest: int) -> list[int]:
    """Evenly spread in their logarithm. Two in three have no prime factor above 13."""
    generator = random.Random(1)
    lengths = dict.fromkeys(n for n in KNOWN_SLOW[: count // 2] if n <= longest)
    for attempt in range(100 * count):
        if len(lengths) == count:
            break
        n = round(math.exp(generator.uniform(math.log(longest) * 0.45, math.log(longest))))
        smooth = 1
        while (factor := generator.choice([2, 2, 2, 3, 3, 5, 7, 11, 13])) * smooth <= n:
            smooth *= factor
        lengths[max(2, smooth if attempt % 3 else n)] = None
    return list(lengths)


class Bystander(threading.Thread):
    """Asks for a small shape that is not cached, twenty times a second."""

    def __init__(self, server: servers.Server) -> None:
        super().__init__()
        self._server = server
        self.stopping = threading.Event()
        self.slowest = 0.0

    def run(self) -> None:
        with requests.connect(self._server) as channel:
            for n in itertools.cycle(range(1000, 3000)):
                for dtype in np.float32, np.float64:
                    begun = time.perf_counter()
                    requests.start(channel, compute(np.ones(n, dtype), transform("fft"))).result()
                    self.slowest = max(self.slowest, time.perf_counter() - begun)
                if self.stopping.wait(0.05):
                    return


def rows(server: servers.Server, count: int, longest: int) -> list[dict[str, str]]:
    bystander = Bystander(server)
    bystander.start()
    samples = []
    try:
        for i, n in enumerate(survey_lengths(count, longest)):
            kind, dtype = KINDS[i % 3], np.dtype("f8" if i % 5 == 4 else "f4")
            request = compute(np.ones(2, dtype), transform(kind, n), FIRST_ELEMENT)
            bystander.slowest = 0
            first, second = (requests.seconds_of(server, request) for _ in range(2))
            samples.append(Sample(f"{kind} of {n:,} {dtype}", first, second, bystander.slowest))
    finally:
        bystander.stopping.set()
        bystander.join()
    worst = {
        "first - 10 x second": max(samples, key=lambda s: s.first - 10 * s.second),
        "first - second": max(samples, key=lambda s: s.first - s.second),
        "other caller": max(samples, key=lambda s: s.bystander),
    }
    return [
        {
            f"Worst of {len(samples)} lengths, by": measure,
            "Case": sample.case,
            "First, ms": f"{1000 * sample.first:.1f}",
            "Second, ms": f"{1000 * sample.second:.1f}",
            "Other caller, ms": f"{1000 * sample.bystander:.1f}",
        }
        for measure, sample in worst.items()
    ]
