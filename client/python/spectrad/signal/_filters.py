"""Filters that keep the sample rate, and `mix` and `delay`."""

from __future__ import annotations

import math
import operator
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from spectrad import _kept, _options
from spectrad._arrays import Array
from spectrad._lazy import dtypes, layout, timeline
from spectrad._lazy.array import (
    LazyArray,
    UnsupportedError,
    axis_of,
    constant,
    full,
    known,
    resized,
    step,
    tensor,
)
from spectrad._lazy.fourier import oscillated
from spectrad._lazy.graph import Operands
from spectrad._lazy.pointwise import add, cast, computed_in, multiply
from spectrad._lazy.selection import part_of
from spectrad._lazy.timeline import SeamError
from spectrad._options import Number
from spectrad.signal import _edges
from spectrad.signal._calls import along_last, public, samples
from spectrad.signal._convolution import convolved, polyphase

_MEANINGS = {
    "x": "The signal, real or complex.",
    "axis": "The axis of time.",
    "sos": "Real second-order sections, of shape [sections, 6].",
    "b": "The numerator's coefficients.",
    "a": "The denominator's: one, or else up to three, with as few in `b` and all real.",
    "zi": "The filter's state at the start. With it, the result is the signal and the final state.",
    "padtype": 'How to extend the ends: "odd", "even", "constant" or None.',
    "padlen": "By how many samples. None: three times the filter's length.",
    "frequency": "The shift, in hertz. An array broadcasts, and has length 1 along `axis`.",
    "fs": "The sample rate, in hertz.",
    "samples": "The delay, in whole samples.",
}
# A longer FIR filter multiplies spectra.
_MOST_DIRECT_TAPS = 1024


def by_sections(sos: Any, x: LazyArray, state: LazyArray | None) -> tuple[Any, LazyArray]:
    """Filters the last axis of floats. A state has their other axes, and then [sections, 2]."""
    sections, wide = constant(sos), dtypes.floating(dtypes.FLOAT64, x.dtype.kind == "c")
    shape = (*x.shape[:-1], sections.shape[0], 2)
    if time := _edges.time_along(x):
        if state is not None:
            raise SeamError("follow carries the filter's state by itself: leave out zi")
        past = time.carry.recall(key := ("sections", shape, x.dtype))
        y, state = by_sections(sections, x.at(None), None if past is None else tensor(past))
        time.carry.leave(key, state)
        return y.at(time), state
    state_time = timeline.moved(x, [*range(x.ndim - 1), None, None])
    if not x.size:
        last = full(shape, 0, wide) if state is None else layout.broadcast_to(state, shape)
        return x, last.at(state_time or last.time)
    operands: Operands = {"sections": cast(sections, dtypes.FLOAT64).node}
    if state is not None:
        if x.time or state.time:
            timeline.shared(x, state[..., 0])
        operands["state"] = cast(state, wide).node
    y = step("sosfilt", {}, computed_in(x, x.dtype), x.shape, x.dtype, x.time, operands)
    return y, part_of(y, ".state", shape, wide).at(state_time)


def _sections(sos: Any) -> Array:
    sections = np.atleast_2d(known(sos, "sos"))
    if sections.ndim != 2 or sections.shape[1] != 6:
        raise ValueError(f"sos has shape {sections.shape}, but must have shape [sections, 6]")
    if set(sections[:, 3].tolist()) - {1}:
        raise ValueError("sos[:, 3] must be all ones")
    return sections


def _real(coefficients: Array) -> Array:
    if coefficients.dtype.kind == "c":
        if coefficients.imag.any():
            raise UnsupportedError("an IIR filter with complex coefficients")
        return coefficients.real
    return coefficients


def _result_type(*arrays: Any) -> dtypes.DType:
    dtype = dtypes.promoted(*[dtypes.checked(x.dtype) for x in arrays if x is not None])
    return dtypes.floating(dtypes.inexact(dtype), dtype.kind == "c")


@public(_MEANINGS)
def sosfilt(sos: ArrayLike, x: ArrayLike, axis: int = -1, zi: ArrayLike | None = None) -> Any:
    """Filters by second-order sections, as scipy.signal.sosfilt, in double precision."""
    signal, axis = along_last(x, axis)
    sections, state = _sections(sos), None if zi is None else constant(zi)
    dtype = _result_type(sections, signal, state)
    if state is not None:
        if state.shape != (shape := (len(sections), *resized(np.shape(x), axis, 2))):
            raise ValueError(f"zi has shape {state.shape}, but must have shape {shape}")
        state = layout.moveaxis(state, (0, axis), (-2, -1))
    if (sections := _real(sections)).dtype != dtypes.FLOAT64:
        sections = _kept.converted(sections, dtypes.FLOAT64)
    y, last = by_sections(sections, cast(signal, dtype), state)
    y = layout.moveaxis(y, -1, axis)
    return y if zi is None else (y, layout.moveaxis(cast(last, dtype), (-2, -1), (0, axis)))


