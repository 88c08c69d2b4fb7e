"""Functions of each element: casts, the ufuncs, `where` and `clip`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from spectrad import _arrays, _kept
from spectrad._lazy import dtypes, graph, timeline
from spectrad._lazy.array import (
    OPERATIONS,
    LazyArray,
    UnsupportedError,
    constant,
    implements,
    step,
)
from spectrad._lazy.array import full as filled
from spectrad._lazy.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, DType, floating, promoted
from spectrad._lazy.graph import Node
from spectrad._wire import Message

# A LazyArray, or a Python number.
Value: TypeAlias = Any

broadcast_shapes = functools.lru_cache(1024)(np.broadcast_shapes)


def typed(source: Any) -> tuple[Value, DType | dtypes.Weak]:
    if type(source) is LazyArray:
        return source, source.dtype
    if type(source) in dtypes.OF_PYTHON:
        return source, dtypes.OF_PYTHON[type(source)]
    x = _kept.array_of(source)
    if x.ndim == 0 and x.dtype.kind in "biufc":
        return x.item(), dtypes.checked(x.dtype)
    array = constant(x)
    return array, array.dtype


def cast(x: LazyArray, dtype: DType) -> LazyArray:
    if x.dtype is dtype or x.dtype == dtype:
        return x
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        return cast(real(x), dtype)
    if dtypes.STORED[dtype] != dtype and not np.can_cast(x.dtype, dtype):
        # The server holds this type in a wider one, so its cast would keep too much.
        if dtype.itemsize == 8:
            raise UnsupportedError(f"astype({dtype}) of {x.dtype}", "use int64")
        wide, count = cast(x, INT64), 256**dtype.itemsize
        x = clip(wide, 0, count - 1) if x.dtype.kind == "f" else wide % count
    return _held_as(x, dtype)


def _held_as(x: LazyArray, dtype: DType) -> LazyArray:
    """As `cast`, for values that are known to fit the type."""
    if (stored := dtypes.STORED[dtype]) == x.node.dtype:
        return LazyArray(x.node, dtype, x.time)
    return step("cast", {"dtype": _arrays.WIRE_NAMES[stored]}, x.node, x.shape, dtype, x.time)


@implements(np.ndarray.astype)
def astype(x: LazyArray, dtype: Any) -> LazyArray:
    return cast(x, dtypes.checked(dtype))


def computed_in(x: LazyArray, dtype: DType) -> Node:
    """A node with the values of `x`, on which a step computes in the precision of a float type.

    Steps convert what they read, so this leaves out a cast that does no more than that.
    """
    node = x.node
    if node.dtype is dtype is not FLOAT16 and node.kind != "cast":
        return node
    wanted = floating(dtype, x.dtype.kind == "c")
    if node.kind == "cast" and node.dtype == wanted:
        assert node.source
        if dtypes.computed_as(node.source.dtype) is wanted:
            return node.source
    return node if dtypes.computed_as(node.dtype) is wanted else cast(x, wanted).node


def _node_in(x: LazyArray, dtype: DType) -> Node:
    return computed_in(x, dtype) if dtype.kind in "fc" else cast(x, dtype).node


def _number_in(value: Any, dtype: DType, ndim: int) -> Node | Message:
    """The operand for a Python number, beside an array that is computed in `dtype`."""
    if dtype == FLOAT16:
        value = float(np.float16(value))
    is_negative_zero = value == 0 and str(value) == "-0.0"
    limit = 2**53 if dtype == INT64 else 1e38
    if type(value) is not complex and dtype != BOOL and abs(value) < limit and not is_negative_zero:
        return {"scalar": float(value)}
    if dtype.kind in "fc":
        dtype = floating(dtype, type(value) is complex)
    return constant(np.array([value] if ndim else value, dtype)).node


def _binary(function: str, a: Value, b: Value, dtype: DType, result: DType) -> LazyArray:
    """Computes in `dtype`, which is BOOL, INT64 or a float type."""
    options: Message = {"function": function}
    if type(a) is not LazyArray or (
        type(b) is LazyArray and a.node.kind == graph.TENSOR and a.size <= b.size
    ):
        a, b, options["swap"] = b, a, True
    operand: Node | Message
    if type(b) is not LazyArray:
        shape, time = a.shape, a.time
        source, operand = _node_in(a, dtype), _number_in(b, dtype, a.ndim)
    else:
        time, shape = timeline.shared(a, b), broadcast_shapes(a.shape, b.shape)
        if (a_type := a.dtype).kind in "fc" and (b_type := b.dtype).kind in "fc":
            # The step takes the wider precision by itself.
            source, operand = computed_in(a, a_type), computed_in(b, b_type)
        else:
            source, operand = _node_in(a, dtype), _node_in(b, dtype)
    given = BOOL if result is BOOL else FLOAT32 if dtype is FLOAT16 else dtype
    y = step("binary", options, source, shape, given, time, {"operand": operand})
    return y if given is result else _held_as(y, result)


def _with_plain_number(function: str, x: Any, number: Any) -> LazyArray | None:
    """A short way through `_binary` for its commonest case: real floats, then a Python number."""
    if type(number) not in (float, int) or type(x) is not LazyArray or not 0 < abs(number) < 1e38:
        return None
    node = x.node
    dtype = node.dtype
    if (dtype is not FLOAT32 and dtype is not FLOAT64) or node.kind in ("cast", graph.EMPTY):
        return None
    options = {"function": function, "operand": {"scalar": float(number)}}
    return LazyArray(Node("binary", options, node, node.shape, dtype), dtype, x.time)


def _integers_only_in_int64(name: str, dtype: DType) -> None:
    if dtype.kind in "biu" and dtype != INT64:
        raise UnsupportedError(f"{name} in {dtype}", "use astype(np.float32) or astype(np.int64)")


def check_is_real(name: str, dtype: DType) -> None:
    if dtype.kind == "c":
        raise UnsupportedError(f"{name} of complex numbers", "take abs() or the real part first")


def _arithmetic(ufunc: np.ufunc, on_bools: str = "") -> Callable[[Any, Any], LazyArray]:
    name = ufunc.__name__
    function = f"FUNCTION_{name.upper()}"
    # These two give one of their arguments, so they cannot overflow.
    selects = name in ("maximum", "minimum")
    needs_order = selects or name in ("floor_divide", "remainder")

    @implements(ufunc)
    def compute(x1: Any, x2: Any) -> LazyArray:
        if (result := _with_plain_number(function, x1, x2)) is not None:
            return result
        (a, a_type), (b, b_type) = typed(x1), typed(x2)
        dtype = promoted(a_type, b_type)
        if needs_order:
            check_is_real(name, dtype)
        if dtype.kind in "fc":
            return _binary(function, a, b, dtype, dtype)
        if dtype == BOOL and on_bools:
            return _binary(on_bools, a, b, BOOL, BOOL)
        if not selects:
            _integers_only_in_int64(name, dtype)
        return _binary(function, _fitting(a, dtype), _fitting(b, dtype), INT64, dtype)

    return compute


def _fitting(value: Value, dtype: DType) -> Value:
    if type(value) is int and not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
        raise OverflowError(f"{value} does not fit in {dtype}")
    return value


add = _arithmetic(np.add, "FUNCTION_LOGICAL_OR")
subtract = _arithmetic(np.subtract)
multiply = _arithmetic(np.multiply, "FUNCTION_LOGICAL_AND")
maximum = _arithmetic(np.maximum, "FUNCTION_LOGICAL_OR")
minimum = _arithmetic(np.minimum, "FUNCTION_LOGICAL_AND")
_arithmetic(np.floor_divide)
_arithmetic(np.remainder)


@implements(np.divide)
def divide(x1: Any, x2: Any) -> LazyArray:
    if (result := _with_plain_number("FUNCTION_DIVIDE", x1, x2)) is not None:
        return result
    (a, a_type), (b, b_type) = typed(x1), typed(x2)
    dtype = dtypes.inexact(promoted(a_type, b_type))
    return _binary("FUNCTION_DIVIDE", a, b, dtype, dtype)


@implements(np.power)
def power(x1: Any, x2: Any) -> LazyArray:
    (a, a_type), (b, b_type) = typed(x1), typed(x2)
    dtype = promoted(a_type, b_type)
    # NumPy squares booleans in int8.
    _integers_only_in_int64("power", BOOL if a_type is BOOL and dtype == INT64 else dtype)
    if type(b) in (int, float) and b in (0.5, 1, 2):
        a = cast(a, dtype)
        return a if b == 1 else square(a) if b == 2 else sqrt(a)
    if dtype != INT64:
        return _binary("FUNCTION_POWER", a, b, dtype, dtype)
    if type(b) is not int or not 0 < b < 64:
        raise UnsupportedError("this power of integers", "use astype(np.float64)")
    return functools.reduce(multiply, [cast(a, INT64)] * b)


def _comparison(ufunc: np.ufunc) -> Callable[[Any, Any], LazyArray]:
    function = f"FUNCTION_{ufunc.__name__.upper()}"

    @implements(ufunc)
    def compare(x1: Any, x2: Any) -> LazyArray:
        (a, a_type), (b, b_type) = typed(x1), typed(x2)
        dtype = promoted(a_type, b_type)
        if ufunc not in (np.equal, np.not_equal):
            check_is_real(ufunc.__name__, dtype)
        exact = FLOAT32 if dtype == BOOL else INT64 if dtype.kind in "iu" else dtype
        return _binary(function, a, b, exact, BOOL)

    return compare


equal, not_equal = _comparison(np.equal), _comparison(np.not_equal)
for _each in np.less, np.less_equal, np.greater, np.greater_equal:
    _comparison(_each)


def _truth(source: Any) -> Value:
    value, _ = typed(source)
    return cast(value, BOOL) if type(value) is LazyArray else bool(value)


def _logic(logical: np.ufunc, bitwise: np.ufunc, function: Callable[..., LazyArray]) -> None:
    def on_bools(*inputs: Any) -> LazyArray:
        if (dtype := promoted(*[typed(x)[1] for x in inputs])) != BOOL:
            raise UnsupportedError(f"{bitwise.__name__} in {dtype}", "it takes booleans")
        return function(*inputs)

    OPERATIONS[logical] = lambda *inputs: function(*map(_truth, inputs))
    OPERATIONS[bitwise] = on_bools


_logic(np.logical_and, np.bitwise_and, multiply)
_logic(np.logical_or, np.bitwise_or, add)
_logic(np.logical_xor, np.bitwise_xor, not_equal)
_logic(np.logical_not, np.invert, lambda x: equal(x, False))


def _elementwise(function: str, x: LazyArray, gives_real: bool = False) -> LazyArray:
    """Takes integers in the smallest float type that holds them, as NumPy's ufuncs do."""
    dtype = promoted(x.dtype, FLOAT16)
    given = floating(dtype, dtype.kind == "c" and not gives_real)
    source = computed_in(x, dtype)
    result = step("elementwise", f"ELEMENTWISE_{function}", source, x.shape, given, x.time)
    return cast(result, FLOAT16) if dtype is FLOAT16 else result


