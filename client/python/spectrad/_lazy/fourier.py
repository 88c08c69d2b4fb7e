"""numpy.fft, and scipy.fft's Fourier and cosine transforms."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from spectrad import _fft_arguments, _options
from spectrad._lazy import dtypes, layout, timeline
from spectrad._lazy.array import (
    OPERATIONS,
    LazyArray,
    UnsupportedError,
    axes_of,
    constant,
    empty,
    step,
)
from spectrad._lazy.graph import Node, Operands, note_caller
from spectrad._lazy.pointwise import (
    broadcast_shapes,
    cast,
    computed_in,
    imag,
    make_complex,
    multiply,
    real,
)

_KINDS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]


def transformed(
    kind: str, x: LazyArray, lengths: Sequence[int], axes: tuple[int, ...], norm: Any = None
) -> LazyArray:
    options = _options.fft(kind, lengths, axes, norm)
    if not axes:
        return x
    if kind in _fft_arguments.FROM_REAL and x.dtype.kind == "c":
        raise TypeError(f"{kind} takes real input, not {x.dtype}")
    shape = list(x.shape)
    for axis, length in zip(axes, lengths, strict=True):
        shape[axis] = length
    if kind in _fft_arguments.FROM_REAL:
        shape[axes[-1]] = lengths[-1] // 2 + 1
    dtype = dtypes.floating(dtypes.inexact(x.dtype), kind not in _fft_arguments.TO_REAL)
    time = timeline.folded_along(x, axes)
    return step("fft", options, computed_in(x, dtype), tuple(shape), dtype, time)


def _is_empty_block(x: LazyArray, axes: Any) -> bool:
    return bool(x.time and x.time.axis and not x.shape[x.time.axis]) and any(
        timeline.runs_along(x, axis) for axis in axes_of(axes, x.ndim)
    )


def _one_axis(kind: str, a: LazyArray, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    if n is None and _is_empty_block(a, axis):
        return _no_spectrum(kind, a)
    return transformed(kind, a, *_fft_arguments.one_axis(kind, a.shape, n, axis), norm)


def _any_axes(kind: str, a: LazyArray, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    if s is None and _is_empty_block(a, axes):
        return _no_spectrum(kind, a)
    return transformed(kind, a, *_fft_arguments.several_axes(kind, a.shape, s, axes), norm)


def _two_axes(kind: str, a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _any_axes(kind, a, s, axes, norm)


def _no_spectrum(kind: str, x: LazyArray) -> LazyArray:
    assert x.time
    dtype = dtypes.floating(dtypes.inexact(x.dtype), kind not in _fft_arguments.TO_REAL)
    return empty(x.shape, dtype, x.time.folded())


_FOURIER: dict[str, Callable[..., LazyArray]] = {
    kind + suffix: functools.partial(general, kind)
    for kind in _KINDS
    for suffix, general in {"": _one_axis, "2": _two_axes, "n": _any_axes}.items()
}
OPERATIONS.update(
    {getattr(np.fft, name): it for name, it in _FOURIER.items() if name in dir(np.fft)}
)


def _keeping_half(transform: Callable[..., LazyArray]) -> Callable[..., LazyArray]:
    """Along one axis, NumPy's transforms to real numbers keep float16. SciPy's do not."""

    @functools.wraps(transform)
    def numpys(a: LazyArray, *args: Any, **kwargs: Any) -> LazyArray:
        y = transform(a, *args, **kwargs)
        has_several_axes = y.node.kind == "fft" and len(y.node.options["axes"]) > 1
        return cast(y, a.dtype) if a.dtype is dtypes.FLOAT16 and not has_several_axes else y

    return numpys


for _each in np.fft.irfft, np.fft.irfft2, np.fft.irfftn, np.fft.hfft:
    OPERATIONS[_each] = _keeping_half(OPERATIONS[_each])


def _shifted(inverse: bool, x: LazyArray, axes: Any = None) -> LazyArray:
    if not (listed := axes_of(axes, x.ndim)):
        return x
    for axis in listed:
        timeline.check_off_time(x, axis, "fftshift")
    return step("shift", {"axes": listed, "inverse": inverse}, x.node, x.shape, x.dtype, x.time)


OPERATIONS[np.fft.fftshift] = functools.partial(_shifted, False)
OPERATIONS[np.fft.ifftshift] = functools.partial(_shifted, True)


def oscillated(
    x: LazyArray, axis: int, frequency: float | LazyArray, rate: float, start: Node | None = None
) -> LazyArray:
    """Sample i along the axis, times exp(2 pi j frequency (start + i) / rate)."""
    dtype = dtypes.floating(x.dtype, True)
    options = {"axis": axis - x.ndim, "sample_rate": float(rate)}
    # As a scalar, the frequency would be rounded to the signal's precision.
    hertz = frequency if isinstance(frequency, LazyArray) else constant([float(frequency)])
    shape, time = broadcast_shapes(x.shape, hertz.shape), timeline.shared(x, hertz)
    operands: Operands = {"frequency": hertz.node}
    if start:
        operands["start"] = start
    return step("oscillator", options, computed_in(x, dtype), shape, dtype, time, operands)


def _cosine(x: LazyArray, type: int, n: int, axis: int, scale: float, first: float) -> LazyArray:
    """A DCT, as a Fourier transform of twice the length that is shifted by half a sample.

    It multiplies all by `scale`, and the coefficient of frequency 0 by `first` too.
    """
    if x.dtype.kind == "c":
        parts = [_cosine(part, type, n, axis, scale, first) for part in (real(x), imag(x))]
        return make_complex(*parts)

    def weighted(y: LazyArray) -> LazyArray:
        if first == 1:
            return y
        head, rest = layout.sliced(y, axis, 0, 1), layout.sliced(y, axis, 1)
        return layout.concatenate([multiply(head, first), rest], axis)

    x = layout.sliced(x, axis, 0, n)
    if type == 2:
        spectrum = layout.sliced(transformed("rfft", x, [2 * n], (axis,)), axis, 0, n)
        return weighted(multiply(real(oscillated(spectrum, axis, -1, 4 * n)), 2 * scale))
    spectrum = oscillated(weighted(x), axis, 1, 4 * n)
    signal = transformed("irfft", spectrum, [2 * n], (axis,), "forward")
    return multiply(layout.sliced(signal, axis, 0, n), scale)


def _dctn(
    inverse: bool,
    x: LazyArray,
    type: int = 2,
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
    overwrite_x: bool = False,
    workers: Any = None,
    orthogonalize: bool | None = None,
) -> LazyArray:
    if type not in (2, 3):
        raise UnsupportedError(f"a DCT of type {type}", "it has types 2 and 3")
    _options.choose("norm", norm, _options.NORMS)
    if s is None and _is_empty_block(x, axes):
        return _no_spectrum("fft" if x.dtype.kind == "c" else "irfft", x)
    lengths, listed = _fft_arguments.several_axes("fft", x.shape, s, axes)
    if not listed:
        return x
    x = cast(x, dtypes.floating(dtypes.inexact(x.dtype), x.dtype.kind == "c"))
    x = x.at(timeline.folded_along(x, listed))
    # Types 2 and 3 undo each other.
    type = 5 - type if inverse else type
    power = 0.5 if norm == "ortho" else int((norm == "forward") != inverse)
    is_orthogonal = norm == "ortho" if orthogonalize is None else orthogonalize
    first = 1 if not is_orthogonal else math.sqrt(0.5 if type == 2 else 2)
    for axis, n in zip(listed, lengths, strict=True):
        x = _cosine(x, type, n, axis, (2 * n) ** -power, first)
    return x


def _dct(
    inverse: bool,
    x: LazyArray,
    type: int = 2,
    n: Any = None,
    axis: Any = -1,
    *more: Any,
    **rest: Any,
) -> LazyArray:
    if n is not None and n < 1:
        raise ValueError(f"n is {n}, but must be at least 1")
    return _dctn(inverse, x, type, None if n is None else [n], [axis], *more, **rest)


_COSINE = {
    "dct": functools.partial(_dct, False),
    "idct": functools.partial(_dct, True),
    "dctn": functools.partial(_dctn, False),
    "idctn": functools.partial(_dctn, True),
}


class ScipyBackend:
    """Takes scipy.fft's calls on lazy arrays, which it would not hand over as NumPy does."""

    __ua_domain__ = "numpy.scipy.fft"

    @staticmethod
    def __ua_function__(method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        options = dict(kwargs)
        x, *rest = args or [options.pop("x", None)]
        if not isinstance(x, LazyArray):
            return NotImplemented
        note_caller()
        if method.__name__ in _COSINE:
            return _COSINE[method.__name__](x, *rest, **options).copy()
        if method.__name__ not in _FOURIER or options.pop("plan", None) is not None:
            raise UnsupportedError(f"this call of scipy.fft.{method.__name__}")
        for unused in "overwrite_x", "workers":
            options.pop(unused, None)
        return _FOURIER[method.__name__](x, *rest[:3], **options).copy()
