"""scipy.fft's transforms, with its defaults and its types of exception."""

import dataclasses
import operator
import os
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spectrad import _arrays, _options, _outs
from spectrad._arrays import Array
from spectrad._jobs import Job
from spectrad._options import Integers
from spectrad._procedures import Procedure
from spectrad._retrying_call import RetryingCall
from spectrad._steps import Norm, transform_step
from spectrad._wire import Message

_FROM_REAL = ("rfft", "ihfft")
_TO_REAL = ("irfft", "hfft")

_CACHED_SIGNATURES = 1024
_signatures: dict[Hashable, Hashable] = {}


@dataclasses.dataclass
class Transform:
    """A call of one of the 18 functions, checked and with its defaults filled in."""

    # The name of its function for one axis.
    kind: str
    # In a type that the wire carries, and cropped: what the server would drop need not travel.
    x: Array
    lengths: list[int]
    axes: tuple[int, ...]
    norm: Norm

    def __post_init__(self) -> None:
        _options.choose("norm", self.norm, _options.NORMS)
        kept = [slice(None)] * self.x.ndim
        for length, axis in zip(self.lengths, self.axes, strict=True):
            kept[axis] = slice(length)
        if self.axes:
            self.x = self.x[tuple(kept)]

    @property
    def is_real(self) -> bool:
        """Whether one side is real, and the other holds only half of the points."""
        return self.kind in _FROM_REAL + _TO_REAL

    @property
    def shape(self) -> list[int]:
        """The shape of the side that holds all of the points."""
        lengths = dict(zip(self.axes, self.lengths, strict=True))
        return [lengths.get(axis, n) for axis, n in enumerate(self.x.shape)]

    def request(self) -> Message:
        kind = f"KIND_{self.kind.upper()}"
        step = transform_step(kind, tuple(self.lengths), self.axes, self.norm)
        return {"input": self.x, "steps": [step]}


def compute(
    call: RetryingCall,
    check: Callable[..., Transform],
    kind: str,
    source: ArrayLike,
    options: tuple[Any, ...],
    out: Array | None,
) -> Procedure[Array]:
    """Carries out check(kind, source, *options)."""
    transform = check(kind, source, *options)
    x = transform.x
    is_unchanged = type(source) is np.ndarray and (x.dtype, x.shape) == (source.dtype, source.shape)
    if is_unchanged and transform.axes and _is_plain(options):
        if len(_signatures) >= _CACHED_SIGNATURES:
            _signatures.clear()
        key = check, kind, x.dtype, x.shape, repr(options)
        _signatures[key] = Job(transform.request()).signature
    return (yield from carry_out(call, transform, out))


def carry_out(
    call: RetryingCall, transform: Transform, out: Array | None = None
) -> Procedure[Array]:
    if not transform.axes:
        return (yield from _outs.deliver(transform.x, out))
    (result,) = yield from call.compute(transform.request(), out)
    return result.output


def known_signature(
    check: Callable[..., Transform], kind: str, x: Array, options: tuple[Any, ...]
) -> Hashable:
    """That of the request which `compute` made for such a call, with `x` itself as its input."""
    # Unlike the options themselves, their text tells 4 from 4.0.
    return _signatures.get((check, kind, x.dtype, x.shape, repr(options)))


def _is_plain(option: Any) -> bool:
    """Whether its repr says all about it."""
    if type(option) in (tuple, list):
        return all(map(_is_plain, option))
    return option is None or type(option) in (int, str) or isinstance(option, np.integer)


def along_one_axis(
    kind: str,
    source: ArrayLike,
    n: int | None,
    axis: int,
    norm: Norm,
    workers: int | None,
    plan: Any,
) -> Transform:
    x = _input(kind, source, workers, plan)
    if n is not None and n < 1:
        raise ValueError(f"n is {n}, but must be at least 1")
    if not -x.ndim <= operator.index(axis) < x.ndim:
        raise IndexError(f"axis is {axis}, but the array has {x.ndim} axes")
    if n is None:
        n = 2 * (x.shape[axis] - 1) if kind in _TO_REAL else x.shape[axis]
        if n < 1:
            raise ValueError(f"axis {axis} of shape {x.shape} is too short for {kind} without n")
    return Transform(kind, x, [operator.index(n)], (operator.index(axis) % x.ndim,), norm)


def along_axes(
    kind: str,
    source: ArrayLike,
    s: Integers | None,
    axes: Integers | None,
    norm: Norm,
    workers: int | None,
    plan: Any,
) -> Transform:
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
        return Transform(kind, np.asarray(source), [], (), None)
    if given is not None and len(given) != len(axes):
        raise ValueError(f"s is {given}, but must have a length for each of {len(axes)} axes")
    wanted = given or (-1,) * len(axes)
    lengths = [x.shape[axis] if n == -1 else n for n, axis in zip(wanted, axes, strict=True)]
    if min(lengths) < 1:
        raise ValueError(f"the transform would have {lengths} points, but needs at least 1 an axis")
    if given is None and kind in _TO_REAL:
        lengths[-1] = max(2 * (lengths[-1] - 1), 1)
    return Transform(kind, x, lengths, axes, norm)


def worker_count(workers: int) -> int:
    """The number of threads that SciPy would use. A negative one counts from the cores."""
    count = _options.truncated("workers", workers)
    count += 1 + (os.cpu_count() or 1) if count < 0 else 0
    if count < 1:
        raise ValueError(f"workers is {workers}, which leaves no worker")
    return count


def _input(kind: str, source: ArrayLike, workers: int | None, plan: Any) -> Array:
    if plan is not None:
        raise NotImplementedError("the server makes its own plans: plan must be None")
    if workers is not None:
        worker_count(workers)
    x = _arrays.for_transforms(source)
    if kind in _FROM_REAL and _arrays.is_complex(x):
        raise TypeError(f"{kind} takes real input, not {x.dtype}")
    return x
