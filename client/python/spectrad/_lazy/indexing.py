"""x[key] and x[key] = values.

Reading takes three stages: slice each axis, take by the index arrays from their axes merged into
one, and then add, drop and order the axes. Writing undoes each of them in turn.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from spectrad._lazy import dtypes, graph, layout, timeline
from spectrad._lazy.array import (
    LazyArray,
    UnsupportedError,
    axis_of,
    constant,
    full,
    implements,
    repeated,
    resized,
    step,
)
from spectrad._lazy.graph import Node
from spectrad._lazy.pointwise import add, cast, where
from spectrad._lazy.timeline import SeamError, check_off_time


class _Key:
    """A key, worked out for one array.

    Axes have labels: the array's own have their numbers, and all others have names.
    """

    def __init__(self, x: LazyArray, key: Any) -> None:
        # By the array's axis. An integer is a slice of one element.
        self.slices: dict[int, slice] = {}
        self.arrays: dict[int, LazyArray] = {}
        # The labels of the result's axes.
        self.final: list[int | str] = []

        items = [_item(each) for each in (key if type(key) is tuple else (key,))]
        spare = x.ndim - sum([_axes_used(item) for item in items])
        if spare < 0:
            raise IndexError(f"the key has too many indices for shape {x.shape}")
        if sum([item is ... for item in items]) > 1:
            raise IndexError("a key may have only one ellipsis")
        axis = 0
        # Where the integers and arrays are, in the key and among the result's axes.
        picks: list[tuple[int, int]] = []
        for place, item in enumerate(items):
            if item is None:
                self.final.append(f"new {place}")
            elif item is ...:
                self.final += range(axis, axis + spare)
                axis += spare
            elif type(item) is slice:
                self.slices[axis] = item
                self.final.append(axis)
            else:
                self._pick(x, axis, item)
                picks.append((place, len(self.final)))
            axis += _axes_used(item)
        self.final += range(axis, x.ndim)

        # The labels after the second stage.
        self.taken: list[int | str] = [i for i in range(x.ndim) if i not in self.arrays]
        if self.arrays:
            self.axis = min(self.arrays)
            self.lengths = tuple([x.shape[i] for i in self.arrays])
            self.indices = self._flat_indices()
            labels = [f"index {i}" for i in range(self.indices.ndim)]
            self.taken[self.axis : self.axis] = labels
            # NumPy puts their axes first if the picks are not side by side.
            at = picks[0][1] if picks[-1][0] - picks[0][0] < len(picks) else 0
            self.final[at:at] = labels

    def _pick(self, x: LazyArray, axis: int, item: Any) -> None:
        for each in range(axis, axis + _axes_used(item)):
            check_off_time(x, each, "an index")
        if type(item) is int:
            if not -x.shape[axis] <= item < x.shape[axis]:
                raise IndexError(f"index {item} is outside axis {axis} of shape {x.shape}")
            self.slices[axis] = slice(item, item + 1 or None)
        elif type(item) is LazyArray:
            self.arrays[axis] = item
        elif item.shape != x.shape[axis : axis + item.ndim]:
            raise IndexError(f"a mask of shape {item.shape} does not fit shape {x.shape}")
        else:
            self.arrays.update(enumerate(map(constant, item.nonzero()), axis))

    def _flat_indices(self) -> LazyArray:
        """Indices into the merged axes. Each goes through a table, which checks its range."""
        if len(self.arrays) == 1:
            return self.arrays[self.axis]
        offsets = [
            taken(constant(np.arange(self.lengths[i]) * math.prod(self.lengths[i + 1 :])), each, 0)
            for i, each in enumerate(self.arrays.values())
        ]
        return functools.reduce(add, offsets)

    @property
    def merged_axes(self) -> range:
        return range(self.axis, self.axis + len(self.arrays))


def _item(item: Any) -> Any:
    """None, an ellipsis, a slice, an int, lazy indices or a constant mask."""
    if item is None or item is ... or type(item) in (slice, int):
        return item
    if type(item) is LazyArray:
        if item.dtype == dtypes.BOOL:
            what = "indexing by a lazy mask, which gives a shape that depends on the values"
            raise UnsupportedError(what, "use np.where")
    elif (item := np.asarray(item)).dtype == dtypes.BOOL and item.ndim:
        return item
    return int(item) if isinstance(item, np.ndarray) and _is_integer(item) else _indices(item)


def _is_integer(x: Any) -> bool:
    return bool(x.ndim == 0 and x.dtype.kind in "iu")


def _indices(source: Any) -> LazyArray:
    indices = constant(source)
    if indices.size and indices.dtype.kind not in "iu":
        raise IndexError(f"indices must be integers, not {indices.dtype}")
    return indices if indices.size else cast(indices, dtypes.INT64)


def _axes_used(item: Any) -> int:
    return 0 if item is None or item is ... else item.ndim if type(item) is np.ndarray else 1


def _relabeled(x: LazyArray, labels: Sequence[int | str], final: Sequence[int | str]) -> LazyArray:
    if labels == final:
        return x
    return layout.with_axes(x, [labels.index(each) if each in labels else None for each in final])


def _regrouped(x: LazyArray, axis: int, count: int, lengths: tuple[int, ...]) -> LazyArray:
    """Reshapes `count` axes from `axis` on."""
    origins = [*range(axis), *[None] * len(lengths), *range(axis + count, x.ndim)]
    shape = (*x.shape[:axis], *lengths, *x.shape[axis + count :])
    return layout.reshaped(x, shape, timeline.moved(x, origins))


def taken(x: LazyArray, indices: LazyArray, axis: int) -> LazyArray:
    check_off_time(x, axis, "take")
    if indices.size and not x.shape[axis]:
        raise IndexError(f"axis {axis} of shape {x.shape} has no element to take")
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    time = timeline.moved(x, [*range(axis), *[None] * indices.ndim, *range(axis + 1, x.ndim)])
    if indices.time and time and (time.axis is not None or indices.time.axis is not None):
        raise SeamError("indexing one part of a block by another would leave a seam")
    if indices.time:
        time = timeline.moved(indices, [*range(indices.ndim), *[None] * (x.ndim - axis - 1)])
    return step("take", {"axis": axis}, x.node, shape, x.dtype, time, {"indices": indices.node})


@implements(np.take)
def take(a: LazyArray, indices: Any, axis: int | None = None) -> LazyArray:
    x = layout.ravel(a) if axis is None else a
    return taken(x, _indices(indices), axis_of(axis or 0, x.ndim))


@implements(operator.getitem)
def _getitem(x: LazyArray, key: Any) -> tuple[LazyArray, bool]:
    """x[key], and whether NumPy would give a view."""
    items = key if type(key) is tuple else (key,)
    if {*map(type, items)} == {slice} and len(items) <= x.ndim:
        # The commonest key needs only the first stage.
        for axis, kept in enumerate(items):
            x = layout.sliced(x, axis, kept.start, kept.stop, kept.step)
        return x, True
    parsed = _Key(x, key)
    part = _read(x, parsed)
    # Integers alone give a scalar, which is a copy.
    return part, not parsed.arrays and (part.ndim > 0 or any([item is ... for item in items]))


def _read(x: LazyArray, key: _Key) -> LazyArray:
    for axis, kept in key.slices.items():
        x = layout.sliced(x, axis, kept.start, kept.stop, kept.step)
    if key.arrays:
        x = layout.moveaxis(x, list(key.arrays), key.merged_axes)
        x = _regrouped(x, key.axis, len(key.arrays), (math.prod(key.lengths),))
        x = taken(x, key.indices, key.axis)
    return _relabeled(x, key.taken, key.final)


@implements(operator.setitem)
def _setitem(x: LazyArray, key: Any, source: Any) -> LazyArray:
    """A copy of `x` with the values in their places."""
    is_lazy = type(source) is LazyArray
    values = cast(source, x.dtype) if is_lazy else constant(np.asarray(source, x.dtype))
    if type(key) is LazyArray and key.dtype == dtypes.BOOL and not values.ndim:
        if key.shape != x.shape[: key.ndim]:
            raise IndexError(f"a mask of shape {key.shape} does not fit shape {x.shape}")
        return where(key[(..., *[None] * (x.ndim - key.ndim))], values, x)

    parsed = _Key(x, key)
    shape = (part := _read(x, parsed)).shape
    while values.ndim > len(shape) and values.shape[0] == 1:
        values = values[0]
    if np.broadcast_shapes(values.shape, shape) != shape:
        raise ValueError(f"values of shape {values.shape} do not fit in shape {shape}")
    if not part.size and (x.time or not values.time):
        return x
    grid = _placed(layout.with_ndim(values, len(shape)), x, parsed)
    if not part.size:
        # An empty block must still show where time is.
        return x.at(grid.time)
    if _is_zeros(x.node):
        time = timeline.shared(grid, x) if x.time else grid.time
        return layout.broadcast_to(grid, x.shape).at(time)
    mask = _placed(full((1,) * len(shape), True, dtypes.BOOL), x, parsed)
    return where(mask, grid, x)


def _is_zeros(node: Node) -> bool:
    """Whether it is as `zeros_like` made it."""
    while node.kind == "pad" and node.source:
        node = node.source
    return node.kind == graph.TENSOR and node.options[1] == (node.dtype, bytes(node.dtype.itemsize))


def _placed(values: LazyArray, x: LazyArray, key: _Key) -> LazyArray:
    """Zeros with the values at the key. It broadcasts along the axes that the key leaves whole."""
    grid = _relabeled(values, key.final, key.taken)
    if key.arrays:
        if key.indices.time and key.indices.time.axis is not None:
            raise SeamError("writing at indices that run along time would leave a seam")
        for axis, length in enumerate(key.indices.shape, key.axis):
            grid = _spread(grid, axis, length)
        grid = _regrouped(grid, key.axis, key.indices.ndim, (key.indices.size,))
        grid = _scattered(grid, layout.ravel(key.indices), key.axis, math.prod(key.lengths))
        grid = _regrouped(grid, key.axis, 1, key.lengths)
        grid = layout.moveaxis(grid, key.merged_axes, list(key.arrays))
    for axis, kept in key.slices.items():
        length = x.shape[axis]
        if (places := range(length)[kept]) == range(length):
            continue
        grid = _spread(grid, axis, len(places))
        if places.step == 1:
            grid = layout.padded(grid, axis, places.start, length - places.stop)
        else:
            indices = np.arange(places.start, places.stop, places.step)
            grid = _scattered(grid, constant(indices), axis, length)
    return grid


def _spread(x: LazyArray, axis: int, length: int) -> LazyArray:
    check_off_time(x, axis, "writing to part of an array")
    return repeated(x, resized(x.shape, axis, length))


def _scattered(x: LazyArray, indices: LazyArray, axis: int, length: int) -> LazyArray:
    # Indices that were chosen for one block make the result a value of that block.
    time = timeline.shared(x, indices) if indices.time else x.time
    options, shape = {"axis": axis, "length": length}, resized(x.shape, axis, length)
    return step("scatter", options, x.node, shape, x.dtype, time, {"indices": indices.node})
