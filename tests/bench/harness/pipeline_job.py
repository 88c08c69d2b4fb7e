"""The job that the pipeline benchmark times: Welch's estimate of I/Q samples, then its peaks."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import scipy.fft  # type: ignore[import-untyped]
import scipy.signal  # type: ignore[import-untyped]
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from harness import programs

SAMPLES = 2**20
SEGMENT = 4096
PEAKS = 16

_HOP = SEGMENT // 2
_SEGMENTS = SAMPLES // _HOP - 1
# The segments in a block: 512 KiB, which stay in a core's cache.
_BLOCK = 16
# Scaled for a density, with a weight for the real part and one for the imaginary part.
_HANN = scipy.signal.get_window("hann", SEGMENT)
_WEIGHTS = np.repeat(_HANN / np.sqrt(np.sum(_HANN**2)), 2).astype(np.float32)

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


def _peaks_of(density: NDArray[np.float32]) -> Peaks:
    maxima, _ = scipy.signal.find_peaks(density)
    highest = maxima[np.argsort(-density[maxima], kind="stable")[:PEAKS]]
    return Peaks(density[highest], highest)


def with_scipy(samples: Signal) -> Peaks:
    """The job as most callers would write it."""
    iq = samples.astype(np.float32).view(np.complex64)[:, 0]
    _, density = scipy.signal.welch(iq, window="hann", nperseg=SEGMENT, return_onesided=False)
    return _peaks_of(density)


def with_blocked_scipy(samples: Signal, map_blocks: Callable[..., Iterable[Any]] = map) -> Peaks:
    """The job as a caller who wants speed would write it. `map_blocks` may be a thread pool's."""

    def squares_in_block(first: int) -> Any:
        block = samples[first * _HOP : (first + _BLOCK + 1) * _HOP].astype(np.float32)
        segments = sliding_window_view(block.view(np.complex64)[:, 0], SEGMENT)[::_HOP]
        parts = (segments - segments.mean(1, keepdims=True)).view(np.float32)
        parts *= _WEIGHTS
        parts = scipy.fft.fft(parts.view(np.complex64), overwrite_x=True).view(np.float32)
        return np.einsum("ij,ij->j", parts, parts)

    squares = sum(map_blocks(squares_in_block, range(0, _SEGMENTS, _BLOCK)))
    return _peaks_of((squares[::2] + squares[1::2]) / _SEGMENTS)


@functools.cache
def expected(seed: int) -> Peaks:
    return with_scipy(signal(seed))
