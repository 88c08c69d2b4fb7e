"""From segments' spectra back to a signal."""

from __future__ import annotations

import functools
import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spectrad import _options, _windows
from spectrad._arrays import Array
from spectrad._lazy import dtypes, layout, timeline
from spectrad._lazy.array import LazyArray, axes_of, constant, empty, known, step, tensor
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
    window = known(window, "window") if isinstance(window, LazyArray) else window
    density_rate = _options.choose("scaling", scaling, {"spectrum": None, "psd": abs(rate)})
    real = dtypes.floating(dtypes.inexact(spectra.dtype), False)
    make_tables: Any = _named_tables if type(window) is str else _tables
    tables = make_tables(window, length, hop, density_rate, real)

    spectra, kept, first, time = _needed(spectra, length, hop, bool(boundary))
    frames = transformed(
        "irfft" if input_onesided else "ifft", spectra, [fft_length], (spectra.ndim - 1,)
    )
    if kept:
        count = frames.shape[-2]
        # Away from the ends the gains repeat with each hop, so the window can include them.
        is_steady = length - hop <= kept.start and kept.stop <= count * hop
        has_gains = is_steady and tables.with_gains is not None
        weights = tensor(tables.with_gains if has_gains else tables.scaled)
        frames = multiply(layout.sliced(frames, -1, 0, length), weights)
        shape = (*frames.shape[:-2], (count - 1) * hop + length)
        other_time = timeline.moved(frames, range(frames.ndim - 1))
        signal = step("overlap_add", {"hop": hop}, frames.node, shape, frames.dtype, other_time)
        signal = layout.sliced(signal, -1, kept.start, kept.stop)
        if not has_gains:
            signal = multiply(signal, _gains(tables.taps, hop, count, kept, real))
    else:
        signal = empty((*frames.shape[:-2], 0), frames.dtype)

    signal = layout.moveaxis(signal.at(time or signal.time), -1, axes[0] - (axes[1] < axes[0]))
    # SciPy's times count along the first axis, whichever that is.
    count = len(kept) if time else signal.shape[0]
    if not isinstance(Zxx, LazyArray):
        return np.arange(count) / rate, signal
    return divide(_counting(first, count), rate).at(time), signal


class _Tables(NamedTuple):
    """A window in the forms that istft needs. Calls share them, so they must not change."""

    taps: Array
    # Times the factor that undoes the scaling of `stft`.
    scaled: Array
    # That, over the sum of the squared windows on each sample. None if such a sum is too small.
    with_gains: Array | None


def _tables(
    window: Window, length: int, hop: int, density_rate: float | None, dtype: dtypes.DType
) -> _Tables:
    """`density_rate` is the sample rate if the scaling is "psd"."""
    taps = _windows.taps(window, length)
    scale = taps.sum() if density_rate is None else math.sqrt(density_rate * (taps @ taps))
    phases = np.arange(length) % hop
    weights = np.bincount(phases, taps**2)
    is_restorable = hop <= length and weights.min() > _LEAST_WEIGHT
    with_gains = (scale * taps / weights[phases]).astype(dtype) if is_restorable else None
    return _Tables(taps, (scale * taps).astype(dtype), with_gains)


_named_tables = functools.lru_cache(16)(_tables)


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
    starts = np.arange(first, first + width**2, width, dtype=float)[:, None]
    grid = add(tensor(starts), tensor(np.arange(0.0, width)))
    return layout.sliced(layout.reshaped(grid, (width**2,), None), 0, 0, count)
