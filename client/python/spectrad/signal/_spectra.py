"""Spectra of a signal's segments: welch, csd, coherence, spectrogram and stft."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from spectrad import _arrays, _help, _options, _windows
from spectrad._arrays import Array
from spectrad._lazy import dtypes, layout, timeline
from spectrad._lazy.array import LazyArray, UnsupportedError, full, known, step
from spectrad._lazy.pointwise import cast, computed_in, make_complex
from spectrad._options import Detrend, Number, Scaling, choose, truncated
from spectrad._windows import Window
from spectrad._wire import Message
from spectrad.signal import _edges
from spectrad.signal._calls import along_last, public, samples, warn
from spectrad.signal._filters import by_sections

DetrendFunction: TypeAlias = Callable[[Array], ArrayLike]
Average: TypeAlias = Literal["mean", "median"]
SpectrogramMode: TypeAlias = Literal["psd", "complex", "magnitude", "angle", "phase"]

_AVERAGES = {name: _options.REDUCTIONS[name] for name in ["mean", "median"]}
_MODES = {name: name for name in ["psd", "complex", "magnitude", "angle", "phase"]}
_BOUNDARIES = _edges.BOUNDARIES | {"zeros": "constant", None: None}
_PAIR = _help.SEGMENTS | {"y": "The second signal. The shorter one is padded with zeros."}
_STFT = _help.SEGMENTS | {
    "noverlap": "The samples that a segment shares with the next. None: half of a segment.",
    "boundary": 'How to extend both ends by half a segment: "zeros", "even", "odd", "constant", or '
    "None, which `follow` needs.",
    "padded": "Whether to fill the last segment with zeros, or else drop it.",
    "scaling": '"spectrum" or "psd": what the squared magnitude of the result gives.',
}


class _Segments:
    """How the last axis of a signal is cut, with SciPy's defaults filled in."""

    def __init__(
        self,
        x: LazyArray,
        fs: Number,
        window: Window,
        nperseg: Number | None,
        noverlap: Number | None,
        nfft: Number | None,
        detrend: Any,
        one_sided: bool,
        scaling: str,
        overlap_divisor: int = 2,
    ) -> None:
        window = known(window, "window") if isinstance(window, LazyArray) else window
        length = _options.segment_length(window, nperseg)
        # In `follow`, the segments cannot depend on the size of a block.
        if length > x.shape[-1] and not _edges.time_along(x):
            if not _windows.is_named(window):
                raise ValueError(
                    f"the window has {length} samples, but the signal only {x.shape[-1]}"
                )
            wanted, length = length, x.shape[-1]
            warn(f"nperseg is {wanted}, but the signal has only {length} samples, so that is used")
        self.length = length
        overlap = length // overlap_divisor if noverlap is None else truncated("noverlap", noverlap)
        _options.check_overlap(overlap, length)
        self.hop = length - overlap
        self.one_sided = bool(one_sided) and x.dtype.kind != "c"
        self._function = detrend if callable(detrend) else None
        # The server leaves no gaps and calls no function, so such segments are laid end to end.
        self._are_joined = overlap < 0 or callable(detrend)
        self._message = _options.segments(
            fs,
            window,
            length,
            0 if self._are_joined else overlap,
            nfft,
            False if callable(detrend) else detrend,
            self.one_sided,
            choose("scaling", scaling, _options.SCALINGS),
        )
        self.rate: float = self._message["sample_rate"]
        self.fft_length: int = self._message["fft_length"]
        self.bins = self.fft_length // 2 + 1 if self.one_sided else self.fft_length

    def count(self, samples: int) -> int:
        return max((samples - self.length) // self.hop + 1, 0)

    def frequencies(self) -> Array:
        return _frequencies(self.fft_length, self.rate, self.one_sided).copy()

    def times(self, spectra: LazyArray, offset: float) -> Array:
        first = time.start if (time := _edges.time_along(spectra, -2)) else 0
        start = offset + first * self.hop
        times = np.arange(start, start + spectra.shape[-2] * self.hop, self.hop, dtype=float)
        times /= self.rate
        return times

    def real_bins(self) -> Array:
        """Which bins of a one-sided spectrum have no negative frequency: DC and Nyquist."""
        are_real: Array = 2 * np.arange(self.bins) % self.fft_length == 0
        return are_real

    def joined(self, x: LazyArray, source: Any, axis: int, one_by_one: bool) -> LazyArray:
        """What the server cuts: `x`, or else its segments end to end.

        A function as `detrend` runs here, so it needs `source`, which is `x` as the user gave it.
        SciPy calls it for each segment in welch, and else once, with the samples along `axis`.
        """
        if not self._are_joined:
            return x
        if self._function is None:
            frames = layout.framed(x, -1, self.length, self.hop)
            return layout.reshaped(frames, (*x.shape[:-1], frames.shape[-2] * self.length), x.time)
        if isinstance(source, LazyArray):
            raise UnsupportedError("a function as detrend", 'give "constant", "linear" or False')
        signal = np.moveaxis(_arrays.without_iq(np.asarray(source)), axis, -1)
        signal = np.pad(signal, [(0, 0)] * (x.ndim - 1) + [(0, x.shape[-1] - signal.shape[-1])])
        cut = sliding_window_view(signal, self.length, -1)[..., :: self.hop, :]
        if one_by_one:
            flat = np.stack([self._function(each.copy()) for each in np.moveaxis(cut, -2, 0)], -2)
        else:
            flat = np.moveaxis(self._function(np.moveaxis(cut, -1, axis).copy()), axis, -1)
        dtype = dtypes.floating(x.dtype, x.dtype.kind == "c")
        return samples(flat.astype(dtype, casting="same_kind").reshape(*x.shape[:-1], -1))

    def power(self, x: LazyArray, reduction: str) -> LazyArray:
        """[..., bins], of a signal from `joined`."""
        shape, dtype = (*x.shape[:-1], self.bins), dtypes.floating(x.dtype, False)
        if x.shape[-1] < self.length:
            return full(shape, np.nan, dtype, x.time)
        options = {"segments": self._message, "reduction": reduction}
        return step("welch", options, computed_in(x, dtype), shape, dtype, x.time)

    def spectra(self, x: LazyArray, keep_phase: bool) -> Any:
        """[..., segments, bins], of a signal from `joined`."""
        count = x.shape[-1] // self.length if self._are_joined else self.count(x.shape[-1])
        shape, dtype = (*x.shape[:-1], count, self.bins), dtypes.floating(x.dtype, keep_phase)
        options: Message = {"segments": self._message, "keep_phase": keep_phase}
        time = timeline.moved(x, [*range(x.ndim), None])
        return step("spectrogram", options, computed_in(x, dtype), shape, dtype, time)

    def in_time(self, x: LazyArray, source: Any, axis: int, keep_phase: bool, pad: bool) -> Any:
        """As `spectra`, but of `x` itself. In `follow`, those that this block completes."""
        if not (time := _edges.time_along(x)):
            x = layout.padded(x, -1, 0, self._shortfall(x.shape[-1]) if pad else 0)
            return self.spectra(self.joined(x, source, axis, False), keep_phase)
        end, done = time.start + x.shape[-1], self.count(time.start)
        begin = done * self.hop
        x = _edges.with_past(x, (self.length, self.hop), begin, self.count(end) * self.hop)
        if pad and time.carry.is_end and end:
            x = layout.padded(x, -1, 0, max(end + self._shortfall(end) - max(begin, end), 0))
        spectra = self.spectra(self.joined(x, source, axis, False), keep_phase)
        if pad:
            time.carry.note_outputs(spectra.shape[-2])
        return spectra.at(time._replace(axis=-2, start=done))

    def _shortfall(self, samples: int) -> int:
        return (self.length - samples) % self.hop % self.length


@functools.lru_cache(16)
def _frequencies(fft_length: int, rate: float, one_sided: bool) -> Array:
    return (np.fft.rfftfreq if one_sided else np.fft.fftfreq)(fft_length, 1 / rate)


def _is_empty(x: LazyArray) -> bool:
    return not x.size and not x.time


def _per_block(x: LazyArray) -> LazyArray:
    return x.at(timeline.folded_along(x, [x.ndim - 1]))


@public(_help.SEGMENTS)
def welch(
    x: ArrayLike,
    fs: Number = 1.0,
    window: Window = "hann_periodic",
    nperseg: Number | None = None,
    noverlap: Number | None = None,
    nfft: Number | None = None,
    detrend: Detrend | DetrendFunction = "constant",
    return_onesided: bool = True,
    scaling: Scaling = "density",
    axis: int = -1,
    average: Average = "mean",
) -> Any:
    """Frequencies and power, as scipy.signal.welch."""
    if _is_empty(signal := samples(x)):
        return np.empty(signal.shape), np.empty(signal.shape)
    signal, axis = along_last(signal, truncated("axis", axis))
    cut = _Segments(signal, fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling)
    reduction = choose("average", average, _AVERAGES)
    power = cut.power(cut.joined(_per_block(signal), x, axis, True), reduction)
    return cut.frequencies(), layout.moveaxis(power, -1, axis)


@public(_PAIR)
def csd(
    x: ArrayLike,
    y: ArrayLike,
    fs: Number = 1.0,
    window: Window = "hann_periodic",
    nperseg: Number | None = None,
    noverlap: Number | None = None,
    nfft: Number | None = None,
    detrend: Detrend | DetrendFunction = "constant",
    return_onesided: bool = True,
    scaling: Scaling = "density",
    axis: int = -1,
    average: Average = "mean",
) -> Any:
    """Frequencies and the cross power of two signals, as scipy.signal.csd."""
    options = fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling
    if y is x:
        return _welch(x, *options, axis, average)
    axis = truncated("axis", axis)
    (a, _), (b, _) = along_last(x, axis), along_last(y, axis)
    outer = np.broadcast_shapes(a.shape[:-1], b.shape[:-1])
    if _is_empty(a) or _is_empty(b):
        nothing = np.moveaxis(np.empty((*outer, min(a.shape[-1], b.shape[-1]))), -1, axis)
        return nothing, nothing
    dtype, longest = (
        dtypes.promoted(a.dtype, b.dtype, dtypes.FLOAT32),
        max(a.shape[-1], b.shape[-1]),
    )
    cut = _Segments(cast(a if a.shape[-1] == longest else b, dtype), *options)
    choose("average", average, _AVERAGES)

    def spectra(signal: LazyArray, source: Any) -> Any:
        signal = layout.padded(cast(_per_block(signal), dtype), -1, 0, longest - signal.shape[-1])
        return cut.spectra(cut.joined(signal, source, axis, True), keep_phase=True)

    cross = spectra(a, x).conj() * spectra(b, y)
    if _options.unwrapped(average) == "mean":
        power = cross.mean(-2)
    else:
        # The expected median of that many numbers from an exponential distribution.
        bias = 1 - sum(1 / (i * (i + 1)) for i in range(2, cross.shape[-2], 2))
        power = make_complex(np.median(cross.real, -2), np.median(cross.imag, -2)) / bias
    if cut.one_sided:
        power = power * (2 - cut.real_bins()).astype(dtypes.real_part(dtype))
    return cut.frequencies(), layout.moveaxis(power, -1, axis)


_welch, _csd = vars(welch)["__wrapped__"], vars(csd)["__wrapped__"]


@public(_PAIR)
def coherence(
    x: ArrayLike,
    y: ArrayLike,
    fs: Number = 1.0,
    window: Window = "hann_periodic",
    nperseg: Number | None = None,
    noverlap: Number | None = None,
    nfft: Number | None = None,
    detrend: Detrend | DetrendFunction = "constant",
    axis: int = -1,
) -> Any:
    """Frequencies and the squared coherence of two signals, as scipy.signal.coherence."""
    if not callable(detrend):
        x, y = (samples(x),) * 2 if y is x else (samples(x), samples(y))
    options = fs, window, nperseg, noverlap, nfft, detrend
    frequencies, cross = _csd(x, y, *options, axis=axis)
    one_sided = all(samples(each).dtype.kind != "c" for each in (x, y))
    (_, first), (_, second) = (_welch(each, *options, one_sided, axis=axis) for each in (x, y))
    # Dividing first keeps a faint signal's squares from underflowing.
    return frequencies, (abs(cross) / first) * (abs(cross) / second)


@public(_help.SEGMENTS)
def spectrogram(
    x: ArrayLike,
    fs: Number = 1.0,
    window: Window = ("tukey_periodic", 0.25),
    nperseg: Number | None = None,
    noverlap: Number | None = None,
    nfft: Number | None = None,
    detrend: Detrend | DetrendFunction = "constant",
    return_onesided: bool = True,
    scaling: Scaling = "density",
    axis: int = -1,
    mode: SpectrogramMode = "psd",
) -> Any:
    """Frequencies, times and each segment's spectrum, as scipy.signal.spectrogram."""
    name = choose("mode", mode, _MODES)
    signal, from_end = along_last(x, axis := truncated("axis", axis))
    if _is_empty(signal):
        return tuple(np.empty(np.shape(x)) for _ in range(3))
    options = fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling
    cut = _Segments(signal, *options, overlap_divisor=8)
    _warn_if_two_sided(cut, return_onesided)
    values = cut.in_time(signal, x, axis, keep_phase=name != "psd", pad=False)
    if name == "magnitude":
        values = abs(values)
    elif name in ("angle", "phase"):
        values = np.angle(values)
        if cut.one_sided:
            # SciPy puts a negative real number at pi, never at -pi.
            values = np.where(cut.real_bins(), abs(values), values)
        values = _unwrapped(values) if name == "phase" else values
    # Frequency takes the place of the signal's axis, and time comes last.
    return (
        cut.frequencies(),
        cut.times(values, cut.length / 2),
        layout.moveaxis(values, -1, from_end - 1),
    )


def _unwrapped(angles: Any) -> Any:
    """As np.unwrap along the last axis."""
    jumps = np.diff(angles, prepend=angles[..., :1])
    turns = (jumps < -np.pi).astype(angles.dtype) - (jumps > np.pi)
    running_sum = [[1.0, 0, 0, 1, -1, 0]]
    return angles + 2 * np.pi * by_sections(running_sum, turns, None)[0]


def _warn_if_two_sided(cut: _Segments, return_onesided: bool) -> None:
    if return_onesided and not cut.one_sided:
        warn("the input is complex, so return_onesided is taken as False")


@public(_STFT)
def stft(
    x: ArrayLike,
    fs: Number = 1.0,
    window: Window = "hann_periodic",
    nperseg: Number | None = 256,
    noverlap: Number | None = None,
    nfft: Number | None = None,
    detrend: Detrend | DetrendFunction = False,
    return_onesided: bool = True,
    boundary: Literal["even", "odd", "constant", "zeros"] | None = "zeros",
    padded: bool = True,
    axis: int = -1,
    scaling: Literal["spectrum", "psd"] = "spectrum",
) -> Any:
    """Frequencies, times and each segment's complex spectrum, as scipy.signal.stft."""
    scale = choose("scaling", scaling, {"spectrum": "spectrum", "psd": "density"})
    mode = choose("boundary", boundary, _BOUNDARIES)
    signal, from_end = along_last(x, axis := truncated("axis", axis))
    if _is_empty(signal):
        return tuple(np.empty(np.shape(x)) for _ in range(3))
    cut = _Segments(signal, fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scale)
    _warn_if_two_sided(cut, return_onesided)
    if mode:
        _edges.check_is_whole(signal, -1, "stft with a boundary", ": give boundary=None")
        if callable(detrend) and not isinstance(x, LazyArray):
            x = np.moveaxis(_extended_here(x, axis, cut.length // 2, mode), -1, axis)
        signal = cast(signal, dtypes.floating(signal.dtype, signal.dtype.kind == "c"))
        signal = _edges.extended(signal, cut.length // 2, mode)
    values = cut.in_time(signal, x, axis, keep_phase=True, pad=bool(padded))
    times = cut.times(values, 0 if mode else cut.length / 2)
    return cut.frequencies(), times, layout.moveaxis(values, -1, from_end - 1)


def _extended_here(source: ArrayLike, axis: int, count: int, mode: Any) -> Array:
    """As `_edges.extended`, for a function as `detrend`. The axis comes last."""
    x = np.moveaxis(_arrays.without_iq(np.asarray(source)), axis, -1)
    x, widths = x.astype(np.result_type(x, np.float32)), [(0, 0)] * (x.ndim - 1) + [(count, count)]
    if mode == "antireflect":
        return np.pad(x, widths, "reflect", reflect_type="odd")
    padded: Array = np.pad(x, widths, mode)
    return padded
