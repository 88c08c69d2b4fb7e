"""Changes of the sample rate by a filter: upfirdn, resample_poly and decimate."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spectrad import _options
from spectrad._arrays import Array
from spectrad._lazy import dtypes, layout
from spectrad._lazy.array import LazyArray, UnsupportedError, constant, known
from spectrad._lazy.pointwise import cast
from spectrad._lazy.timeline import Time
from spectrad._windows import Window
from spectrad.signal import _edges
from spectrad.signal._calls import along_last, public, scipy_signal
from spectrad.signal._convolution import polyphase, polyphase_length
from spectrad.signal._filters import sosfilt, sosfiltfilt

_MEANINGS = {
    "x": "The signal, real or complex.",
    "axis": "The axis of time.",
    "h": "The filter's taps, at the raised rate.",
    "up": "The factor that raises the rate.",
    "down": "The factor that lowers it.",
    "mode": f"How the signal goes on beyond its ends: {', '.join(_edges.MODES)}.",
    "cval": 'The value beyond the ends, for "constant".',
    "window": "The filter's taps, or a window from which SciPy designs them.",
    "padtype": 'As `mode` of upfirdn, or "mean", "median", "minimum" or "maximum" of the signal.',
    "q": "The factor that lowers the rate.",
    "n": "The filter's order. None: 8 for IIR, and 20 q for FIR.",
    "ftype": '"iir", "fir" or a scipy.signal.dlti. SciPy designs the first two.',
    "zero_phase": "Whether to take the filter's delay out.",
}
_LEVELS: dict[str, Any] = {
    "mean": np.mean,
    "median": np.median,
    "minimum": np.min,
    "maximum": np.max,
}


@public(_MEANINGS)
def upfirdn(
    h: ArrayLike,
    x: ArrayLike,
    up: int = 1,
    down: int = 1,
    axis: int = -1,
    mode: str = "constant",
    cval: float = 0,
) -> Any:
    """Raises the rate, filters, and lowers the rate, as scipy.signal.upfirdn."""
    signal, axis = along_last(x, axis)
    taps, (up, down) = constant(h), _factors(int(up), int(down))
    if taps.ndim != 1 or not taps.size or taps.time:
        raise ValueError(f"h has shape {taps.shape}, but must be fixed taps along one axis")
    _options.choose("mode", mode := mode.lower(), dict.fromkeys(_edges.MODES))
    dtype = dtypes.promoted(taps.dtype, signal.dtype, dtypes.FLOAT32)
    signal = cast(signal, dtypes.floating(dtype, signal.dtype.kind == "c"))
    if mode != "constant" or cval:
        _edges.check_is_whole(signal, -1, "upfirdn with an extension", ": leave out mode and cval")
        # So many samples in give a whole number of samples out.
        margin = down * math.ceil((taps.size / up + 1) / down)
        y = polyphase(
            taps, _edges.extended(signal, margin, mode, cval * (mode == "constant")), up, down
        )
        first = margin * up // down
        y = y[..., first : first + polyphase_length(taps.size, signal.shape[-1], up, down)]
    elif time := _edges.time_along(signal):
        y = _next_outputs(taps, signal, up, down, time)
    else:
        y = polyphase(taps, signal, up, down)
    return layout.moveaxis(y, -1, axis)


def _factors(up: int, down: int) -> tuple[int, int]:
    for name, factor in ("up", up), ("down", down):
        if isinstance(factor, str) or not (1 <= factor < math.inf and factor == int(factor)):
            raise ValueError(f"{name} is {factor!r}, but must be a whole number of at least 1")
    return int(up), int(down)


def _next_outputs(taps: LazyArray, x: LazyArray, up: int, down: int, time: Time) -> LazyArray:
    """The outputs that this block completes."""

    def complete(inputs: int, is_end: bool = False) -> int:
        total = inputs and polyphase_length(taps.size, inputs, up, down)
        return total if is_end else min(-(-inputs * up // down), total)

    def first_input(output: int) -> int:
        """The last that is early enough for this output, and lies exactly on an output."""
        period = down // math.gcd(up, down)
        return (output * down - taps.size + 1) // up // period * period

    end, done = time.start + x.shape[-1], complete(time.start)
    begin = first_input(done)
    joined = _edges.with_past(x, (taps.size, up, down), begin, first_input(complete(end)))
    first = begin * up // down
    start, stop = done - first, complete(end, time.carry.is_end) - first
    time.carry.note_outputs(stop - start)
    outputs = layout.sliced(polyphase(taps, joined, up, down), -1, start, stop)
    return outputs.at(time._replace(start=done))


@functools.lru_cache(32)
def _low_pass(length: int, cutoff: float, window: Any) -> Array:
    taps: Array = scipy_signal().firwin(length, cutoff, window=window)
    return taps


@public(_MEANINGS)
def resample_poly(
    x: ArrayLike,
    up: int,
    down: int,
    axis: int = 0,
    window: Window = ("kaiser", 5.0),
    padtype: str = "constant",
    cval: float | None = None,
) -> Any:
    """Changes the rate by up / down without a delay, as scipy.signal.resample_poly."""
    signal: Any
    signal, axis = along_last(x, axis)
    _edges.check_is_whole(signal, -1, "resample_poly", ": use upfirdn")
    up, down = _factors(up, down)
    up, down = up // math.gcd(up, down), down // math.gcd(up, down)
    _options.choose("padtype", padtype, dict.fromkeys([*_edges.MODES, *_LEVELS]))
    if cval is not None and padtype != "constant":
        raise ValueError(f"cval goes only with padtype 'constant', not {padtype!r}")
    if up == down:
        return layout.moveaxis(signal, -1, axis)

    if isinstance(window, (str, tuple, float, int)):
        # An array among its parameters could not be a key of the cache.
        name = tuple(map(_options.unwrapped, window)) if isinstance(window, tuple) else window
        is_key = not isinstance(name, tuple) or all(np.isscalar(each) for each in name)
        design = _low_pass if is_key else _low_pass.__wrapped__
        taps = design(20 * max(up, down) + 1, 1 / max(up, down), name)
        if signal.dtype.kind in "fc":
            taps = taps.astype(dtypes.real_part(signal.dtype))
    elif (taps := known(window, "window")).ndim != 1:
        raise ValueError(f"window has shape {taps.shape}, but must have one axis")

    # Zeros before the taps put their middle on an output, and zeros after them give enough outputs.
    n, middle = signal.shape[-1], (len(taps) - 1) // 2
    before = -middle % down
    first, count = (before + middle) // down, -(-n * up // down)
    after = max((first + count - 1) * down - (n - 1) * up + 1 - before - len(taps), 0)
    taps = np.concatenate([np.zeros(before, taps.dtype), taps * up, np.zeros(after, taps.dtype)])
    if padtype in _LEVELS:
        signal = cast(signal, dtypes.promoted(signal.dtype, taps.dtype, dtypes.FLOAT32))
        level = _LEVELS[padtype](signal, -1, keepdims=True)
        y = upfirdn(taps, signal - level, up, down)[..., first : first + count] + level
    else:
        y = upfirdn(taps, signal, up, down, -1, padtype, cval or 0)[..., first : first + count]
    return layout.moveaxis(y, -1, axis)


@functools.lru_cache(32)
def _chebyshev(order: int, q: int) -> Array:
    sections: Array = scipy_signal().cheby1(order, 0.05, 0.8 / q, output="sos")
    return sections


@public(_MEANINGS)
def decimate(
    x: ArrayLike,
    q: int,
    n: int | None = None,
    ftype: Any = "iir",
    axis: int = -1,
    zero_phase: bool = True,
) -> Any:
    """Filters, and keeps every q-th sample, as scipy.signal.decimate."""
    signal: Any
    signal, axis = along_last(x, axis)
    _edges.check_is_whole(signal, -1, "decimate", ": use upfirdn")
    q, n = operator.index(q), None if n is None else operator.index(n)
    is_plain = signal.dtype.kind in "fc" and signal.dtype != dtypes.FLOAT16
    real = dtypes.real_part(signal.dtype) if is_plain else dtypes.FLOAT64
    taps: Any = None
    sections = None
    if ftype == "fir":
        taps = _low_pass((20 * q if n is None else n) + 1, 1 / q, "hamming").astype(real)
    elif ftype == "iir":
        sections = _chebyshev(8 if n is None else n, q)
    elif not isinstance(ftype, scipy_signal().dlti):
        raise ValueError(f"ftype is {ftype!r}, but must be 'iir', 'fir' or a dlti")
    elif len((system := ftype.to_zpk()).poles):
        if np.iscomplexobj(np.poly(system.poles) * np.poly(system.zeros).sum() * system.gain):
            raise UnsupportedError("an IIR filter with complex coefficients")
        # With complex poles, SciPy leaves the filter in double precision, and so the result.
        real = dtypes.FLOAT64 if np.iscomplex(system.poles).any() else real
        sections = scipy_signal().zpk2sos(system.zeros, system.poles, system.gain)
    else:
        taps = ftype.to_tf().num / ftype.to_tf().den

    if sections is not None:
        # The sections keep their precision, which SciPy would cut to that of the signal.
        y = (sosfiltfilt if zero_phase else sosfilt)(sections, signal)[..., ::q]
        y = cast(y, dtypes.floating(real, signal.dtype.kind == "c"))
    elif zero_phase:
        y = resample_poly(signal, 1, q, -1, taps)
    else:
        y = upfirdn(taps, signal, 1, q)[..., : -(-signal.shape[-1] // q)]
    return layout.moveaxis(y, -1, axis)
