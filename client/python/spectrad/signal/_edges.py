"""What lies beyond the ends of a signal: an extension of it, or in `follow` the earlier blocks."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from spectrad._lazy import dtypes, layout, timeline
from spectrad._lazy.array import LazyArray, constant, full, resized, tensor
from spectrad._lazy.indexing import taken
from spectrad._lazy.pointwise import add, multiply
from spectrad._lazy.timeline import SeamError, Time

# By the names of scipy.signal.upfirdn.
_AS_PAD = ("constant", "edge", "reflect", "symmetric", "wrap")
MODES = (*_AS_PAD, "antireflect", "antisymmetric", "line", "smooth")
# The same for the names that scipy.signal's stft and sosfiltfilt use.
BOUNDARIES = {"even": "reflect", "odd": "antireflect", "constant": "edge"}


def extended(x: LazyArray, count: int, mode: str, value: Any = 0) -> LazyArray:
    """Floats with `count` more at each end of the last axis."""
    if mode in _AS_PAD and not value:
        return layout.padded(x, -1, count, count, mode)
    if mode in _AS_PAD or x.shape[-1] == 0:
        widths = [(0, 0)] * (x.ndim - 1) + [(count, count)]
        return layout.pad(x, widths, mode, **{"constant_values": value} if value else {})
    before, after = np.arange(-count, 0), x.shape[-1] + np.arange(count)
    return layout.concatenate([_beyond(x, before, mode), x, _beyond(x, after, mode)], -1)


def _beyond(x: LazyArray, places: Any, mode: str) -> LazyArray:
    """The samples at places beyond one end, each a weighted sum of a few within."""
    n = x.shape[-1]
    first, last = np.zeros_like(places), np.full_like(places, n - 1)
    if mode == "antisymmetric":
        laps, rest = np.divmod(places, n)
        terms = [(np.where(laps % 2, last - rest, rest), 1 - laps % 2 * 2)]
    elif n == 1:
        terms = [(first, first + 1)]
    elif mode == "antireflect":
        laps, rest = np.divmod(places, n - 1)
        odd = laps % 2
        terms = [(np.where(odd, last - rest, rest), 1 - 2 * odd), (first, odd - laps)]
        terms.append((last, laps + odd))
    else:
        # A straight line through two samples.
        i = first if mode == "line" else np.where(places < 0, 0, n - 2)
        j = last if mode == "line" else i + 1
        terms = [(i, (j - places) / (j - i)), (j, (places - i) / (j - i))]
    real = dtypes.real_part(x.dtype)
    parts = [
        multiply(taken(x, constant(indices), x.ndim - 1), weights.astype(real))
        for indices, weights in terms
        if weights.any() or not places.size
    ]
    for part in parts[1:]:
        parts[0] = add(parts[0], part)
    return parts[0]


def time_along(x: LazyArray, axis: int = -1) -> Time | None:
    """Its Time, if `follow` is running and that axis, counted from the end, is time."""
    return x.time if x.time and x.time.axis == axis else None


def check_is_whole(x: LazyArray, axis: int, what: str, hint: str = "") -> None:
    if timeline.runs_along(x, axis % x.ndim):
        raise SeamError(f"{what} needs the whole signal, so follow cannot run it{hint}")


def with_past(x: LazyArray, key: Hashable, begin: int, next_begin: int) -> LazyArray:
    """The signal from its sample `begin` to the end of this block, with zeros before sample 0.

    It leaves the samples from `next_begin` for the next block. The result has no Time.
    """
    assert x.time
    axis, start, carry = x.time
    assert axis is not None
    key = key, x.dtype, resized(x.shape, axis, 0)
    if (recalled := carry.recall(key)) is None:
        past = full(resized(x.shape, axis, start - begin), 0, x.dtype)
    else:
        past = tensor(recalled)
    joined, first = layout.joined([past, x], axis, None), start - past.shape[axis]
    carry.leave(key, layout.sliced(joined, axis, next_begin - first))
    return layout.sliced(joined, axis, begin - first)
