"""From segments' spectra back to a signal."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from spectrad import _options, _windows
from spectrad._arrays import Array
from spectrad._lazy import dtypes, layout, timeline
from spectrad._lazy.array import LazyArray, axes_of, constant, empty, known, step
from spectrad._lazy.fourier import transformed
from spectrad._lazy.pointwise import add, divide, multiply
from spectrad._options import Number, truncated
from spectrad._windows import Window
from spectrad.signal import _edges
from spectrad.signal._calls import public, samples, warn

_MEANINGS = {
    "Zxx": "The spectra, as from `stft`.",
    "fs": "The sample rate, in hertz.",
    "window": "The window that `stft` was given.",
    "nperseg": "The samples in a segment. None: as many as the bins imply.",
    "noverlap": "The samples that a segment shares with the next. None: half of a segment.",
    "nfft": "The length of the transforms. None: as many as the bins imply.",
    "input_onesided": "Whether the spectra leave out the negative frequencies of a real signal.",
    "boundary": "Whether `stft` extended the ends. `follow` needs False.",
    "time_axis": "The axis of the segments.",
    "freq_axis": "The axis of the bins.",
    "scaling": '"spectrum" or "psd", as `stft` was given.',
}
# A sample with less weight than this, in all its windows together, cannot be restored.
_LEAST_WEIGHT = 1e-10


@public(_MEANINGS)
def istft(
    Zxx: ArrayLike,
    fs: Number = 1.0,
    window: Window = "hann_periodic",
    nperseg: Number | None = None,
    noverlap: Number | None = None,
    nfft: Number | None = None,
    input_onesided: bool = True,
    boundary: bool = True,
    time_axis: int = -1,
    freq_axis: int = -2,
    scaling: Literal["spectrum", "psd"] = "spectrum",
) -> Any:
    """Times and the signal that has these spectra, as scipy.signal.istft."""
    spectra, rate = samples(Zxx), _options.number("fs", fs)
    axes = axes_of(
        [truncated("time_axis", time_axis), truncated("freq_axis", freq_axis)], spectra.ndim
    )
    spectra = layout.moveaxis(spectra, axes, (-2, -1))
    _edges.check_is_whole(spectra, -1, "istft with time on freq_axis")

    implied = 2 * (spectra.shape[-1] - 1) if input_onesided else spectra.shape[-1]
    length = implied if nperseg is None else truncated("nperseg", nperseg)
    if nfft is None:
        fft_length = length if input_onesided and length == implied + 1 else implied
    else:
        fft_length = truncated("nfft", nfft)
    if not 1 <= length <= fft_length:
        raise ValueError(f"nperseg is {length}, but must be from 1 to nfft, {fft_length}")
    overlap = length // 2 if noverlap is None else truncated("noverlap", noverlap)
    _options.check_overlap(overlap, length)
    hop = length - overlap
    taps = _windows.taps(
        known(window, "window") if isinstance(window, LazyArray) else window, length
    )
    scales = {"spectrum": taps.sum(), "psd": math.sqrt(abs(rate) * (taps @ taps))}
    scale = _options.choose("scaling", scaling, scales)

    spectra, kept, first, time = _needed(spectra, length, hop, bool(boundary))
    frames = transformed(
        "irfft" if input_onesided else "ifft", spectra, [fft_length], (spectra.ndim - 1,)
    )
    real = dtypes.real_part(frames.dtype)
    frames = multiply(layout.sliced(frames, -1, 0, length), (scale * taps).astype(real))
    if kept:
        count = frames.shape[-2]
        shape = (*frames.shape[:-2], (count - 1) * hop + length)
        other_time = timeline.moved(frames, range(frames.ndim - 1))
        signal = step("overlap_add", {"hop": hop}, frames.node, shape, frames.dtype, other_time)
        gains = _gains(taps, hop, count, kept, real)
        signal = multiply(layout.sliced(signal, -1, kept.start, kept.stop), gains)
    else:
        signal = empty((*frames.shape[:-2], 0), frames.dtype)

    signal = layout.moveaxis(signal.at(time or signal.time), -1, axes[0] - (axes[1] < axes[0]))
    # SciPy's times count along the first axis, whichever that is.
    count = len(kept) if time else signal.shape[0]
    if not isinstance(Zxx, LazyArray):
        return np.arange(count) / rate, signal
    return divide(_counting(first, count), rate).at(time), signal


def _needed(
    spectra: LazyArray, length: int, hop: int, boundary: bool
) -> tuple[LazyArray, range, int, timeline.Time | None]:
    """The spectra to add up, the samples to keep, and the first one's number and their Time."""
    count = spectra.shape[-2]
    if not (time := _edges.time_along(spectra, -2)):
        margin = length // 2 if boundary else 0
        return spectra, range(margin, (count - 1) * hop + length - margin if count else 0), 0, None
    if boundary:
        _edges.check_is_whole(spectra, -2, "istft with a boundary", ": give boundary=False")

    def complete(frames: int, is_end: bool = False) -> int:
        """How many samples no later frame can change."""
        return frames and (frames - 1) * hop + (length if is_end else min(hop, length))

    reach, end = math.ceil(length / hop), time.start + count
    begin = max(time.start - reach, 0)
    spectra = _edges.with_past(spectra, ("istft", length, hop), begin, max(end - reach, 0))
    done = complete(time.start)
    kept = range(done - begin * hop, complete(end, time.carry.is_end) - begin * hop)
    time.carry.note_outputs(len(kept))
    return spectra, kept, done, time._replace(axis=-1, start=done)


def _gains(taps: Array, hop: int, count: int, kept: range, dtype: dtypes.DType) -> LazyArray:
    """For each kept sample, 1 over the sum of the squared windows that cover it.

    That repeats with each hop, except near the ends, so only a few frames' worth is sent.
    """
    reach = math.ceil(len(taps) / hop)
    few = min(count, reach)
    weights = np.zeros((few + reach - 1) * hop)
    for start in range(0, few * hop, hop):
        weights[start : start + len(taps)] += taps**2
    is_lost = weights <= _LEAST_WEIGHT
    middle, skipped = slice((reach - 1) * hop, reach * hop), (count - few) * hop
    if is_lost[kept.start : max(kept.stop - skipped, 0)].any() or skipped and is_lost[middle].any():
        warn("the windows fail the NOLA condition, so some samples cannot be restored")
    gains = (1 / np.where(is_lost, 1, weights)).astype(dtype)
    parts = [gains[: middle.start], gains[middle], gains[middle.stop :]]
    head, period, tail = map(constant, parts)
    whole = layout.concatenate([head, layout.padded(period, 0, 0, skipped, "wrap"), tail])
    return layout.sliced(whole, 0, kept.start, kept.stop)


def _counting(first: int, count: int) -> LazyArray:
    """first, first + 1, ... as floats. It costs next to nothing unless the function uses it."""
    width = math.isqrt(count) + 1
    grid = add(constant(np.arange(0.0, width)[:, None] * width + first), np.arange(0.0, width))
    return layout.sliced(layout.ravel(grid), 0, 0, count)