for _name in "sqrt", "exp", "log", "log10", "sin", "cos":
    OPERATIONS[getattr(np, _name)] = functools.partial(_elementwise, _name.upper())
sqrt = functools.partial(_elementwise, "SQRT")


@implements(np.negative)
def negative(x: LazyArray) -> LazyArray:
    _integers_only_in_int64("negative", x.dtype)
    return subtract(0, x) if x.dtype == INT64 else _elementwise("NEGATE", x)


@implements(np.absolute)
def absolute(x: LazyArray) -> LazyArray:
    if x.dtype.kind in "bu":
        return x
    _integers_only_in_int64("absolute", x.dtype)
    return maximum(x, negative(x)) if x.dtype == INT64 else _elementwise("ABS", x, True)


@implements(np.square)
def square(x: LazyArray) -> LazyArray:
    if x.dtype.kind != "f":
        _integers_only_in_int64("square", x.dtype)
        return multiply(x, x)
    if (node := x.node).kind == "elementwise" and node.options == "ELEMENTWISE_ABS":
        assert node.source
        return step("elementwise", "ELEMENTWISE_POWER", node.source, x.shape, x.dtype, x.time)
    return _elementwise("POWER", x)


@implements(np.conjugate)
def conjugate(x: LazyArray) -> LazyArray:
    if x.dtype == BOOL:
        return cast(x, np.dtype(np.int8))
    return _elementwise("CONJ", x) if x.dtype.kind == "c" else x


