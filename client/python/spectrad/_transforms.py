"""scipy.fft's transforms, with its defaults and its types of exception."""

import operator
import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spectrad import _arrays, _options
from spectrad._arrays import Array
from spectrad._errand import Errand
from spectrad._options import Integers
from spectrad._plans import Plan
from spectrad._steps import Norm, Steps, request_for

_FROM_REAL = ("rfft", "ihfft")
_TO_REAL = ("irfft", "hfft")


def along_one_axis(
    errand: Errand,
    kind: str,
    source: ArrayLike,
    n: int | None,
    axis: int,
    norm: Norm,
    workers: int | None,
    plan: Any,
) -> Plan[Array]:
    x = _input(kind, source, workers, plan)
    if n is not None and n < 1:
        raise ValueError(f"n is {n}, but must be at least 1")
    if not -x.ndim <= operator.index(axis) < x.ndim:
        raise IndexError(f"axis is {axis}, but the array has {x.ndim} axes")
    if n is None:
        n = 2 * (x.shape[axis] - 1) if kind in _TO_REAL else x.shape[axis]
        if n < 1:
            raise ValueError(f"axis {axis} of shape {x.shape} is too short for {kind} without n")
    return (yield from _transform(errand, kind, x, [operator.index(n)], (axis,), norm))


def along_axes(
    errand: Errand,
    kind: str,
    source: ArrayLike,
    s: Integers | None,
    axes: Integers | None,
    norm: Norm,
    workers: int | None,
    plan: Any,
) -> Plan[Array]:
    x = _input(kind, source, workers, plan)
    given = None if s is None else _options.integers("s", s)
    if axes is None:
        if given is not None and len(given) > x.ndim:
            raise ValueError(f"s is {given}, but the array has {x.ndim} axes")
        axes = range(0 if given is None else x.ndim - len(given), x.ndim)
    axes = _options.distinct_axes(axes, x.ndim)
    if not axes:
        if kind in _FROM_REAL + _TO_REAL:
            raise ValueError("a real transform needs at least one axis")
        return np.asarray(source)
    if given is not None and len(given) != len(axes):
        raise ValueError(f"s is {given}, but must have a length for each of {len(axes)} axes")
    wanted = given or (-1,) * len(axes)
    lengths = [x.shape[axis] if n == -1 else n for n, axis in zip(wanted, axes, strict=True)]
    if min(lengths) < 1:
        raise ValueError(f"the transform would have {lengths} points, but needs at least 1 an axis")
    if given is None and kind in _TO_REAL:
        lengths[-1] = max(2 * (lengths[-1] - 1), 1)
    return (yield from _transform(errand, kind, x, lengths, axes, norm))


def _input(kind: str, source: ArrayLike, workers: int | None, plan: Any) -> Array:
    if plan is not None:
        raise NotImplementedError("the server makes its own plans: plan must be None")
    if workers is not None and (operator.index(workers) == 0 or workers < -(os.cpu_count() or 1)):
        raise ValueError(f"workers is {workers}, which leaves no worker")
    x = _arrays.for_transforms(source)
    if kind in _FROM_REAL and _arrays.is_complex(x):
        raise TypeError(f"{kind} takes real input, not {x.dtype}")
    return x


def _transform(
    errand: Errand, kind: str, x: Array, lengths: list[int], axes: tuple[int, ...], norm: Norm
) -> Plan[Array]:
    # What the server would crop need not travel.
    kept = [slice(None)] * x.ndim
    for length, axis in zip(lengths, axes, strict=True):
        kept[axis] = slice(length)
    steps = getattr(Steps(), kind)(lengths, axes, norm)
    (result,) = yield from errand.compute(request_for(x[tuple(kept)], steps))
    return result.output
