"""scipy.signal's welch and spectrogram, with its defaults and its layout of results."""

import inspect
import warnings
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from spectrad import _arrays, _kept, _options, _windows
from spectrad._arrays import Array
from spectrad._options import Number, choose, truncated
from spectrad._procedures import Procedure
from spectrad._retrying_call import RetryingCall
from spectrad._steps import Detrend, Scaling
from spectrad._windows import Window
from spectrad._wire import Message

DetrendFunction: TypeAlias = Callable[[Array], ArrayLike]

_AVERAGES = {name: _options.REDUCTIONS[name] for name in ["mean", "median"]}
# What each mode applies to the complex spectrum.
_MODES: dict[str, list[Message]] = {
    "psd": [],
    "complex": [],
    "magnitude": [{"elementwise": "ELEMENTWISE_ABS"}],
    "angle": [{"elementwise": "ELEMENTWISE_ANGLE"}],
    "phase": [{"elementwise": "ELEMENTWISE_ANGLE"}],
}


def welch(
    call: RetryingCall,
    source: ArrayLike,
    fs: Number,
    window: Window,
    nperseg: Number | None,
    noverlap: Number | None,
    nfft: Number | None,
    detrend: Detrend | DetrendFunction,
    return_onesided: bool,
    scaling: Scaling,
    axis: int,
    average: str,
) -> Procedure[tuple[Array, Array]]:
    x = _signal(source)
    if x.size == 0:
        return np.empty(x.shape), np.empty(x.shape)
    axis = truncated("axis", axis)
    length = _fitting_length(window, nperseg, x.shape[axis])
    overlap = length // 2 if noverlap is None else truncated("noverlap", noverlap)
    one_sided = return_onesided and not _arrays.is_complex(x)
    scale = choose("scaling", scaling, _options.SCALINGS)
    x = _arrays.moved(x, axis, -1)
    if callable(detrend):
        # SciPy's welch calls the function for each segment.
        each = np.moveaxis(_cut(_arrays.without_iq(x), length, overlap), -2, 0)
        detrended = np.stack([detrend(segment.copy()) for segment in each], -2)
        x, overlap, detrend = _joined(detrended, x), 0, False
    elif overlap < 0:
        x, overlap = _joined(_cut(x, length, overlap), x), 0
    segments = _options.segments(fs, window, length, overlap, nfft, detrend, one_sided, scale)
    step = {"welch": {"segments": segments, "reduction": choose("average", average, _AVERAGES)}}
    (result,) = yield from call.compute({"input": x, "steps": [step]})
    return _frequencies(segments), _arrays.moved(result.output, -1, axis)


def spectrogram(
    call: RetryingCall,
    source: ArrayLike,
    fs: Number,
    window: Window,
    nperseg: Number | None,
    noverlap: Number | None,
    nfft: Number | None,
    detrend: Detrend | DetrendFunction,
    return_onesided: bool,
    scaling: Scaling,
    axis: int,
    mode: str,
) -> Procedure[tuple[Array, Array, Array]]:
    mode = _options.unwrapped(mode)
    after = choose("mode", mode, _MODES)
    x = _signal(source)
    axis = truncated("axis", axis)
    length = _fitting_length(window, nperseg, x.shape[axis])
    if x.size == 0:
        return np.empty(x.shape), np.empty(x.shape), np.empty(x.shape)
    one_sided = return_onesided and not _arrays.is_complex(x)
    if return_onesided and not one_sided:
        _warn("the input is complex, so return_onesided is taken as False")
    overlap = length // 8 if noverlap is None else truncated("noverlap", noverlap)
    hop = length - overlap
    scale = choose("scaling", scaling, _options.SCALINGS)
    x = _arrays.moved(x, axis, -1)
    if callable(detrend):
        # SciPy's spectrogram calls the function once, with each segment's samples along `axis`.
        every = np.moveaxis(_cut(_arrays.without_iq(x), length, overlap), -1, axis)
        detrended = np.moveaxis(np.asarray(detrend(every.copy())), axis, -1)
        x, overlap, detrend = _joined(detrended, x), 0, False
    elif overlap < 0:
        x, overlap = _joined(_cut(x, length, overlap), x), 0
    segments = _options.segments(fs, window, length, overlap, nfft, detrend, one_sided, scale)
    steps = [{"spectrogram": {"segments": segments, "keep_phase": mode != "psd"}}, *after]
    (result,) = yield from call.compute({"input": x, "steps": steps})

    values = result.output
    if one_sided and mode in ("angle", "phase"):
        # DC and Nyquist are real. SciPy puts a negative one at pi, never at -pi.
        real_bins = [0] if segments["fft_length"] % 2 else [0, -1]
        values[..., real_bins] = np.abs(values[..., real_bins])
    if mode == "phase":
        values = np.unwrap(values)
    times = (length / 2 + hop * np.arange(values.shape[-2])) / segments["sample_rate"]
    # Frequency takes the place of the signal's axis, and time comes last.
    return _frequencies(segments), times, np.moveaxis(values, -1, axis % x.ndim)


def _signal(source: ArrayLike) -> Array:
    x = np.asarray(source)
    is_uint64 = x.dtype.kind == "u" and x.itemsize == 8
    return _arrays.for_steps(_kept.converted(x, np.float64) if is_uint64 else x)


def _cut(x: Array, length: int, overlap: int) -> Array:
    """[..., samples] to [..., segments, length], for gaps and functions, which the server lacks."""
    _options.check_overlap(overlap, length)
    return sliding_window_view(x, length, -1)[..., :: length - overlap, :]


def _joined(segments: Array, x: Array) -> Array:
    """The segments of `x` end to end, in a type that keeps its precision."""
    if segments.dtype != x.dtype:
        segments = segments.astype(
            np.result_type(_arrays.without_iq(x), np.float32), casting="same_kind"
        )
    return segments.reshape(*x.shape[:-1], -1)


def _fitting_length(window: Window, nperseg: Number | None, samples: int) -> int:
    length = _options.segment_length(window, nperseg)
    if length <= samples:
        return length
    if not _windows.is_named(window):
        raise ValueError(f"the window has {length} samples, but the signal only {samples}")
    _warn(f"nperseg is {length}, but the signal has only {samples} samples, so that is used")
    return samples


def _frequencies(segments: Message) -> Array:
    bins = np.fft.fftfreq if segments["two_sided"] else np.fft.rfftfreq
    return bins(segments["fft_length"], 1 / segments["sample_rate"])


def _warn(text: str) -> None:
    """Warns in the name of the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("spectrad._"):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, stacklevel=level)
