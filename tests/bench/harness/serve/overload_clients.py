"""The clients of the load "overload". Their requests take little to send and much to compute."""

import dataclasses
import functools
import queue
import random
import time
from typing import Any

import numpy as np
import scipy.fft  # type: ignore[import-untyped]

from harness.checked import case
from harness.checked.client import Client, Target, excuse_overload, excusing
from harness.checked.tally import Tally

DEADLINE_SECONDS = 3

# A prime length in double precision is slow on any device. Even with a hop of one sample, a row is
# light enough to run in the memory that a GPU's lanes keep.
_LENGTH = 4093
_SAMPLES = 7680
_ROWS = 8
MOST_SEGMENTS = _SAMPLES - _LENGTH + 1


def welch(hop: int, seed: int) -> case.Case:
    """Each row repeats one segment, so all its segments have the power of the first."""
    period = np.random.default_rng(seed).standard_normal((_ROWS, _LENGTH))
    x = period[:, np.arange(_SAMPLES) % _LENGTH]
    segments = {
        "length": _LENGTH,
        "overlap": _LENGTH - hop,
        "window": "WINDOW_BOXCAR",
        "detrend": "DETREND_NONE",
        "scaling": "SCALING_NONE",
    }
    name = f"welch of float64{list(x.shape)}, length {_LENGTH}, hop {hop}"
    power = abs(scipy.fft.rfft(period)) ** 2
    return case.compute(name, x, [{"welch": {"segments": segments}}], output=power)


@dataclasses.dataclass(frozen=True)
class Event:
    """Times are those of time.monotonic(), which all processes share."""

    sent: float
    ended: float
    outcome: str


@dataclasses.dataclass(frozen=True)
class Offer:
    address: str
    hop: int
    seconds: float
    # Either calls a second at random times, or calls to keep in flight.
    rate: float = 0
    in_flight: int = 0


@functools.cache
def _welch_for(address: str, hop: int, seed: int) -> case.Case:
    """A case remembers its first answer's bits, and each build has its own."""
    return welch(hop, seed)


def make(offer: Offer, seed: int) -> tuple[Tally, list[Event]]:
    """Sends on one connection for the offer's time, and waits for all outcomes."""
    tally, events, gaps = Tally(), [], random.Random(seed)
    request = _welch_for(offer.address, offer.hop, seed)
    ended: queue.SimpleQueue[tuple[Any, float, float]] = queue.SimpleQueue()
    open_calls = 0
    with Client(Target(offer.address), tally, excuse_overload) as client:

        def send() -> None:
            nonlocal open_calls
            open_calls += 1
            sent = time.monotonic()
            future = client.start(request, DEADLINE_SECONDS)
            future.add_done_callback(lambda it: ended.put((it, sent, time.monotonic())))

        def receive(timeout: float | None = None) -> None:
            nonlocal open_calls
            try:
                future, sent, now = ended.get(timeout=timeout)
            except queue.Empty:
                return
            open_calls -= 1
            late = excusing(DEADLINE_EXCEEDED="late", CANCELLED="late")
            events.append(Event(sent, now, client.finish(request, future, late)))

        due = time.monotonic()
        end = due + offer.seconds
        for _ in range(offer.in_flight):
            send()
        while (now := time.monotonic()) < end:
            if offer.in_flight:
                receive()
                if events[-1].outcome == "full":
                    time.sleep(0.05)
                if time.monotonic() < end:
                    send()
            elif now >= due:
                send()
                receive(0)
                due += gaps.expovariate(offer.rate)
            else:
                receive(min(due, end) - now)
        while open_calls:
            receive()
    return tally, events