@public(_MEANINGS)
def sosfiltfilt(
    sos: ArrayLike,
    x: ArrayLike,
    axis: int = -1,
    padtype: Literal["odd", "even", "constant"] | None = "odd",
    padlen: int | None = None,
) -> Any:
    """Filters forwards and then backwards, as scipy.signal.sosfiltfilt."""
    signal, axis = along_last(x, axis)
    _edges.check_is_whole(signal, -1, "sosfiltfilt", ": use sosfilt")
    dtype = _result_type(sections := _sections(sos), signal)
    sections = _real(sections).astype(np.float64)
    mode = _options.choose("padtype", padtype, _edges.BOUNDARIES | {None: None})
    order = 2 * len(sections) - min((sections[:, [2, 5]] == 0).sum(0).tolist())
    margin = 0 if mode is None else 3 * (order + 1) if padlen is None else operator.index(padlen)
    if signal.shape[-1] <= margin:
        raise ValueError(f"x has {signal.shape[-1]} samples, but needs more than padlen, {margin}")
    y, steady = cast(signal, dtype), _steady_state(sections)
    if mode and margin > 0:
        y = _edges.extended(y, margin, mode)
    for _ in range(2):
        y = by_sections(sections, y, multiply(y[..., :1, None], steady))[0][..., ::-1]
    return layout.moveaxis(y[..., margin:-margin] if margin > 0 else y, -1, axis)


def _steady_state(sections: Array) -> Array:
    """The state that an endless input of ones leaves."""
    if not (denominators := sections[:, 3:].sum(1)).all():
        raise ValueError("a section has a pole at 1, so the filter has no steady state")
    outputs = np.cumprod(sections[:, :3].sum(1) / denominators)
    inputs = np.append(1, outputs[:-1])
    b0, _, b2, _, _, a2 = sections.T
    return np.stack([outputs - b0 * inputs, b2 * inputs - a2 * outputs], -1)


@public(_MEANINGS)
def lfilter(
    b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int = -1, zi: ArrayLike | None = None
) -> Any:
    """Any FIR filter, or an IIR filter of up to order 2, as scipy.signal.lfilter."""
    signal, axis = along_last(x, axis)
    top, bottom = np.atleast_1d(known(b, "b")), np.atleast_1d(known(a, "a"))
    for name, each in ("b", top), ("a", bottom):
        if each.ndim != 1 or not each.size:
            raise ValueError(f"{name} has shape {each.shape}, but needs one axis, with an element")
    if bottom[0] == 0:
        raise ValueError("a[0] must not be 0")
    state, order = None if zi is None else constant(zi), max(len(top), len(bottom)) - 1
    dtype = _result_type(top, bottom, signal, state)
    if state is not None:
        shape = resized(np.shape(x), axis, order)
        fits = state.ndim == len(shape) and state.shape[axis] == order
        if not fits or np.broadcast_shapes(state.shape, shape) != shape:
            raise ValueError(f"zi has shape {state.shape}, but must broadcast to shape {shape}")
        state = layout.moveaxis(state, axis, -1)
    if bottom[0] != 1:
        # Coefficients in single precision must not round the quotients for a signal in double.
        top, bottom = (
            each.astype(dtypes.floating(dtype, each.dtype.kind == "c")) for each in (top, bottom)
        )
        top, bottom = top / bottom[0], bottom / bottom[0]
    if bottom[1:].any():
        y, last = _iir(top, bottom, cast(signal, dtype), state)
    else:
        taps = top if len(top) > order else np.pad(top, (0, order + 1 - len(top)))
        y, last = _fir(constant(taps), cast(signal, dtype), state)
    y = layout.moveaxis(y, -1, axis)
    return y if zi is None else (y, layout.moveaxis(cast(last, dtype), -1, axis))


def _iir(b: Array, a: Array, x: LazyArray, state: LazyArray | None) -> tuple[LazyArray, LazyArray]:
    if (order := max(len(b), len(a)) - 1) > 2:
        raise UnsupportedError(f"lfilter with an IIR filter of order {order}", "use sosfilt")
    section = np.zeros((1, 6))
    section[0, : len(b)], section[0, 3 : 3 + len(a)] = _real(b), _real(a)
    if state is not None:
        state = layout.padded(state, -1, 0, 2 - order)[..., None, :]
    y, last = by_sections(section, x, state)
    return y, last[..., 0, :order]


