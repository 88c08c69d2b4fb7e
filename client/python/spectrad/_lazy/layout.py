"""Operations that move elements without changing them."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spectrad import _options
from spectrad._lazy import dtypes, timeline
from spectrad._lazy.array import (
    OPERATIONS,
    LazyArray,
    UnsupportedError,
    axes_of,
    axis_of,
    constant,
    full,
    implements,
    repeated,
    resized,
    step,
)
from spectrad._lazy.graph import Node, Operands
from spectrad._lazy.pointwise import cast, not_equal, subtract
from spectrad._lazy.timeline import Time, check_off_time

_PAD_MODES = {
    "constant": "MODE_ZEROS",
    **{name: f"MODE_{name.upper()}" for name in ["edge", "reflect", "symmetric", "wrap"]},
}


def reshaped(x: LazyArray, shape: tuple[int, ...], time: Time | None) -> LazyArray:
    node = x.node
    if node.kind == "reshape" and node.source:
        node = node.source
    if node.shape == shape:
        return LazyArray(node, x.dtype, time)
    return step("reshape", {"shape": shape}, node, shape, x.dtype, time)


def permuted(x: LazyArray, order: Sequence[int]) -> LazyArray:
    node, shape, time = x.node, tuple([x.shape[i] for i in order]), timeline.moved(x, order)
    if node.kind == "transpose" and node.source:
        node, order = node.source, [node.options["axes"][i] for i in order]
    if list(order) == sorted(order):
        return LazyArray(node, x.dtype, time)
    return step("transpose", {"axes": tuple(order)}, node, shape, x.dtype, time)


def with_axes(x: LazyArray, origins: Sequence[int | None]) -> LazyArray:
    """Axis i is axis origins[i] of `x`, or new if that is None. Those left out have length 1."""
    kept = [axis for axis in origins if axis is not None]
    dropped = [axis for axis in range(x.ndim) if axis not in kept]
    for axis in dropped:
        check_off_time(x, axis, "dropping an axis")
    shape = tuple([1 if axis is None else x.shape[axis] for axis in origins])
    ordered = x if kept == sorted(kept) else permuted(x, kept + dropped)
    return reshaped(ordered, shape, timeline.moved(x, origins))


def with_ndim(x: LazyArray, ndim: int) -> LazyArray:
    """Adds axes in front, as broadcasting does."""
    return reshaped(x, (1,) * (ndim - x.ndim) + x.shape, x.time)


def sliced(x: LazyArray, axis: int, start: Any, stop: Any = None, stride: Any = None) -> LazyArray:
    """x[start:stop:stride] along an axis."""
    axis %= x.ndim
    if start in (None, 0) and stop is None and stride in (None, 1):
        return x
    check_off_time(x, axis, "a slice")
    whole = range(x.shape[axis])
    if (kept := whole[start:stop:stride]) == whole:
        return x
    node, shape = x.node, resized(x.shape, axis, len(kept))
    if node.kind == "frames" and node.options["axis"] == axis and kept and kept.step > 0:
        return LazyArray(_fewer_frames(node, kept, shape), x.dtype, x.time)
    return step("slice", _slice_options(axis, kept), node, shape, x.dtype, x.time)


def _slice_options(axis: int, kept: range) -> dict[str, int]:
    if kept.step == 1 or len(kept) < 2:
        return {"axis": axis, "start": kept.start, "stop": kept.start + len(kept)}
    options = {"axis": axis, "start": kept.start, "step": kept.step}
    stop = kept.start + len(kept) * kept.step
    return options | {"stop": stop} if stop >= 0 else options


def _fewer_frames(frames: Node, kept: range, shape: tuple[int, ...]) -> Node:
    """A longer hop in place of a slice, so that the frames in between never exist."""
    source, (axis, length, hop) = frames.source, frames.options.values()
    assert source
    new_hop = hop * kept.step if len(kept) > 1 else hop
    samples = range(kept[0] * hop, kept[-1] * hop + length)
    if samples.start or samples.stop + new_hop <= source.shape[axis]:
        cropped = resized(source.shape, axis, len(samples))
        source = Node("slice", _slice_options(axis, samples), source, cropped, source.dtype)
    return Node("frames", frames.options | {"hop": new_hop}, source, shape, frames.dtype)


def framed(x: LazyArray, axis: int, length: int, hop: int) -> LazyArray:
    """`axis` counts the whole frames, and a new last axis runs along each."""
    axis %= x.ndim
    check_off_time(x, axis, "sliding_window_view")
    shape = (*resized(x.shape, axis, max((x.shape[axis] - length) // hop + 1, 0)), length)
    time = timeline.moved(x, [*range(x.ndim), None])
    options = {"axis": axis, "length": length, "hop": hop}
    return step("frames", options, x.node, shape, x.dtype, time)


def padded(x: LazyArray, axis: int, before: int, after: int, mode: str = "constant") -> LazyArray:
    axis %= x.ndim
    if not (before or after):
        return x
    check_off_time(x, axis, "pad")
    if mode != "constant" and x.shape[axis] == 0:
        raise ValueError(f"axis {axis} is empty, so mode {mode!r} cannot extend it")
    node, shape = x.node, resized(x.shape, axis, before + x.shape[axis] + after)
    if mode == "constant" and node.kind == "pad" and node.source:
        inner = node.options
        if inner["axis"] == axis and inner["mode"] == _PAD_MODES[mode]:
            node, before, after = node.source, before + inner["before"], after + inner["after"]
    options = {"axis": axis, "before": before, "after": after, "mode": _PAD_MODES[mode]}
    return step("pad", options, node, shape, x.dtype, x.time)


@implements(np.reshape, view=True)
def reshape(a: LazyArray, shape: Any = None, order: str = "C", newshape: Any = None) -> LazyArray:
    if order != "C":
        raise UnsupportedError(f"reshape with order={order!r}")
    given = _options.integers("shape", newshape if shape is None else shape)
    rest = math.prod([length for length in given if length != -1])
    lengths = tuple([a.size // max(rest, 1) if length == -1 else length for length in given])
    is_ambiguous = given.count(-1) > (1 if rest else 0)
    if is_ambiguous or min(lengths, default=0) < 0 or math.prod(lengths) != a.size:
        raise ValueError(f"an array of shape {a.shape} cannot take the shape {given}")
    if a.time is None or a.time.axis is None:
        return reshaped(a, lengths, a.time)
    before, length = math.prod(a.shape[: a.time.axis]), a.shape[a.time.axis]
    # Several axes can match when the block has one sample.
    same = [i for i, n in enumerate(lengths) if n == length and math.prod(lengths[:i]) == before]
    if not same:
        check_off_time(a, a.ndim + a.time.axis, "reshape")
    axis = next((i for i in same if given[i] == -1), same[-1] if a.time.axis == -1 else same[0])
    return reshaped(a, lengths, a.time._replace(axis=axis - len(lengths)))


@implements(np.ravel, view=True)
def ravel(a: LazyArray) -> LazyArray:
    return reshape(a, -1)


@implements(np.transpose, view=True)
def transpose(a: LazyArray, axes: Any = None) -> LazyArray:
    order = range(a.ndim)[::-1] if axes is None else axes_of(axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError(f"axes is {axes}, but the array has {a.ndim} axes")
    return permuted(a, order)


@implements(np.moveaxis, view=True)
def moveaxis(a: LazyArray, source: Any, destination: Any) -> LazyArray:
    if type(source) is type(destination) is int and source == destination == -1 and a.ndim:
        return a
    sources, destinations = axes_of(source, a.ndim), axes_of(destination, a.ndim)
    if sources == destinations:
        return a
    if len(sources) != len(destinations):
        raise ValueError(f"source is {source} and destination {destination}, but they must pair up")
    placed = dict(zip(destinations, sources, strict=True))
    others = (axis for axis in range(a.ndim) if axis not in sources)
    return permuted(a, [placed[i] if i in placed else next(others) for i in range(a.ndim)])


@implements(np.swapaxes, view=True)
def swapaxes(a: LazyArray, axis1: int, axis2: int) -> LazyArray:
    first, second = axis_of(axis1, a.ndim), axis_of(axis2, a.ndim)
    return permuted(a, [{first: second, second: first}.get(i, i) for i in range(a.ndim)])


@implements(np.expand_dims, view=True)
def expand_dims(a: LazyArray, axis: Any) -> LazyArray:
    ndim = a.ndim + np.size(axis)
    new, old = axes_of(axis, ndim), iter(range(a.ndim))
    return with_axes(a, [None if i in new else next(old) for i in range(ndim)])


@implements(np.squeeze, view=True)
def squeeze(a: LazyArray, axis: Any = None) -> LazyArray:
    ones = [i for i, n in enumerate(a.shape) if n == 1 and not timeline.runs_along(a, i)]
    dropped = ones if axis is None else axes_of(axis, a.ndim)
    if any(a.shape[i] != 1 for i in dropped):
        raise ValueError(f"axis {axis} of shape {a.shape} must have length 1 to be squeezed")
    return with_axes(a, [i for i in range(a.ndim) if i not in dropped])


@implements(np.broadcast_to, view=True)
def broadcast_to(array: LazyArray, shape: Any) -> LazyArray:
    lengths = _options.integers("shape", shape)
    if np.broadcast_shapes(array.shape, lengths) != lengths:
        raise ValueError(f"shape {array.shape} does not broadcast to {lengths}")
    x = with_ndim(array, len(lengths))
    for axis, length in enumerate(lengths):
        if length != x.shape[axis]:
            check_off_time(x, axis, "broadcast_to")
    return repeated(x, lengths)


@implements(np.flip, view=True)
def flip(m: LazyArray, axis: Any = None) -> LazyArray:
    for each in axes_of(axis, m.ndim):
        check_off_time(m, each, "flip")
        m = sliced(m, each, None, None, -1)
    return m


@implements(sliding_window_view, view=True)
def sliding_windows(x: LazyArray, window_shape: Any, axis: Any = None) -> LazyArray:
    lengths = _options.integers("window_shape", window_shape)
    listed = range(x.ndim) if axis is None else _options.integers("axis", axis)
    if len(lengths) != len(axes := [axis_of(each, x.ndim) for each in listed]):
        raise ValueError(f"window_shape is {lengths}, but needs a length for each of {axes}")
    for each, length in zip(axes, lengths, strict=True):
        check_off_time(x, each, "sliding_window_view")
        if not 0 <= length <= x.shape[each]:
            raise ValueError(f"a window of {length} does not fit axis {each} of shape {x.shape}")
        x = framed(x, each, length, 1)
    return x


@implements(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0) -> LazyArray:
    parts = [constant(x) if axis is not None else ravel(constant(x)) for x in arrays]
    first = parts[0]
    axis = axis_of(axis or 0, first.ndim)
    other_lengths = resized(first.shape, axis, 0)
    for x in parts:
        check_off_time(x, axis, "concatenate")
        if x.ndim != first.ndim or resized(x.shape, axis, 0) != other_lengths:
            raise ValueError(f"shapes {first.shape} and {x.shape} differ off axis {axis}")
    dtype, time = dtypes.promoted(*[x.dtype for x in parts]), timeline.shared(*parts)
    return joined([cast(x, dtype) for x in parts if x is first or x.shape[axis]], axis, time)


def joined(parts: Sequence[LazyArray], axis: int, time: Time | None) -> LazyArray:
    """As `concatenate`, for parts that are known to have one type and to fit together."""
    first = parts[0]
    source, *others = nodes = [x.node for x in parts if x.shape[axis]] or [first.node]
    if not others:
        return LazyArray(source, first.dtype, time)
    shape = resized(first.shape, axis, sum([node.shape[axis] for node in nodes]))
    operands: Operands = {"operands": others}
    return step("concatenate", {"axis": axis}, source, shape, first.dtype, time, operands)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0) -> LazyArray:
    return concatenate([expand_dims(constant(x), axis) for x in arrays], axis)


@implements(np.pad)
def pad(array: LazyArray, pad_width: Any, mode: str = "constant", **options: Any) -> LazyArray:
    values = options.pop("constant_values", 0) if mode == "constant" else 0
    reflection = options.pop("reflect_type", "even") if mode in ("reflect", "symmetric") else "even"
    if mode not in _PAD_MODES or options or reflection != "even":
        listed = "".join(
            f" and {name}" for name in options or ["reflect_type"] * (mode in _PAD_MODES)
        )
        raise UnsupportedError(f"numpy.pad with mode {mode!r}{listed}")
    if isinstance(values, LazyArray):
        raise UnsupportedError("numpy.pad with lazy constant_values", "use np.concatenate")
    widths = _pad_widths(pad_width, array.ndim)
    ends = None if type(values) is int and not values else np.broadcast_to(values, (array.ndim, 2))
    for axis, (before, after) in enumerate(widths):
        if before < 0 or after < 0:
            raise ValueError(f"pad_width is {pad_width}, but must not be negative")
        if ends is None or not (before or after):
            array = padded(array, axis, before, after, mode)
            continue
        check_off_time(array, axis, "pad")
        head, tail = (
            full(resized(array.shape, axis, width), value, array.dtype, array.time)
            for width, value in zip((before, after), ends[axis], strict=True)
        )
        array = concatenate([head, array, tail], axis)
    return array


def _pad_widths(pad_width: Any, ndim: int) -> Any:
    """The widths before and after each axis."""
    if type(pad_width) in (list, tuple) and len(pad_width) == ndim:
        for pair in pad_width:
            if type(pair) is not tuple or len(pair) != 2 or {*map(type, pair)} != {int}:
                break
        else:
            return pad_width
    widths = np.zeros((ndim, 2), np.int64)
    if isinstance(pad_width, dict):
        for axis, pair in pad_width.items():
            np.copyto(widths[axis_of(axis, ndim)], pair)
    else:
        np.copyto(widths, pad_width)
    return widths.tolist()


@implements(np.roll)
def roll(a: LazyArray, shift: Any, axis: Any = None) -> LazyArray:
    if axis is None:
        if a.time and a.time.axis is not None:
            check_off_time(a, a.ndim + a.time.axis, "roll")
        return reshaped(roll(ravel(a), shift, 0), a.shape, a.time)
    for places, each in np.broadcast(shift, axis):
        each = axis_of(each, a.ndim)
        check_off_time(a, each, "roll")
        n = a.shape[each]
        if a.size and (split := -operator.index(places) % n):
            # One pass wraps the shorter part around, and the slice is only a view.
            before, after = (0, split) if 2 * split <= n else (n - split, 0)
            a = sliced(padded(a, each, before, after, "wrap"), each, after, after + n)
    return a


@implements(np.diff)
def diff(
    a: LazyArray, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None
) -> LazyArray:
    x = constant(a)
    if n < 0:
        raise ValueError(f"n is {n}, but must not be negative")
    if n == 0:
        return x
    axis = axis_of(axis, x.ndim)
    check_off_time(x, axis, "diff")
    parts = [constant(part) for part in (prepend, x, append) if part is not None]
    edge = resized(x.shape, axis, 1)
    parts = [part if part.ndim else broadcast_to(part, edge).at(x.time) for part in parts]
    x = concatenate(parts, axis)
    for _ in range(n):
        minus = not_equal if x.dtype == dtypes.BOOL else subtract
        x = minus(sliced(x, axis, 1), sliced(x, axis, 0, -1))
    return x


def full_like(a: LazyArray, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> LazyArray:
    lengths = a.shape if shape is None else _options.integers("shape", shape)
    if min(lengths, default=0) < 0:
        raise ValueError(f"shape is {lengths}, but no length may be negative")
    element = a.dtype if dtype is None else dtypes.checked(dtype)
    if isinstance(fill_value, LazyArray):
        raise UnsupportedError("numpy.full_like with a lazy value", "add it to np.zeros_like")
    time = a.time if lengths == a.shape else None
    if not np.ndim(fill_value):
        return full(lengths, fill_value, element, time)
    values = constant(np.asarray(fill_value).astype(element))
    timeline.shared(a.at(time), values)
    return broadcast_to(values, lengths).at(time)


OPERATIONS[np.full_like] = full_like
OPERATIONS[np.ones_like] = lambda a, dtype=None, *, shape=None: full_like(a, 1, dtype, shape=shape)
OPERATIONS[np.zeros_like] = OPERATIONS[np.empty_like] = lambda a, dtype=None, *, shape=None: (
    full_like(a, 0, dtype, shape=shape)
)
