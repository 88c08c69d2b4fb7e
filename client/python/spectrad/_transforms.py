"""scipy.fft's transforms, with its defaults and its types of exception."""

import dataclasses
import os
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spectrad import _arrays, _fft_arguments, _options, _outs
from spectrad._arrays import Array
from spectrad._fft_arguments import FROM_REAL, TO_REAL
from spectrad._jobs import Job
from spectrad._options import Integers, Norm
from spectrad._procedures import Procedure
from spectrad._retrying_call import RetryingCall
from spectrad._wire import Message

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
        return self.kind in FROM_REAL + TO_REAL

    @property
    def shape(self) -> list[int]:
        """The shape of the side that holds all of the points."""
        lengths = dict(zip(self.axes, self.lengths, strict=True))
        return [lengths.get(axis, n) for axis, n in enumerate(self.x.shape)]

    def request(self) -> Message:
        options = _options.fft(self.kind, self.lengths, self.axes, self.norm)
        return {"input": self.x, "steps": [{"fft": options}]}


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
    return Transform(kind, x, *_fft_arguments.one_axis(kind, x.shape, n, axis), norm)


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
    lengths, axes = _fft_arguments.several_axes(kind, x.shape, s, axes)
    if not axes:
        return Transform(kind, np.asarray(source), [], (), None)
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
    if kind in FROM_REAL and _arrays.is_complex(x):
        raise TypeError(f"{kind} takes real input, not {x.dtype}")
    return x
