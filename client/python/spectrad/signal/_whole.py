"""Functions that work on the spectrum of a whole signal: hilbert and resample."""

from __future__ import annotations

import operator
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from spectrad import _options, _windows
from spectrad._lazy import dtypes, layout
from spectrad._lazy.array import known
from spectrad._lazy.pointwise import cast
from spectrad.signal import _edges
from spectrad.signal._calls import along_last, public, scipy_signal

_MEANINGS = {
    "x": "The signal.",
    "axis": "The axis of time.",
    "N": "The length to which the signal is cropped or padded with zeros. None: its own.",
    "num": "How many samples to give.",
    "t": "The samples' times, evenly spaced. With them, the result is the signal and its times.",
    "window": "Weights for the spectrum: an array in the order of fftfreq, a function of those "
    "frequencies, or a window as for scipy.signal.get_window.",
    "domain": 'Whether `x` is a signal ("time") or its spectrum ("freq").',
}


@public(_MEANINGS)
def hilbert(x: ArrayLike, N: int | None = None, axis: int = -1) -> Any:
    """The analytic signal of a real one, as scipy.signal.hilbert."""
    signal: Any
    signal, axis = along_last(x, axis)
    _edges.check_is_whole(signal, -1, "hilbert")
    if signal.dtype.kind == "c":
        raise ValueError(f"x must be real, not {signal.dtype}")
    n = signal.shape[-1] if N is None else N
    half, middle = np.fft.rfft(signal, n), (n + 1) // 2
    one_sided = np.concatenate([half[..., :1], 2 * half[..., 1:middle], half[..., middle:]], -1)
    return np.moveaxis(np.fft.ifft(one_sided, n), -1, axis)


@public(_MEANINGS)
def resample(
    x: ArrayLike,
    num: int,
    t: Any = None,
    axis: int = 0,
    window: Any = None,
    domain: Literal["time", "freq"] = "time",
) -> Any:
    """Changes the length by cropping or padding the spectrum, as scipy.signal.resample."""
    is_spectrum = _options.choose("domain", domain, {"time": False, "freq": True})
    signal: Any
    signal, axis = along_last(x, axis if np.ndim(x) > 1 else 0)
    _edges.check_is_whole(signal, -1, "resample", ": use upfirdn")
    if (num := operator.index(num)) < 1:
        raise ValueError(f"num is {num}, but must be at least 1")
    n, weights = signal.shape[-1], _weights(window, signal.shape[-1])
    # The bins that both lengths have. If their number is even, the highest is shared by both signs.
    common = min(n, num)
    positive, is_shared = (common + 1) // 2, common % 2 == 0 and n != num

    if not is_spectrum and signal.dtype.kind != "c":
        spectrum: Any = np.fft.rfft(signal)
        if weights is not None:
            mirrored = np.roll(weights[::-1], 1)
            spectrum *= ((weights + mirrored) / 2)[: n // 2 + 1]
        if is_shared:
            highest = spectrum[..., positive : positive + 1] * (2 if num < n else 0.5)
            spectrum = np.concatenate([spectrum[..., :positive], highest], -1)
        y: Any = np.fft.irfft(spectrum * (num / n), num)
    else:
        spectrum = cast(signal, dtypes.inexact(signal.dtype)) if is_spectrum else np.fft.fft(signal)
        spectrum = spectrum if weights is None else spectrum * weights
        low, high = spectrum[..., :positive], spectrum[..., n - common // 2 :]
        if is_shared and num < n:
            highest = spectrum[..., positive : positive + 1] + high[..., :1]
            high = np.concatenate([highest, high[..., 1:]], -1)
        elif is_shared:
            low = np.concatenate([low, high[..., :1] / 2], -1)
            high = np.concatenate([high[..., :1] / 2, high[..., 1:]], -1)
        low = layout.padded(low, -1, 0, num - low.shape[-1] - high.shape[-1])
        y = np.fft.ifft(np.concatenate([low, high], -1) * (num / n))
    y = np.moveaxis(y, -1, axis)
    return y if t is None else (y, t[0] + (t[1] - t[0]) * (n / num) * np.arange(num))


def _weights(window: Any, n: int) -> Any:
    if window is None:
        return None
    if callable(window):
        return np.asarray(window(np.fft.fftfreq(n)))
    if not hasattr(window, "shape"):
        is_named = _windows.is_named(window)
        return np.fft.fftshift(
            (_windows.taps if is_named else scipy_signal().get_window)(window, n)
        )
    if window.shape != (n,):
        raise ValueError(
            f"window has shape {window.shape}, but needs one weight for each of {n} bins"
        )
    return known(window, "window")
