"""spectrad.topk and spectrad.peaks, for lazy arrays, and in NumPy to check a function locally."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spectrad import _arrays, _help, _options
from spectrad._arrays import Array
from spectrad._lazy import dtypes, graph, timeline
from spectrad._lazy.array import LazyArray, axis_of, full, resized, step
from spectrad._lazy.pointwise import cast, computed_in
from spectrad._options import Height, Number


@_help.arguments(_help.TOPK)
def topk(
    x: ArrayLike, k: int, axis: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Array, Array]:
    """The k largest or smallest values along an axis, and their indices, as `Client.topk`.

    It is for functions that `run` traces. On an ordinary array it computes in this process.
    """
    graph.note_caller()
    select: Any = lazy_topk if isinstance(x, LazyArray) else _local_topk
    selected: tuple[Array, Array] = select(x, k, axis, largest, sorted)
    return selected


@_help.arguments(_help.PEAKS)
def peaks(
    x: ArrayLike, k: int, *, distance: Number | None = 1, height: Height = None, axis: int = -1
) -> tuple[Array, Array, Array]:
    """The k highest local maxima along an axis: values, indices and fractional positions.

    Places left over hold NaN, with index -1. It is for functions that `run` traces. On an ordinary
    array it computes in this process.
    """
    options = _options.peaks(k, distance, height)
    if options["k"] < 0:
        raise ValueError(f"k is {k}, but must not be negative")
    if np.iscomplexobj(x):
        raise TypeError("peaks takes real numbers")
    graph.note_caller()
    find: Any = _lazy_peaks if isinstance(x, LazyArray) else _local_peaks
    found: tuple[Array, Array, Array] = find(x, axis_of(axis, np.ndim(x)), **options)
    return found


def part_of(x: LazyArray, suffix: str, shape: tuple[int, ...], dtype: dtypes.DType) -> LazyArray:
    """A further result of the step that gave `x`."""
    return step(graph.PART, suffix, x.node, shape, dtype, x.time)


def _check_k(k: int, shape: tuple[int, ...], axis: int) -> None:
    if not 0 <= operator.index(k) <= shape[axis]:
        raise ValueError(f"k is {k}, but axis {axis} of shape {shape} has {shape[axis]} elements")


def lazy_topk(
    x: LazyArray, k: int, axis: int, largest: bool, by_rank: bool
) -> tuple[LazyArray, LazyArray]:
    axis = axis_of(axis, x.ndim)
    if timeline.runs_along(x, axis):
        k = min(k, x.shape[axis])
    _check_k(k, x.shape, axis)
    keys = cast(x, np.dtype(np.uint8)) if x.dtype == dtypes.BOOL else x
    options, shape = _options.top_k(k, axis, largest, by_rank), resized(x.shape, axis, int(k))
    time = timeline.folded_along(x, [axis])
    values = step("top_k", options, keys.node, shape, keys.dtype, time)
    return cast(values, x.dtype), part_of(values, ".indices", shape, dtypes.INT64)


def _lazy_peaks(x: LazyArray, axis: int, **options: Any) -> tuple[LazyArray, ...]:
    shape, time = resized(x.shape, axis, options["k"]), timeline.folded_along(x, [axis])
    dtype = dtypes.floating(x.dtype, False)
    if not x.size:
        unfilled = [(math.nan, dtype), (-1, dtypes.INT64), (math.nan, dtypes.FLOAT64)]
        return tuple(full(shape, value, each, time) for value, each in unfilled)
    values = step("peaks", options | {"axis": axis}, computed_in(x, dtype), shape, dtype, time)
    indices = part_of(values, ".indices", shape, dtypes.INT64)
    return values, indices, part_of(values, ".positions", shape, dtypes.FLOAT64)


def _local_topk(
    source: ArrayLike, k: int, axis: int, largest: bool, by_rank: bool
) -> tuple[Array, Array]:
    x = _arrays.without_iq(np.asarray(source))
    axis = axis_of(axis, x.ndim)
    _check_k(k, x.shape, axis)
    rows = np.moveaxis(x, axis, -1)
    if x.dtype.kind == "c":
        rows = np.where(np.isnan(rows), np.nan, np.abs(rows.astype(complex)))
    if k == 1 and largest:
        order = rows.argmax(-1)[..., None]
    elif largest:
        # Sorting the rows backwards puts the lowest index first among equals.
        order = x.shape[axis] - 1 - np.argsort(rows[..., ::-1], -1, "stable")[..., ::-1][..., :k]
    else:
        order = np.argsort(rows, -1, "stable")[..., :k]
    indices = np.moveaxis(order if by_rank else np.sort(order), -1, axis).astype(np.int64)
    return np.take_along_axis(x, indices, axis), indices


def _local_peaks(
    source: ArrayLike, axis: int, k: int, distance: int, height: float = -math.inf
) -> tuple[Array, ...]:
    x = np.asarray(source)
    rows = np.moveaxis(x.astype(dtypes.floating(x.dtype, False), copy=False), axis, -1)
    shape = (*rows.shape[:-1], k)
    values, positions = np.full(shape, np.nan, rows.dtype), np.full(shape, np.nan)
    indices = np.full(shape, -1, np.int64)
    for at in np.ndindex(shape[:-1]):
        row = rows[at]
        left = _local_maxima(row)
        left = left[row[left] >= height]
        for place in range(k):
            if not left.size:
                break
            peak = left[row[left].argmax()]
            left = left[abs(left - peak) >= distance]
            before, top, after = row[peak - 1 : peak + 2].tolist()
            offset = (before - after) / (2 * (before - 2 * top + after) or math.nan)
            values[*at, place], indices[*at, place] = top, peak
            positions[*at, place] = peak + (offset if math.isfinite(offset) else 0)
    return tuple(np.moveaxis(each, -1, axis) for each in (values, indices, positions))


def _local_maxima(row: Array) -> Array:
    """The middles of the runs of equal elements that are higher than both neighbours."""
    ends = np.flatnonzero(row[1:] != row[:-1])
    first, last = ends[:-1] + 1, ends[1:]
    middles: Array = (first + last)[(row[first] > row[first - 1]) & (row[last] > row[last + 1])]
    return middles // 2
