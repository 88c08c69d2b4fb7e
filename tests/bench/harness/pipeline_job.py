"""The job that the pipeline benchmark times: Welch's estimate of I/Q samples, then its peaks."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import scipy.signal  # type: ignore[import-untyped]
from numpy.typing import NDArray

from harness import programs, report

SAMPLES = 2**20
SEGMENT = 4096
PEAKS = 16
SCIPY = f"SciPy {scipy.__version__}"

# Of the shape [SAMPLES, 2]: the real and imaginary parts.
Signal = NDArray[np.int16]


@dataclasses.dataclass(frozen=True)
class Peaks:
    values: NDArray[np.float32]
    indices: NDArray[np.int64]

    def check(self, expected: "Peaks", who: str) -> None:
        if not (
            np.array_equal(self.indices, expected.indices)
            and np.allclose(self.values, expected.values, rtol=1e-4, atol=0)
        ):
            raise programs.BenchmarkError(f"{who} found {self}, but should find {expected}")


@functools.cache
def signal(seed: int) -> Signal:
    """Noise and tones. The tones are 2 dB apart, which is more than the window's scalloping, and
    none is halfway between two bins, so rounding cannot change the peaks or their order."""
    rng = np.random.default_rng(seed)
    tones, steps_per_bin = PEAKS + 4, 16
    bins = rng.choice(np.arange(32, SEGMENT, 32), tones, replace=False)
    spectrum = np.zeros(SEGMENT * steps_per_bin, np.complex64)
    spectrum[bins * steps_per_bin + rng.integers(-5, 6, tones)] = (
        4000 * 10 ** (-np.arange(tones) / 10) * np.exp(2j * np.pi * rng.random(tones))
    )
    period = np.fft.ifft(spectrum, norm="forward").astype(np.complex64).view(np.float32)
    noise = 500 * rng.standard_normal((SAMPLES // len(spectrum), len(period)), np.float32)
    samples: Signal = np.rint(period + noise).astype(np.int16).reshape(SAMPLES, 2)
    return samples


def with_scipy(samples: Signal) -> Peaks:
    """The job on the calling thread."""
    iq = samples.astype(np.float32).view(np.complex64)[:, 0]
    _, density = scipy.signal.welch(iq, window="hann", nperseg=SEGMENT, return_onesided=False)
    maxima, _ = scipy.signal.find_peaks(density)
    highest = maxima[np.argsort(-density[maxima], kind="stable")[:PEAKS]]
    return Peaks(density[highest], highest)


@functools.cache
def expected(seed: int) -> Peaks:
    return with_scipy(signal(seed))


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Runs of spectrad and of a peer, taken in turns so that a drift of the machine hits both."""

    work: str
    device: str
    peer: str
    # "ms" or "GB/s".
    unit: str
    # Each is our figure, then the peer's.
    runs: Sequence[tuple[float, float]]

    def cells(self) -> dict[str, str]:
        ours, theirs = zip(*self.runs, strict=True)
        speeds = [b / a if self.unit == "ms" else a / b for a, b in self.runs]
        return {
            "work": self.work,
            "unit": self.unit,
            "spectrad": report.median_with_spread(ours, ",.2f"),
            "peer": report.median_with_spread(theirs, ",.2f"),
            "speed / peer's": report.median_with_spread(speeds, ".2f"),
        }
