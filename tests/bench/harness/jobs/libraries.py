"""What a recipe needs from NumPy and SciPy, from CuPy, or from spectrad, under one set of names.

The peers get what a user of theirs would write for speed: constants and oscillators that are made
once, SciPy's transforms in place of NumPy's, and a selection that sorts only what it keeps.
"""

import importlib
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft  # type: ignore[import-untyped]
import scipy.signal  # type: ignore[import-untyped]
from numpy.lib.stride_tricks import sliding_window_view

from harness import callers
from harness.serve.calls import Array


class WithNumpy:
    xp: Any = np
    fft: Any = scipy.fft
    signal: Any = scipy.signal

    def keep(self, x: Array) -> Any:
        """A constant."""
        return np.ascontiguousarray(x)

    def caller(self, function: Callable[..., Any], x: Array, *kept: Any) -> Callable[[], Any]:
        """What is timed: it gives the function's results for `x`, as NumPy arrays."""
        return lambda: function(self._complex(x), *kept)

    def follower(self, function: Callable[..., Any], block: Array) -> Callable[[], Any]:
        """The same for a live signal. A peer starts afresh each time, which spares it work."""
        return self.caller(function, block)

    def _complex(self, x: Any) -> Any:
        return (x - np.float32(127.5)).view(np.complex64) if x.dtype == np.uint8 else x

    def frames(self, x: Any, length: int, hop: int) -> Any:
        return sliding_window_view(x, length, axis=-1)[..., ::hop, :]

    def mixer(self, frequency: Any, rate: float, samples: int) -> Callable[[Any], Any]:
        tone = self.keep(np.exp(2j * np.pi / rate * frequency * np.arange(samples)).astype("c8"))
        return lambda x: x * tone

    def delay(self, x: Any) -> Any:
        return self.xp.concatenate([self.xp.zeros(1, x.dtype), x[:-1]])

    def topk(self, x: Any, k: int) -> tuple[Any, Any]:
        best = (-x).argpartition(k)[:k]
        indices = best[(-x[best]).argsort()]
        return x[indices], indices

    def stft(self, x: Any, length: int) -> Any:
        return self.signal.stft(x, nperseg=length)[2]

    def istft(self, spectra: Any, length: int) -> Any:
        return self.signal.istft(spectra, nperseg=length)[1]


class WithCupy(WithNumpy):
    def __init__(self) -> None:
        self.xp = importlib.import_module("cupy")
        self.fft = importlib.import_module("cupyx.scipy.fft")
        self.signal = importlib.import_module("cupyx.scipy.signal")
        self._windows: dict[int, Any] = {}

    def keep(self, x: Array) -> Any:
        return self.xp.asarray(np.ascontiguousarray(x))

    def caller(self, function: Callable[..., Any], x: Array, *kept: Any) -> Callable[[], Any]:
        def call() -> Any:
            result = function(self._complex(self.xp.asarray(x)), *kept)
            return tuple(each.get() for each in result) if type(result) is tuple else result.get()

        return call

    def frames(self, x: Any, length: int, hop: int) -> Any:
        """CuPy's sliding_window_view waits for the device."""
        *outer, stride = x.strides
        shape = (*x.shape[:-1], (x.shape[-1] - length) // hop + 1, length)
        return self.xp.lib.stride_tricks.as_strided(x, shape, (*outer, hop * stride, stride))

    def topk(self, x: Any, k: int) -> tuple[Any, Any]:
        """CuPy's argpartition sorts everything too."""
        indices = (-x).argsort()[:k]
        return x[indices], indices

    def _hann(self, length: int) -> tuple[Any, Any]:
        """The window, and the weight of each sample in two of them that overlap by half."""
        if length not in self._windows:
            hann = scipy.signal.get_window("hann", length).astype(np.float32)
            self._windows[length] = self.keep(hann), self.keep((hann**2).reshape(2, -1).sum(0))
        pair: tuple[Any, Any] = self._windows[length]
        return pair

    def stft(self, x: Any, length: int) -> Any:
        """Unscaled. This pair spares the launches that cupyx's istft makes for each segment."""
        hop = length // 2
        padded = self.xp.pad(x, (hop, hop + -len(x) % hop))
        return self.fft.rfft(self.frames(padded, length, hop) * self._hann(length)[0]).T

    def istft(self, spectra: Any, length: int) -> Any:
        (hann, weights), hop = self._hann(length), length // 2
        frames = self.fft.irfft(spectra.T) * hann
        return ((frames[:-1, hop:] + frames[1:, :hop]) / weights).ravel()


class WithSpectrad(WithNumpy):
    def __init__(self, client: Any) -> None:
        self._client, self._package = client, callers.package()
        self.signal = self._package.signal

    def keep(self, x: Array) -> Any:
        return self._client.keep(x)

    def caller(self, function: Callable[..., Any], x: Array, *kept: Any) -> Callable[[], Any]:
        return lambda: self._client.run(function, x, *kept)

    def follower(self, function: Callable[..., Any], block: Array) -> Callable[[], Any]:
        samples = self._package.iq(block)
        results = self._client.follow(function, itertools.repeat(samples))
        return lambda: next(results)

    def mixer(self, frequency: Any, rate: float, samples: int) -> Callable[[Any], Any]:
        return lambda x: self.signal.mix(x, frequency, rate)

    def delay(self, x: Any) -> Any:
        return self.signal.delay(x)

    def topk(self, x: Any, k: int) -> tuple[Any, Any]:
        selected: tuple[Any, Any] = self._package.topk(x, k)
        return selected
