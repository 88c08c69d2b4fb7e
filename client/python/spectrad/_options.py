"""Turns arguments with SciPy's names into the proto's options, for Steps and for lazy arrays."""

import contextlib
import math
import operator
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from spectrad import _windows
from spectrad._wire import Message

T = TypeVar("T")
Integers: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
# One real number: Python's, NumPy's, or an array of one element.
Number: TypeAlias = float | ArrayLike
Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
Mode: TypeAlias = Literal["full", "same", "valid"]
Detrend: TypeAlias = Literal["constant", "linear", False] | None
Scaling: TypeAlias = Literal["density", "spectrum"]
Reduction: TypeAlias = Literal["mean", "median", "max", "min", "sum"]
Height: TypeAlias = Number | tuple[Number | None, None] | None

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
# Longer than any row, and exact as a float.
_FARTHEST = 2**53


def unwrapped(value: Any) -> Any:
    """The element of an array that has just one, and anything else as it is."""
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value


def choose(name: str, value: Any, choices: Mapping[Any, T]) -> T:
    try:
        return choices[unwrapped(value)]
    except (KeyError, TypeError):
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} is {value!r}, but must be one of {listed}") from None


def number(name: str, value: Number) -> float:
    if type(value) is float or type(value) is int:
        return float(value)
    array = np.asarray(value)
    if array.size == 1 and array.dtype.kind in "biufO":
        with contextlib.suppress(TypeError):
            return float(array.item())
    raise TypeError(f"{name} is {reprlib.repr(value)}, but must be one real number")


def truncated(name: str, value: Number) -> int:
    """Drops a fraction, as scipy.signal does with lengths and axes."""
    real = int(value) if isinstance(value, str) else number(name, value)
    if not math.isfinite(real):
        raise ValueError(f"{name} is {real}, but must be finite")
    return int(real)


def integers(name: str, values: Any) -> tuple[int, ...]:
    if type(values) is int:
        return (values,)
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


def fft(kind: str, lengths: Sequence[int], axes: tuple[int, ...], norm: Norm) -> Message:
    """An FftOptions message. `kind` is the name of SciPy's function for one axis."""
    name = choose("norm", norm, NORMS)
    return {"kind": f"KIND_{kind.upper()}", "axes": axes, "lengths": tuple(lengths), "norm": name}


def top_k(k: int, axis: int, largest: bool, by_rank: bool) -> Message:
    k, axis = operator.index(k), operator.index(axis)
    return {"k": k, "axis": axis, "smallest": not largest, "unsorted": not by_rank}


def segment_length(window: _windows.Window, nperseg: Number | None) -> int:
    if _windows.is_named(window):
        length = 256 if nperseg is None else truncated("nperseg", nperseg)
    else:
        shape = np.shape(window)
        if len(shape) != 1:
            raise ValueError(f"the window has shape {shape}, but must have one axis")
        length = shape[0]
        if nperseg is not None and truncated("nperseg", nperseg) != length:
            raise ValueError(f"nperseg is {nperseg}, but the window has {length} samples")
    if length < 1:
        raise ValueError(f"a segment would have {length} samples, but needs at least 1")
    return length


def check_overlap(overlap: int, length: int) -> None:
    if overlap >= length:
        raise ValueError(f"noverlap is {overlap}, but must be less than nperseg, {length}")


def segments(
    fs: Number,
    window: _windows.Window,
    length: int,
    noverlap: Number | None,
    nfft: Number | None,
    detrend: Any,
    return_onesided: bool,
    scaling: str,
) -> Message:
    """A Segments message. `scaling` is the proto's name."""
    overlap = length // 2 if noverlap is None else truncated("noverlap", noverlap)
    fft_length = length if nfft is None else truncated("nfft", nfft)
    sample_rate = number("fs", fs)
    if not 0 < sample_rate < math.inf:
        raise ValueError(f"fs is {sample_rate}, but must be positive and finite")
    check_overlap(overlap, length)
    if fft_length < length:
        raise ValueError(f"nfft is {fft_length}, but must be at least nperseg, {length}")
    if overlap < 0:
        raise NotImplementedError("a step leaves no gaps: noverlap must not be negative")
    if callable(detrend):
        raise NotImplementedError("a step cannot call a function to detrend")
    detrend = unwrapped(detrend) or False
    if isinstance(detrend, str):
        detrend = {"c": "constant", "l": "linear"}.get(detrend, detrend)
    return {
        "length": length,
        "overlap": overlap,
        "fft_length": fft_length,
        "detrend": choose("detrend", detrend, _DETRENDS),
        "scaling": scaling,
        "sample_rate": sample_rate,
        "two_sided": not return_onesided,
        **_windows.fields_for(window, length),
    }


def peaks(k: int, distance: Number | None, height: Any) -> Message:
    """A PeaksOptions message, from the arguments of scipy.signal.find_peaks."""
    least = 1 if distance is None else number("distance", distance)
    if not least >= 1:
        raise ValueError(f"distance is {least}, but must be at least 1")
    options: Message = {"k": operator.index(k), "distance": math.ceil(min(least, _FARTHEST))}
    if np.iterable(height) and len(bounds := list(height)) == 2:
        height, highest = bounds
        if highest is not None and number("height", highest) != math.inf:
            raise NotImplementedError("the server has no upper bound on height: give (least, None)")
    if height is not None:
        if np.size(height) > 1:
            raise NotImplementedError("the server takes one height, not one for each sample")
        options["height"] = number("height", height)
    return options