@implements(np.real, view=True)
def real(val: LazyArray) -> LazyArray:
    return _elementwise("REAL", val, True) if val.dtype.kind == "c" else val


@implements(np.imag, view=True)
def imag(val: LazyArray) -> LazyArray:
    if val.dtype.kind != "c":
        return filled(val.shape, 0, val.dtype, val.time)
    return _elementwise("IMAG", val, True)


@implements(np.angle)
def angle(z: LazyArray, deg: bool = False) -> LazyArray:
    radians = _elementwise("ANGLE", cast(z, promoted(z.dtype, "weak int")), True)
    return multiply(radians, 180 / math.pi) if deg else radians


def make_complex(re: LazyArray, im: LazyArray) -> LazyArray:
    """Of two real arrays."""
    dtype = promoted(re.dtype, im.dtype, dtypes.COMPLEX64)
    time, shape = timeline.shared(re, im), broadcast_shapes(re.shape, im.shape)
    source, operand = computed_in(re, dtype), computed_in(im, dtype)
    return step("make_complex", None, source, shape, dtype, time, {"": operand})


def _polar(function: str, re: Any, im: Any) -> LazyArray:
    (a, a_type), (b, b_type) = typed(re), typed(im)
    if (dtype := promoted(promoted(a_type, b_type), FLOAT16)).kind == "c":
        raise TypeError("arctan2 and hypot take real numbers")
    a, b = (x if type(x) is LazyArray else constant(np.array(x, dtype)) for x in (a, b))
    return cast(_elementwise(function, make_complex(a, b), True), dtype)


