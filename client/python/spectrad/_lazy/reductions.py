"""Operations that fold axes away: sums, extremes, their indices, and products with a matrix."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from spectrad._lazy import dtypes, layout, selection, timeline
from spectrad._lazy.array import (
    OPERATIONS,
    LazyArray,
    UnsupportedError,
    axes_of,
    axis_of,
    constant,
    full,
    implements,
    step,
)
from spectrad._lazy.dtypes import BOOL, FLOAT64, INT64
from spectrad._lazy.pointwise import (
    absolute,
    add,
    astype,
    cast,
    check_is_real,
    computed_in,
    divide,
    negative,
    sqrt,
    square,
    subtract,
)
from spectrad._lazy.timeline import SeamError, Time

# Sums of 2^31 integers of this many bits are exact in double precision.
_EXACT_BITS = 22


def _outline(
    x: LazyArray, axes: tuple[int, ...], keepdims: bool
) -> tuple[tuple[int, ...], Time | None]:
    """The shape and the time of a result."""
    shape: list[int] = []
    origins: list[int | None] = []
    for axis, length in enumerate(x.shape):
        if keepdims or axis not in axes:
            shape.append(1 if axis in axes else length)
            origins.append(None if axis in axes else axis)
    return tuple(shape), timeline.moved(x, origins)


def _reduced(name: str, x: LazyArray, axis: Any, keepdims: bool) -> LazyArray:
    """Of floats, in their own type."""
    if not (axes := axes_of(axis, x.ndim)):
        return x
    shape, time = _outline(x, axes, keepdims)
    if name != "sum" and 0 in x.shape and _has_nothing_to_fold(name, x, axes):
        return full(shape, math.nan, x.dtype, time)
    options = {"reduction": f"REDUCTION_{name.upper()}", "axes": axes, "keep_axes": bool(keepdims)}
    given = dtypes.floating(x.dtype, x.dtype.kind == "c")
    return cast(step("reduce", options, computed_in(x, given), shape, given, time), x.dtype)


def _has_nothing_to_fold(name: str, x: LazyArray, axes: tuple[int, ...]) -> bool:
    """Raises for an extreme, except in `follow`, which must get past a short block."""
    is_empty = 0 in [x.shape[axis] for axis in axes]
    if is_empty and name not in ("mean", "median") and not x.time:
        raise ValueError(f"{name} needs an element, but axes {axes} of shape {x.shape} have none")
    return is_empty


def _converted(x: LazyArray, dtype: Any) -> LazyArray:
    return x if dtype is None else astype(x, dtype)


@implements(np.sum)
def sum_(a: LazyArray, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> LazyArray:
    x = _converted(a, dtype)
    if x.dtype.kind in "fc":
        return _reduced("sum", x, axis, keepdims)
    if dtype is not None and x.dtype != INT64:
        raise UnsupportedError(f"sum in {x.dtype}", "use dtype=np.int64")

    def exact(part: LazyArray) -> LazyArray:
        return cast(_reduced("sum", cast(part, FLOAT64), axis, keepdims), INT64)

    if x.dtype.itemsize <= 2:
        total = exact(x)
    else:
        # The server sums in floats, so wide integers go in three digits.
        wide, base = cast(x, INT64), 2**_EXACT_BITS
        digits = [exact(wide // base**2), exact(wide // base % base), exact(wide % base)]
        total = functools.reduce(lambda high, low: add(high * base, low), digits)
    return LazyArray(total.node, np.dtype(np.uint64), total.time) if x.dtype.kind == "u" else total


@implements(np.mean)
def mean(a: LazyArray, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> LazyArray:
    x = _converted(a, dtype)
    if dtype is not None and x.dtype.kind not in "fc":
        raise UnsupportedError(f"mean in {x.dtype}")
    return _reduced("mean", cast(x, dtypes.inexact(x.dtype)), axis, keepdims)


@implements(np.median)
def median(a: LazyArray, axis: Any = None, *, keepdims: bool = False) -> LazyArray:
    check_is_real("median", a.dtype)
    return _reduced("median", cast(a, dtypes.inexact(a.dtype)), axis, keepdims)


@implements(np.var)
def var(
    a: LazyArray, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> LazyArray:
    axes = axes_of(axis, a.ndim)
    x = a.at(None) if dtype is not None else cast(a.at(None), dtypes.inexact(a.dtype))
    _, time = _outline(a, axes, keepdims)
    power = square(absolute(subtract(x, mean(x, axes, dtype, keepdims=True))))
    count = math.prod([a.shape[i] for i in axes])
    result = mean(power, axes, dtype, keepdims=keepdims)
    return (divide(result, max(count - ddof, 0) / count) if ddof and count else result).at(time)


@implements(np.std)
def std(
    a: LazyArray, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> LazyArray:
    return sqrt(var(a, axis, dtype, ddof=ddof, keepdims=keepdims))


def _extreme(name: str, a: LazyArray, axis: Any = None, *, keepdims: bool = False) -> LazyArray:
    check_is_real(name, a.dtype)
    if a.dtype.kind == "f":
        return _reduced(name, a, axis, keepdims)
    return _first_ranked(name, a, axes_of(axis, a.ndim), keepdims)[0]


def _index_of(name: str, a: LazyArray, axis: Any = None, *, keepdims: bool = False) -> LazyArray:
    check_is_real(f"arg{name}", a.dtype)
    axes = tuple(range(a.ndim)) if axis is None else (axis_of(axis, a.ndim),)
    if name == "min" and a.dtype.kind == "f":
        # NaN ranks highest, and NumPy's argmin finds it too.
        name, a = "max", negative(a)
    return _first_ranked(name, a, axes, keepdims)[1]


def _first_ranked(
    name: str, x: LazyArray, axes: tuple[int, ...], keepdims: bool
) -> tuple[LazyArray, LazyArray]:
    """The largest or smallest element with all its bits, and its index in those axes merged."""
    shape, time = _outline(x, axes, keepdims)
    if _has_nothing_to_fold(name, x, axes):
        return full(shape, 0, x.dtype, time), full(shape, -1, INT64, time)
    x, axis = x.at(None), axes[0] if len(axes) == 1 else -1
    if len(axes) != 1:
        others = [i for i in range(x.ndim) if i not in axes]
        merged = (*[x.shape[i] for i in others], math.prod([x.shape[i] for i in axes]))
        x = layout.reshaped(layout.permuted(x, [*others, *axes]), merged, None)
    value, index = selection.lazy_topk(x, 1, axis, name == "max", True)
    return layout.reshaped(value, shape, time), layout.reshaped(index, shape, time)


OPERATIONS[np.max] = OPERATIONS[np.amax] = functools.partial(_extreme, "max")
OPERATIONS[np.min] = OPERATIONS[np.amin] = functools.partial(_extreme, "min")
OPERATIONS[np.argmax] = functools.partial(_index_of, "max")
OPERATIONS[np.argmin] = functools.partial(_index_of, "min")


@implements(np.any)
def any_(a: LazyArray, axis: Any = None, *, keepdims: bool = False) -> LazyArray:
    return cast(_reduced("sum", cast(cast(a, BOOL), dtypes.FLOAT32), axis, keepdims), BOOL)


@implements(np.all)
def all_(a: LazyArray, axis: Any = None, *, keepdims: bool = False) -> Any:
    return ~any_(~cast(a, BOOL), axis, keepdims=keepdims)


@implements(np.matmul)
def matmul(x1: Any, x2: Any) -> LazyArray:
    a, b = constant(x1), constant(x2)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-2 if b.ndim > 1 else 0]:
        raise ValueError(f"matmul cannot multiply shapes {a.shape} and {b.shape}")
    if a.ndim > 2 and b.ndim > 2:
        raise UnsupportedError("matmul of two stacks of matrices", "one side must be one matrix")
    if (dtype := dtypes.promoted(a.dtype, b.dtype)).kind not in "fc":
        raise UnsupportedError(f"matmul in {dtype}", "use astype(np.float32)")
    # The server multiplies by a matrix on the right, and it should be the constant one.
    if a.ndim <= 2 and (b.ndim > 2 or type(x1) is not LazyArray or (b.time and not a.time)):
        product = _times_matrix(layout.swapaxes(b, -1, -min(b.ndim, 2)), layout.transpose(a), dtype)
        return layout.swapaxes(product, -1, -2) if min(a.ndim, b.ndim) > 1 else product
    return _times_matrix(a, b, dtype)


def _times_matrix(x: LazyArray, matrix: LazyArray, dtype: dtypes.DType) -> LazyArray:
    time = timeline.folded_along(x, [x.ndim - 1])
    if matrix.time:
        if timeline.folded_along(matrix, [0]) != matrix.time.folded() or time and time.axis:
            raise SeamError("matmul by a matrix that is made from the block would leave a seam")
        time = matrix.time.folded()
    columns = matrix if matrix.ndim == 2 else layout.reshaped(matrix, (*matrix.shape, 1), None)
    shape, given = (*x.shape[:-1], columns.shape[1]), dtypes.floating(dtype, dtype.kind == "c")
    source, operand = computed_in(x, dtype), computed_in(columns, dtype)
    product = cast(step("matmul", None, source, shape, given, time, {"": operand}), dtype)
    return product if matrix.ndim == 2 else layout.with_axes(product, range(x.ndim - 1))


@implements(np.dot)
def dot(a: Any, b: Any) -> LazyArray:
    if not np.ndim(a) or not 0 < np.ndim(b) <= 2:
        raise UnsupportedError("numpy.dot of these shapes", "use * or @")
    return matmul(a, b)
