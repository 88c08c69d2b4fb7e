"""LazyArray, which stands for an array that the server has yet to compute."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeVar

import numpy as np

from spectrad import _arrays, _kept
from spectrad._lazy import dtypes, graph
from spectrad._lazy.dtypes import DType
from spectrad._lazy.graph import Node, Operands, note_caller
from spectrad._lazy.timeline import Time
from spectrad._memory import Array

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Our function for each of NumPy's, and for indexing and `astype`.
OPERATIONS: dict[Any, Callable[..., Any]] = {}
# Those that give a view of their argument in NumPy.
_VIEWS: set[Any] = set()
# New in NumPy 2.
_ASTYPE = getattr(np, "astype", None)


class UnsupportedError(NotImplementedError, TypeError):
    def __init__(self, what: str, hint: str = "") -> None:
        super().__init__(f"the server cannot do {what}{hint and ': '}{hint}")

    def __reduce__(self) -> tuple[Any, ...]:
        return NotImplementedError, self.args


def implements(*originals: Any, view: bool = False) -> Callable[[_Function], _Function]:
    """A decorator that makes a function stand for these, when they get a LazyArray."""

    def register(function: _Function) -> _Function:
        OPERATIONS.update(dict.fromkeys(originals, function))
        _VIEWS.update(originals if view else ())
        return function

    return register


def _method(original: Any) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: self._apply(original, (self, *args), kwargs)


def _operators(ufunc: Any) -> tuple[Callable[..., Any], ...]:
    """The methods for x + y, y + x and x += y."""

    def forward(self: LazyArray, other: Any) -> Any:
        note_caller()
        result = OPERATIONS[ufunc](self, other)
        return result.copy() if result is self or result is other else result

    def reflected(self: LazyArray, other: Any) -> Any:
        note_caller()
        return OPERATIONS[ufunc](other, self).copy()

    def in_place(self: LazyArray, other: Any) -> Any:
        result = forward(self, other)
        # NumPy gives a scalar for a result without axes, and += makes a new one of those.
        return self._take_result(result) if self.ndim else result

    return forward, reflected, in_place


def _check_arguments(original: Any, args: Any, kwargs: Any) -> None:
    """Raises, in the name of NumPy's function, for arguments that ours does not take."""
    try:
        inspect.signature(OPERATIONS[original]).bind(*args, **kwargs)
    except TypeError as error:
        raise UnsupportedError(f"this call of numpy.{original.__name__}", str(error)) from None


def _needs_values(what: str, hint: str) -> Callable[..., NoReturn]:
    def refuse(self: LazyArray, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"{what} needs the values of a lazy array, which come later: {hint}")

    return refuse