OPERATIONS[np.arctan2] = lambda y, x: _polar("ANGLE", x, y)
OPERATIONS[np.hypot] = lambda x, y: _polar("ABS", x, y)
OPERATIONS[np.floor] = lambda x: x if x.dtype.kind in "biu" else _elementwise("FLOOR", x)
OPERATIONS[np.ceil] = lambda x: x if x.dtype.kind in "biu" else -np.floor(-x)
OPERATIONS[np.log2] = lambda x: divide(_elementwise("LOG", x), math.log(2))
OPERATIONS[np.positive] = lambda x: x
OPERATIONS[np.isnan] = lambda x: not_equal(x, x)


@implements(np.where)
def where(condition: Any, *choices: Any) -> LazyArray:
    if len(choices) != 2:
        raise UnsupportedError("numpy.where of a condition alone", "use spectrad.topk")
    test = cast(constant(condition), BOOL)
    (a, a_type), (b, b_type) = map(typed, choices)
    result = promoted(a_type, b_type)
    dtype = INT64 if result.kind in "iu" else result
    if dtype == INT64:
        a, b = _fitting(a, result), _fitting(b, result)
    if type(a) is not LazyArray and type(b) is LazyArray:
        test, a, b = equal(test, False), b, a
    elif type(a) is not LazyArray:
        a = constant(np.array([a] if test.ndim else a, result))
    arrays = [test, a, b] if type(b) is LazyArray else [test, a]
    time, shape = timeline.shared(*arrays), broadcast_shapes(*[x.shape for x in arrays])
    if dtype.kind == "c" and a.dtype.kind != "c":
        a = cast(a, dtype)
    other = _node_in(b, dtype) if type(b) is LazyArray else _number_in(b, dtype, len(shape))
    operands: graph.Operands = {"condition": test.node, "otherwise": other}
    given = FLOAT32 if dtype == FLOAT16 else dtype
    return _held_as(step("where", {}, _node_in(a, dtype), shape, given, time, operands), result)


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    x = constant(a)
    if x.dtype.kind in "iu":
        # NumPy takes a bound that lies beyond the type's range as none.
        low = None if type(low) is int and low <= np.iinfo(x.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(x.dtype).max else high
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)
