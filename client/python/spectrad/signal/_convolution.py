"""fftconvolve over any axes, and the steps for convolution that the filters use too."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spectrad import _arrays, _help, _options
from spectrad._lazy import dtypes, layout, timeline
from spectrad._lazy.array import LazyArray, resized, step, tensor
from spectrad._lazy.fourier import transformed
from spectrad._lazy.pointwise import broadcast_shapes, cast, computed_in
from spectrad._options import Integers, Mode
from spectrad.signal import _edges
from spectrad.signal._calls import public


def polyphase_length(taps: int, inputs: int, up: int, down: int) -> int:
    return max(((inputs - 1) * up + taps - 1) // down + 1, 0)


def polyphase(taps: LazyArray, x: LazyArray, up: int, down: int) -> LazyArray:
    """The step `upfirdn` along the last axis of floats, in their precision."""
    dtype = dtypes.floating(x.dtype, "c" in (x.dtype.kind, taps.dtype.kind))
    shape = resized(x.shape, -1, polyphase_length(taps.size, x.shape[-1], up, down))
    source, operand = computed_in(x, dtype), computed_in(taps, dtype)
    return step(
        "upfirdn", {"up": up, "down": down}, source, shape, dtype, x.time, {"taps": operand}
    )


def _kept_length(mode: Mode, n: int, m: int) -> int:
    return {"full": n + m - 1, "same": n, "valid": abs(n - m) + 1}[mode]


def convolved(a: LazyArray, b: LazyArray, axis: int, mode: Mode, dtype: dtypes.DType) -> LazyArray:
    """The step `convolve`, of arrays with as many axes."""
    outer = broadcast_shapes(resized(a.shape, axis, 1), resized(b.shape, axis, 1))
    shape = resized(outer, axis, _kept_length(mode, a.shape[axis], b.shape[axis]))
    options = {"mode": _options.MODES[mode], "axis": axis}
    source, operand, time = computed_in(a, dtype), computed_in(b, dtype), timeline.shared(a, b)
    return step("convolve", options, source, shape, dtype, time, {"kernel": operand})


@public(_help.CONVOLUTION)
def fftconvolve(
    in1: ArrayLike, in2: ArrayLike, mode: Mode = "full", axes: Integers | None = None
) -> Any:
    """The convolution of two arrays, as scipy.signal.fftconvolve."""
    a: Any = in1 if isinstance(in1, LazyArray) else np.asarray(in1)
    b: Any = in2 if isinstance(in2, LazyArray) else np.asarray(in2)
    is_lazy = isinstance(a, LazyArray)
    _options.choose("mode", mode := _options.unwrapped(mode), _options.MODES)
    if a.ndim != b.ndim:
        raise ValueError(f"in1 has {a.ndim} axes and in2 has {b.ndim}, but they must have as many")
    if 0 in (a.size, b.size) and not (is_lazy and timeline.shared(a, b)):
        return np.empty(0)
    listed = _options.distinct_axes(range(a.ndim) if axes is None else axes, a.ndim)
    if a.ndim and not listed:
        raise ValueError("axes must name at least one axis")
    for axis in listed if is_lazy else ():
        for x in a, b:
            _edges.check_is_whole(x, axis, "fftconvolve", ": use lfilter or upfirdn")
    # Convolving with one sample is multiplying by it.
    long = [axis for axis in listed if a.shape[axis] > 1 and b.shape[axis] > 1]
    for axis, (n, m) in enumerate(zip(a.shape, b.shape, strict=True)):
        if axis not in long and n != m and min(n, m) > 1:
            raise ValueError(f"shapes {a.shape} and {b.shape} do not broadcast along axis {axis}")
        if mode == "same" and n == 1 and m > 1:
            b = b.take([(m - 1) // 2], axis)
    if not long:
        return _arrays.without_iq(a) * _arrays.without_iq(b)

    a, b = (x if is_lazy else tensor(_arrays.for_transforms(x)) for x in (a, b))
    dtype = dtypes.promoted(dtypes.inexact(a.dtype), dtypes.inexact(b.dtype), dtypes.FLOAT32)
    if len(long) == 1:
        return convolved(a, b, long[0], mode, dtype)
    return _by_transforms(a, b, tuple(long), mode, dtype)


def _by_transforms(
    a: LazyArray, b: LazyArray, axes: tuple[int, ...], mode: Mode, dtype: dtypes.DType
) -> Any:
    """Convolves over several axes, which the server's own step does not."""
    sizes = [(a.shape[axis], b.shape[axis]) for axis in axes]
    if mode == "valid" and any(n < m for n, m in sizes) and any(n > m for n, m in sizes):
        raise ValueError(
            f"in mode 'valid', one of the shapes {a.shape} and {b.shape} must cover the other"
        )
    lengths = [_smooth_length(n + m - 1) for n, m in sizes]
    forward, inverse = ("fft", "ifft") if dtype.kind == "c" else ("rfft", "irfft")

    def spectrum_and_scale(x: LazyArray) -> tuple[Any, Any]:
        """A product of unscaled spectra is far larger than the result, and would overflow first."""
        floats: Any = cast(x, dtypes.floating(dtype, x.dtype.kind == "c"))
        scale = np.maximum(abs(floats).max(axes, keepdims=True), np.finfo(dtype).tiny)
        return transformed(forward, floats / scale, lengths, axes), scale

    (first, first_scale), (second, second_scale) = map(spectrum_and_scale, (a, b))
    y = transformed(inverse, first * second, lengths, axes)
    for axis, (n, m) in zip(axes, sizes, strict=True):
        start = (n + m - 1 - (kept := _kept_length(mode, n, m))) // 2
        y = layout.sliced(y, axis, start, start + kept)
    return y * (first_scale * second_scale)


@functools.lru_cache(256)
def _smooth_length(least: int) -> int:
    """The first number from `least` up whose prime factors are 2, 3 and 5."""
    powers = range(least.bit_length())
    odd_parts = (3**i * 5**j for i in powers for j in powers)
    return int(min(odd << ((least - 1) // odd).bit_length() for odd in odd_parts))