class LazyArray:
    """An array inside a function that `run` or `follow` traces: a shape and a type, but no values.

    Writing to one gives it a new node. NumPy would show that write through all views of the same
    memory. We do not, so those views raise if they are used afterwards.
    """

    __slots__ = ("_dtype", "_node", "_origin", "_seen", "_writes", "ndim", "time")

    def __init__(self, node: Node, dtype: DType, time: Time | None = None) -> None:
        self._node = node
        self.ndim = len(node.shape)
        self._dtype = dtype
        self.time = time
        # The number of writes to its memory, shared with its views, and how many of them it has.
        self._writes: list[int] | None = None
        self._seen = 0
        # The array and the key that it was indexed from.
        self._origin: tuple[LazyArray, Any] | None = None

    @property
    def node(self) -> Node:
        if self._writes and self._writes[0] != self._seen:
            raise UnsupportedError(
                "a write that shows through a view", "copy() the view, or use x = x + y for x += y"
            )
        return self._node

    @property
    def shape(self) -> tuple[int, ...]:
        return self._node.shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def size(self) -> int:
        return math.prod(self._node.shape)

    @property
    def itemsize(self) -> int:
        return self._dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def copy(self, order: str = "C") -> LazyArray:
        return LazyArray(self.node, self._dtype, self.time)

    def at(self, time: Time | None) -> LazyArray:
        return LazyArray(self.node, self._dtype, time)

    def __repr__(self) -> str:
        return f"<lazy {self.dtype}{list(self.shape)}>"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a lazy array without axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[LazyArray]:
        return (self[i] for i in range(len(self)))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is _ASTYPE:
            return self.astype(args[1], copy=kwargs.get("copy", True))
        if function not in OPERATIONS:
            raise UnsupportedError(f"{function.__module__}.{function.__name__}")
        return self._apply(function, args, kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method != "__call__":
            raise UnsupportedError(f"{ufunc.__name__}.{method}")
        if ufunc not in OPERATIONS:
            raise UnsupportedError(f"the ufunc {ufunc.__name__}")
        note_caller()
        if not kwargs:
            result = OPERATIONS[ufunc](*inputs)
            return result.copy() if result is inputs[0] or result is inputs[-1] else result
        (out,) = kwargs.pop("out", [None])
        if kwargs:
            raise UnsupportedError(f"{ufunc.__name__} with {', '.join(kwargs)}=")
        if not isinstance(out, LazyArray):
            what = f"{ufunc.__name__} into an ordinary array"
            raise UnsupportedError(what, "write x = x + y for x += y")
        return out._take_result(OPERATIONS[ufunc](*inputs))

    def __getitem__(self, key: Any) -> LazyArray:
        note_caller()
        part, is_view = OPERATIONS[operator.getitem](self, key)
        result: LazyArray = part.copy()
        if is_view:
            self._share_with(result)
            result._origin = self, key
        return result

    def __setitem__(self, key: Any, values: Any) -> None:
        note_caller()
        # In x[key] *= 2, the view has just been written, and this is how that reaches x.
        origin = values._origin if isinstance(values, LazyArray) else None
        if origin and origin[0] is self and origin[1] is key:
            self._seen = max(self._seen, values._seen)
        self._write(OPERATIONS[operator.setitem](self, key, values))

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return self._apply(np.reshape, (self, shape[0] if len(shape) == 1 else shape), options)

    def transpose(self, *axes: Any) -> Any:
        return self._apply(np.transpose, (self, axes[0] if len(axes) == 1 else axes or None), {})

    def flatten(self) -> Any:
        return self.ravel().copy()

    def conj(self) -> Any:
        return self._apply(np.conjugate, (self,), {}) if self.dtype.kind == "c" else self

    conjugate = conj

    def astype(self, dtype: Any, *, copy: bool = True) -> Any:
        if not copy and self.dtype == dtype:
            return self
        return self._apply(np.ndarray.astype, (self, dtype), {})

    def _apply(self, original: Any, args: Any, kwargs: Any) -> Any:
        note_caller()
        if "out" in kwargs and kwargs["out"] is None:
            del kwargs["out"]
        try:
            result = OPERATIONS[original](*args, **kwargs)
        except TypeError:
            _check_arguments(original, args, kwargs)
            raise
        if type(result) is LazyArray:
            # An operation that has nothing to do gives back its argument.
            result = result.copy()
            if original in _VIEWS:
                self._share_with(result)
        return result

    def _share_with(self, view: LazyArray) -> None:
        view._writes = self._writes = self._writes or [0]
        view._seen = self._seen

    def _take_result(self, result: LazyArray) -> LazyArray:
        if result.shape != self.shape:
            raise ValueError(f"a result of shape {result.shape} does not fit in shape {self.shape}")
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise TypeError(f"a result of {result.dtype} does not fit in an array of {self.dtype}")
        self._write(result.astype(self.dtype))
        return self

    def _write(self, result: LazyArray) -> None:
        self._node, self.time = result.node, result.time
        if self._writes:
            self._writes[0] = self._seen = self._writes[0] + 1

    __array__ = _needs_values(
        "making a NumPy array",
        "use spectrad.signal for scipy.signal, and np.zeros_like(x, shape=...) for a grid to fill",
    )
    __bool__ = _needs_values("a branch", "use np.where, & and |")
    __index__ = __int__ = _needs_values("an integer", "it can index only another lazy array")
    __float__ = __complex__ = item = tolist = _needs_values("a Python number", "return the array")

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __eq__, __ne__ = _method(np.equal), _method(np.not_equal)
    __lt__, __le__ = _method(np.less), _method(np.less_equal)
    __gt__, __ge__ = _method(np.greater), _method(np.greater_equal)
    __neg__, __pos__ = _method(np.negative), _method(np.positive)
    __abs__, __invert__ = _method(np.absolute), _method(np.invert)
    __copy__ = copy

    T = property(_method(np.transpose))
    real, imag = property(_method(np.real)), property(_method(np.imag))
    clip, dot, take = _method(np.clip), _method(np.dot), _method(np.take)
    ravel, squeeze, swapaxes = _method(np.ravel), _method(np.squeeze), _method(np.swapaxes)
    sum, mean, std, var = _method(np.sum), _method(np.mean), _method(np.std), _method(np.var)
    max, min, any, all = _method(np.max), _method(np.min), _method(np.any), _method(np.all)
    argmax, argmin = _method(np.argmax), _method(np.argmin)


def _missing(name: str) -> property:
    def refuse(self: LazyArray) -> NoReturn:
        raise _MissingError(f"ndarray.{name}")

    return property(refuse)


class _MissingError(UnsupportedError, AttributeError):
    pass


for _name in dir(np.ndarray):
    if not _name.startswith("_") and not hasattr(LazyArray, _name):
        setattr(LazyArray, _name, _missing(_name))


def tensor(source: Any) -> LazyArray:
    """An array that is sent as it is, so it must not change until the call is over."""
    if type(source) is LazyArray:
        return source
    return _tensor(np.asarray(source), None)


def constant(source: Any) -> LazyArray:
    """An array with the values that it has now, since the traced function may yet change it."""
    if type(source) is LazyArray:
        return source
    x = _kept.array_of(source)
    if (snapshot := _kept.snapshot_of(x)) or x.dtype.hasobject:
        return _tensor(x, snapshot)
    data = x.tobytes()
    return _tensor(np.ndarray(x.shape, x.dtype, data), (x.dtype, data))


def _tensor(x: Array, identity: Any) -> LazyArray:
    dtype = dtypes.AS_THEY_ARE.get(x.dtype)
    if dtype is not None and x.ndim and x.size:
        options = x, identity or _kept.snapshot_of(x) or id(x)
        return LazyArray(Node(graph.TENSOR, options, None, x.shape, dtype), dtype)
    note_caller()
    if x.dtype.names:
        sent, dtype = _arrays.for_steps(x), dtypes.COMPLEX64
    elif (dtype := dtypes.checked(x.dtype)) == (stored := dtypes.STORED[dtype]):
        sent = x
    else:
        sent = _arrays.for_steps(x) if dtype.itemsize == 8 else _kept.converted(x, stored)
    if x.size == 0:
        return empty(x.shape, dtype)
    options = sent, _kept.snapshot_of(sent) or identity or id(sent)
    node = Node(graph.TENSOR, options, None, x.shape or (1,), sent.dtype.newbyteorder("="))
    if x.ndim == 0:
        node = Node("reshape", {"shape": ()}, node, (), node.dtype)
    if x.dtype.names:
        node = Node("cast", {"dtype": _arrays.WIRE_NAMES[dtype]}, node, x.shape, dtype)
    return LazyArray(node, dtype)


def known(x: Any, name: str) -> Array:
    """The values of a parameter, which may be an argument of the traced function."""
    if not isinstance(x, LazyArray):
        return np.asarray(x)
    if x.node.kind != graph.TENSOR or x.time:
        raise UnsupportedError(f"this with a computed `{name}`", "work it out beforehand")
    values: Array = x.node.options[0]
    return values


def empty(shape: tuple[int, ...], dtype: DType, time: Time | None = None) -> LazyArray:
    return LazyArray(Node(graph.EMPTY, None, None, shape, dtypes.STORED[dtype]), dtype, time)


def full(shape: tuple[int, ...], value: Any, dtype: DType, time: Time | None = None) -> LazyArray:
    one = constant(np.full((1,) * len(shape), value, dtype))
    return repeated(one, shape).at(time)


def repeated(x: LazyArray, shape: tuple[int, ...]) -> LazyArray:
    """Repeats axes of length 1, to give a shape with as many axes."""
    for axis, length in reversed(list(enumerate(shape))):
        if x.shape[axis] != length:
            options = {"axis": axis, "after": length - 1, "mode": "MODE_EDGE"}
            x = step("pad", options, x.node, resized(x.shape, axis, length), x.dtype, x.time)
    return x


def step(
    kind: str,
    options: Any,
    source: Node,
    shape: tuple[int, ...],
    dtype: DType,
    time: Time | None,
    operands: Operands | None = None,
) -> LazyArray:
    """The result of a step. From a source without elements, that is zeros."""
    if 0 in shape:
        return empty(shape, dtype, time)
    if source.kind == graph.EMPTY:
        return full(shape, 0, dtype, time)
    return LazyArray(
        Node(kind, options, source, shape, dtypes.STORED[dtype], operands), dtype, time
    )


def resized(shape: tuple[int, ...], axis: int, length: int) -> tuple[int, ...]:
    lengths = [*shape]
    lengths[axis] = length
    return tuple(lengths)


class AxisError(ValueError, IndexError):
    pass


def axis_of(axis: Any, ndim: int) -> int:
    """The axis, counted from the start."""
    if not -ndim <= (number := operator.index(axis)) < ndim:
        raise AxisError(f"axis is {number}, but the array has {ndim} axes")
    return number % ndim


def axes_of(axes: Any, ndim: int) -> tuple[int, ...]:
    """The same for one axis or several. None stands for all."""
    if axes is None:
        return tuple(range(ndim))
    if type(axes) is int or (type(axes) is not tuple and not np.iterable(axes)):
        return (axis_of(axes, ndim),)
    listed = tuple([axis_of(axis, ndim) for axis in axes])
    if len(set(listed)) < len(listed):
        raise ValueError(f"axis is {axes}, but each axis may come only once")
    return listed


OPERATIONS[np.copy] = lambda a, order="K": a
OPERATIONS[np.shape] = lambda a: a.shape
OPERATIONS[np.ndim] = lambda a: a.ndim
OPERATIONS[np.size] = lambda a, axis=None: math.prod(a.shape[i] for i in axes_of(axis, a.ndim))
OPERATIONS[np.iscomplexobj] = lambda x: x.dtype.kind == "c"
OPERATIONS[np.isrealobj] = lambda x: x.dtype.kind != "c"
OPERATIONS[np.result_type] = lambda *each: np.result_type(
    *[x.dtype if isinstance(x, LazyArray) else x for x in each]
)