def _fir(taps: LazyArray, x: LazyArray, state: LazyArray | None) -> tuple[LazyArray, LazyArray]:
    n, order, skipped = x.shape[-1], taps.shape[0] - 1, 0
    if time := _edges.time_along(x):
        if state is not None:
            raise SeamError("follow carries the filter's state by itself: leave out zi")
        x, skipped = _with_last(x, order), order
    if taps.size <= _MOST_DIRECT_TAPS or not x.size:
        whole = polyphase(taps, x, 1, 1)
    else:
        whole = convolved(x, layout.with_ndim(taps, x.ndim), x.ndim - 1, "full", x.dtype)
    if state is not None:
        whole = add(whole, layout.padded(state, -1, 0, n))
    y = layout.sliced(whole, -1, skipped, skipped + n)
    return y.at(time or y.time), layout.sliced(whole, -1, n)


def _with_last(x: LazyArray, count: int) -> LazyArray:
    assert x.time
    begin = x.time.start - count
    return _edges.with_past(x, ("last", count), begin, begin + x.shape[-1])


def _checked_delay(samples: int) -> int:
    if operator.index(samples) < 0:
        raise ValueError(f"samples is {samples}, but a delay must not be negative")
    return operator.index(samples)


def _local_delay(x: ArrayLike, samples: int = 1, axis: int = -1) -> Array:
    count, signal = _checked_delay(samples), np.moveaxis(np.asarray(x), axis, -1)
    delayed = np.zeros_like(signal)
    delayed[..., count:] = signal[..., : max(signal.shape[-1] - count, 0)]
    return np.moveaxis(delayed, -1, axis)


@public(_MEANINGS, _local_delay)
def delay(x: ArrayLike, samples: int = 1, axis: int = -1) -> Any:
    """The signal, some samples later, with zeros before it. Its shape and type stay the same."""
    signal, axis = along_last(x, axis)
    count, n = _checked_delay(samples), signal.shape[-1]
    if time := _edges.time_along(signal):
        delayed = layout.sliced(_with_last(signal, count), -1, 0, n).at(time)
    else:
        delayed = layout.padded(
            layout.sliced(signal, -1, 0, max(n - count, 0)), -1, min(count, n), 0
        )
    return layout.moveaxis(delayed, -1, axis)


def _checked_mix(x: Any, frequency: Any, fs: Number, axis: int) -> tuple[float, int]:
    """The sample rate, and the axis, counted from the end."""
    axis = axis_of(axis, x.ndim) - x.ndim
    if frequency.dtype.kind not in "iuf":
        raise TypeError(f"frequency must be real, not {frequency.dtype}")
    if frequency.ndim >= -axis and frequency.shape[axis] != 1:
        raise ValueError(
            f"frequency has shape {frequency.shape}, but needs length 1 on axis {axis}"
        )
    if not 0 < (rate := _options.number("fs", fs)) < math.inf:
        raise ValueError(f"fs is {rate}, but must be positive and finite")
    return rate, axis


def _local_mix(x: ArrayLike, frequency: ArrayLike, fs: Number = 1.0, axis: int = -1) -> Array:
    signal, hertz = np.asarray(x), np.asarray(frequency)
    rate, axis = _checked_mix(signal, hertz, fs, axis)
    hertz = np.moveaxis(hertz.reshape((1,) * (-axis - hertz.ndim) + hertz.shape), axis, -1)
    n, dtype = signal.shape[axis], dtypes.floating(signal.dtype, True)

    def tone(places: Array) -> Any:
        turns = hertz.astype(np.longdouble) * places % rate / rate
        return np.exp(2j * np.pi * turns.astype(float)).astype(dtype)

    # A coarse tone times a fine one needs few exponentials, so each can have an exact phase.
    width = math.isqrt(n) + 1
    grid = tone(np.arange(width) * width)[..., None] * tone(np.arange(width))[..., None, :]
    mixed: Array = signal * np.moveaxis(grid.reshape(*hertz.shape[:-1], -1)[..., :n], -1, axis)
    return mixed


@public(_MEANINGS, _local_mix)
def mix(x: ArrayLike, frequency: ArrayLike, fs: Number = 1.0, axis: int = -1) -> Any:
    """Shifts the spectrum up: sample i times exp(2 pi j frequency i / fs), with no drift."""
    signal = samples(x)
    hertz = constant(
        frequency if np.ndim(frequency) or type(frequency) is LazyArray else [frequency]
    )
    rate, axis = _checked_mix(signal, hertz, fs, axis)
    start = constant([time.start]).node if (time := _edges.time_along(signal, axis)) else None
    return oscillated(signal, signal.ndim + axis, cast(hertz, dtypes.FLOAT64), rate, start)
