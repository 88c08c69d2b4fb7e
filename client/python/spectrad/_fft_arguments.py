"""The lengths and axes of a transform, with scipy.fft's defaults and its types of exception."""

import operator

from spectrad import _options
from spectrad._options import Integers

FROM_REAL = ("rfft", "ihfft")
TO_REAL = ("irfft", "hfft")


def one_axis(
    kind: str, shape: tuple[int, ...], n: int | None, axis: int
) -> tuple[list[int], tuple[int, ...]]:
    if n is not None and n < 1:
        raise ValueError(f"n is {n}, but must be at least 1")
    if not -len(shape) <= operator.index(axis) < len(shape):
        raise IndexError(f"axis is {axis}, but the array has {len(shape)} axes")
    if n is None:
        n = 2 * (shape[axis] - 1) if kind in TO_REAL else shape[axis]
        if n < 1:
            raise ValueError(f"axis {axis} of shape {shape} is too short for {kind} without n")
    return [operator.index(n)], (operator.index(axis) % len(shape),)


def several_axes(
    kind: str, shape: tuple[int, ...], s: Integers | None, axes: Integers | None
) -> tuple[list[int], tuple[int, ...]]:
    ndim = len(shape)
    given = None if s is None else _options.integers("s", s)
    if axes is None:
        if given is not None and len(given) > ndim:
            raise ValueError(f"s is {given}, but the array has {ndim} axes")
        axes = range(0 if given is None else ndim - len(given), ndim)
    axes = _options.distinct_axes(axes, ndim)
    if not axes:
        if kind in FROM_REAL + TO_REAL:
            raise ValueError("a real transform needs at least one axis")
        return [], ()
    if given is not None and len(given) != len(axes):
        raise ValueError(f"s is {given}, but must have a length for each of {len(axes)} axes")
    wanted = given or (-1,) * len(axes)
    lengths = [shape[axis] if n == -1 else n for n, axis in zip(wanted, axes, strict=True)]
    if min(lengths) < 1:
        raise ValueError(f"the transform would have {lengths} points, but needs at least 1 an axis")
    if given is None and kind in TO_REAL:
        lengths[-1] = max(2 * (lengths[-1] - 1), 1)
    return lengths, axes
