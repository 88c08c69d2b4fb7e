"""Turns arguments with SciPy's names into the proto's options."""

import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any, SupportsIndex, TypeAlias, TypeVar

import numpy as np

from spectrad import _windows
from spectrad._wire import Message

T = TypeVar("T")
Integers: TypeAlias = SupportsIndex | Iterable[SupportsIndex]

NORMS = {
    None: "NORM_BACKWARD",
    "backward": "NORM_BACKWARD",
    "ortho": "NORM_ORTHO",
    "forward": "NORM_FORWARD",
}
MODES = {name: f"MODE_{name.upper()}" for name in ["full", "same", "valid"]}
REDUCTIONS = {name: f"REDUCTION_{name.upper()}" for name in ["mean", "median", "max", "min", "sum"]}
SCALINGS = {"density": "SCALING_DENSITY", "spectrum": "SCALING_SPECTRUM"}
_DETRENDS = {"constant": "DETREND_CONSTANT", "linear": "DETREND_LINEAR", False: "DETREND_NONE"}


def choose(name: str, value: Any, choices: Mapping[Any, T]) -> T:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}, but must be one of {', '.join(map(repr, choices))}")
    return choices[value]


def integers(name: str, values: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, values if np.iterable(values) else [values]))
    except TypeError:
        raise ValueError(f"{name} is {values!r}, but must be one or more integers") from None


def distinct_axes(axes: Integers, ndim: int) -> tuple[int, ...]:
    """The axes, counted from the start."""
    listed = integers("axes", axes)
    if not all(-ndim <= axis < ndim for axis in listed):
        raise ValueError(f"axes is {listed}, but the array has {ndim} axes")
    positive = tuple(axis % ndim for axis in listed)
    if len(set(positive)) < len(positive):
        raise ValueError(f"axes is {listed}, but each axis may come only once")
    return positive


def segment_length(window: _windows.Window, nperseg: int | None) -> int:
    if _windows.is_named(window):
        length = 256 if nperseg is None else int(nperseg)
    else:
        shape = np.shape(window)
        if len(shape) != 1:
            raise ValueError(f"the window has shape {shape}, but must have one axis")
        length = shape[0]
        if nperseg is not None and nperseg != length:
            raise ValueError(f"nperseg is {nperseg}, but the window has {length} samples")
    if length < 1:
        raise ValueError(f"a segment would have {length} samples, but needs at least 1")
    return length


def segments(
    fs: float,
    window: _windows.Window,
    length: int,
    noverlap: int | None,
    nfft: int | None,
    detrend: Any,
    return_onesided: bool,
    scaling: str,
) -> Message:
    """A Segments message. `scaling` is the proto's name."""
    overlap = length // 2 if noverlap is None else int(noverlap)
    fft_length = length if nfft is None else int(nfft)
    if not 0 < fs < math.inf:
        raise ValueError(f"fs is {fs}, but must be positive and finite")
    if overlap >= length:
        raise ValueError(f"noverlap is {overlap}, but must be less than nperseg, {length}")
    if fft_length < length:
        raise ValueError(f"nfft is {fft_length}, but must be at least nperseg, {length}")
    if overlap < 0:
        raise NotImplementedError("the server leaves no gaps: noverlap must not be negative")
    if callable(detrend):
        raise NotImplementedError("the server cannot call a function to detrend")
    detrend = {"c": "constant", "l": "linear", None: False}.get(detrend, detrend)
    return {
        "length": length,
        "overlap": overlap,
        "fft_length": fft_length,
        "detrend": choose("detrend", detrend, _DETRENDS),
        "scaling": scaling,
        "sample_rate": float(fs),
        "two_sided": not return_onesided,
        **_windows.fields_for(window, length),
    }
