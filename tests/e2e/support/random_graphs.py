"""Seeded random graphs of named steps, each step with the NumPy function that it stands for.

A test applies each function to the arguments that the server itself computed. So rounding errors
do not add up, and a comparison or a selection has one right answer.

Lengths are few and often equal, so that axes which must not be cut together look as if they could.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
import scipy.signal
from numpy.lib.stride_tricks import sliding_window_view
from spectrad.v1 import spectral_pb2 as pb

from support import steps, tensors
from support.random_cases import pick, spell_axis

TYPES = ["f4", "f4", "f4", "f8", "c8", "c16", "i2", "i4", "i8", "u1", "f2", "?"]
_LENGTHS = [1, 3, 3, 3, 4, 4, 9]
_MAX_ELEMENTS = 3000
_OF_COMPLEX = ["add", "subtract", "multiply", "divide", "power", "equal", "not_equal"]
_OF_ONE = {
    "negate": np.negative,
    "abs": np.abs,
    "conj": np.conj,
    "real": np.real,
    "imag": np.imag,
    "power": lambda x: np.abs(x) ** 2,
    **{name: getattr(np, name) for name in ["sqrt", "exp", "log", "log10", "sin", "cos"]},
}


@dataclasses.dataclass
class Node:
    step: pb.Step
    # Takes the step's input and then `operands`. Returns its result, or a dict from the suffixes
    # of its name to its results.
    function: Callable
    # Each is a name or an array.
    operands: tuple = ()

    def results(self, values):
        """What the step must give, by name, if the results before it are `values`."""
        named = (self.step.source, *self.operands)
        with np.errstate(all="ignore"):
            result = self.function(*(values[x] if isinstance(x, str) else x for x in named))
        parts = result if isinstance(result, dict) else {"": result}
        return {self.step.name + suffix: np.asarray(part) for suffix, part in parts.items()}


def floats_for(*arrays):
    """The type of arithmetic on these arrays."""
    wide = any(tensors.is_double_precision(tensors.name_of(x)) for x in arrays)
    return np.dtype([["f4", "f8"], ["c8", "c16"]][any(map(np.iscomplexobj, arrays))][wide])


def _sum_type(a, b):
    return (
        np.dtype("i8") if {a.dtype.char, b.dtype.char} in ({"l"}, {"l", "?"}) else floats_for(a, b)
    )


def _in_floats(function):
    return lambda *arrays: function(*(x.astype(floats_for(*arrays)) for x in arrays))


def overlap_add(frames, hop):
    *lines, count, length = frames.shape
    total = np.zeros([*lines, (count - 1) * hop + length], frames.dtype)
    for i in range(count):
        total[..., i * hop : i * hop + length] += frames[..., i, :]
    return total


def scatter(x, indices, length, axis):
    grid = np.zeros([length, *np.delete(x.shape, axis)], x.dtype)
    for index, element in zip(indices, np.moveaxis(x, axis, 0), strict=True):
        grid[index] = element
    return np.moveaxis(grid, 0, axis)


def sosfilt(x, sections, state, axis):
    """The result and the final state, with states laid out as the step has them."""
    lines = np.moveaxis(x, axis, -1).astype(np.result_type(x, state, "f8"))
    state = np.broadcast_to(state, [*lines.shape[:-1], len(sections), 2]).astype(lines.dtype)
    y, final = scipy.signal.sosfilt(
        sections / sections[:, 3:4], lines, zi=np.moveaxis(state, -2, 0)
    )
    dtype = np.result_type(floats_for(x), "c8" if np.iscomplexobj(y) else "f4")
    return {"": np.moveaxis(y, -1, axis).astype(dtype), ".state": np.moveaxis(final, 0, -2)}


class _Maker:
    """Makes one step on `x`. Each public method is a kind of step, and gives None if it cannot."""

    def __init__(self, rng, values, x):
        self._rng, self._values, self._x = rng, values, x
        self._axis = int(rng.integers(max(x.ndim, 1)))
        self._spelled = spell_axis(rng, self._axis, x.ndim)
        self._n = x.shape[self._axis] if x.ndim else 0

    def _pick(self, choices):
        return pick(self._rng, list(choices))

    def _noise(self, shape, dtype=None):
        return noise(self._rng, shape, dtype or self._pick(TYPES))

    def _operand(self, suits, fresh):
        """An earlier result that suits, or `fresh`: for the step, for the Node, and as a value."""
        names = [name for name, value in self._values.items() if suits(value)]
        if names and (fresh.ndim == 0 or self._rng.random() < 0.7):
            name = self._pick(names)
            return name, name, self._values[name]
        if fresh.ndim == 0:
            fresh = fresh[None]
        return tensors.encode(fresh, column_major=self._rng.random() < 0.2), fresh, fresh

    def _broadcasting(self, dtype=None):
        def suits(value):
            pairs = zip(value.shape[::-1], self._x.shape[::-1], strict=False)
            return value.dtype == (dtype or value.dtype) and all(
                1 in p or p[0] == p[1] for p in pairs
            )

        shape = [self._pick([1, n, n]) for n in self._x.shape][self._pick([0, 0, 1]) :]
        return self._operand(suits, self._noise(shape, dtype))

    def _broadcasting_or_scalar(self):
        if self._rng.random() < 0.6:
            return self._broadcasting()
        number = self._pick([0, 2, -3, 0.5, 0.1])
        whole = self._x.dtype == "i8" and isinstance(number, int)
        value = np.array(number, "i8" if whole else floats_for(self._x.real))
        return number, value, value

    def elementwise(self):
        name = self._pick(_OF_ONE)
        return Node(steps.elementwise(name), _in_floats(_OF_ONE[name]))

    def binary(self):
        sent, operand, value = self._broadcasting_or_scalar()
        real = not (np.iscomplexobj(self._x) or np.iscomplexobj(value))
        name, swap = self._pick(steps.BINARY if real else _OF_COMPLEX), self._rng.random() < 0.4

        def function(a, b):
            dtype = floats_for(a, b) if name in ("divide", "power") else _sum_type(a, b)
            return getattr(np, name)(*[a.astype(dtype), b.astype(dtype)][:: -1 if swap else 1])

        return Node(steps.binary(name, sent, swap=swap), function, (operand,))

    def where(self):
        condition, otherwise = self._broadcasting("?"), self._broadcasting_or_scalar()
        if not _broadcast(condition[2], otherwise[2]):
            return None

        def function(a, chosen, b):
            dtype = "?" if a.dtype == b.dtype == "?" else _sum_type(a, b)
            return np.where(chosen, a.astype(dtype), b.astype(dtype))

        step = steps.where(condition[0], otherwise[0])
        return Node(step, function, (condition[1], otherwise[1]))

    def cast(self):
        if np.iscomplexobj(self._x):
            dtype = self._pick(["c8", "c16", "?"])
        else:
            dtype = self._pick(t for t in TYPES if t != "u1" or self._x.dtype.kind != "f")
        return Node(steps.cast(dtype), lambda x: x.astype(dtype))

    def load(self):
        fresh = self._noise(self._x.shape[self._pick([0, 0, 1]) :] or [3])
        return Node(steps.load(fresh), lambda _: fresh)

    def transpose(self):
        axes = self._rng.permutation(self._x.ndim).tolist()
        return Node(steps.transpose(*axes), lambda x: x.transpose(axes))

    def reshape(self):
        shape = [n for n in self._x.shape if n > 1 or self._rng.random() < 0.5]
        at = self._rng.integers(len(shape) + 1)
        if self._rng.random() < 0.3:
            shape[at : at + 2] = [-1]
        else:
            shape.insert(at, 1)
        return Node(steps.reshape(*shape), lambda x: x.reshape(shape))

    def along_reduce(self):
        axes = self._rng.permutation(self._x.ndim)[: self._pick([1, 1, 2, 3])].tolist()
        name = self._pick(["mean", "sum"] if np.iscomplexobj(self._x) else steps.REDUCTIONS)
        keep = self._rng.random() < 0.6
        function = _in_floats(lambda x: getattr(np, name)(x, tuple(axes), keepdims=keep))
        return Node(steps.reduce(name, axes=axes, keep_axes=keep), function)

    def along_slice(self):
        part = self._pick([(None, None, -1), (1, None, None), (None, None, 2), (0, 1, None)])
        index = (*[slice(None)] * self._axis, slice(*part))
        return Node(steps.sliced(*part, self._spelled), lambda x: x[index])

    def along_fft(self):
        if self._n > 9:
            return None
        function = _in_floats(lambda x: np.fft.fft(x, axis=self._axis))
        return Node(steps.fft(axes=[self._spelled]), function)

    def along_top_k(self):
        if np.iscomplexobj(self._x):
            return None
        k = self._pick([1, self._n])

        def function(x):
            indices = np.argsort(x, self._axis, kind="stable").take(range(k), self._axis)
            return {"": np.take_along_axis(x, indices, self._axis), ".indices": indices}

        return Node(steps.top_k(k, axis=self._spelled, smallest=True), function)

    def along_pad(self):
        mode, ends = self._pick(steps.PAD_MODES), [self._pick([0, 1, 2, 11]) for _ in range(2)]
        widths = [ends if axis == self._axis else (0, 0) for axis in range(self._x.ndim)]
        theirs = "constant" if mode == "zeros" else mode
        return Node(steps.pad(*ends, mode, self._spelled), lambda x: np.pad(x, widths, theirs))

    def along_concatenate(self):
        def others(x):
            return x.dtype, x.ndim, x.shape[: self._axis], x.shape[self._axis + 1 :]

        shape = list(self._x.shape)
        shape[self._axis] = self._pick([1, 2])
        sent, operands, _ = zip(
            *(
                self._operand(
                    lambda x: others(x) == others(self._x), self._noise(shape, self._x.dtype)
                )
                for _ in range(self._pick([1, 2]))
            ),
            strict=True,
        )
        step = steps.concatenate(*sent, axis=self._spelled)
        return Node(step, lambda *parts: np.concatenate(parts, self._axis), operands)

    def along_frames(self):
        length, hop = int(self._rng.integers(self._n)) + 1, self._pick([1, 2, 3])
        index = (*[slice(None)] * self._axis, slice(None, None, hop))
        step = steps.frames(length, hop, self._spelled)
        return Node(step, lambda x: sliding_window_view(x, length, self._axis)[index])

    def along_overlap_add(self):
        hop = self._pick([1, 2, 5])
        function = _in_floats(lambda x: overlap_add(x, hop))
        return Node(steps.overlap_add(hop), function) if self._x.ndim > 1 else None

    def _indices(self, length, shape, suits):
        found = [x for name, x in self._values.items() if name.endswith(".indices")]
        fresh = self._rng.integers(-length, length, shape).astype(self._pick(["i2", "i4", "i8"]))
        # A selection's axis is no longer than 9 where its indices are used.
        usable = length >= 9 and all(x.max() < 9 for x in found)
        return self._operand(lambda x: usable and any(x is y for y in found) and suits(x), fresh)

    def along_take(self):
        sent, operand, _ = self._indices(self._n, self._pick([[3], [4], [3, 2]]), lambda _: True)
        step = steps.take(sent, self._spelled)
        return Node(step, lambda x, indices: x.take(indices, self._axis), (operand,))

    def along_scatter(self):
        length = self._pick([3, 9])
        sent, operand, _ = self._indices(length, [self._n], lambda x: x.shape == (self._n,))
        step = steps.scatter(sent, length, self._spelled)
        return Node(step, lambda x, at: scatter(x, at, length, self._axis), (operand,))

    def along_matmul(self):
        n = self._x.shape[-1]
        fresh = self._noise([n, self._pick(_LENGTHS)])
        fresh = self._pick([np.triu, np.tril, np.asarray])(fresh)
        sent, operand, _ = self._operand(lambda x: x.ndim == 2 and len(x) == n, fresh)
        return Node(steps.matmul(sent), _in_floats(np.matmul), (operand,))

    def _taps(self):
        return self._operand(lambda x: x.ndim == 1, self._noise([self._pick([1, 3, 12])]))

    def along_upfirdn(self):
        (sent, operand, _), up, down = self._taps(), self._pick([1, 2, 5]), self._pick([1, 2, 3])
        function = _in_floats(lambda x, taps: scipy.signal.upfirdn(taps, x, up, down, self._axis))
        return Node(steps.upfirdn(sent, up, down, self._spelled), function, (operand,))

    def along_convolve(self):
        sent, operand, _ = self._taps()
        function = _in_floats(lambda x, taps: np.apply_along_axis(np.convolve, self._axis, x, taps))
        return Node(steps.convolve(sent, axis=self._spelled), function, (operand,))

    def along_sosfilt(self):
        sections = scipy.signal.butter(self._pick([1, 4, 11]), 0.3, output="sos") * self._pick(
            [1, 2]
        )
        lines = [self._pick([1, n, n]) for n in np.delete(self._x.shape, self._axis)]
        shape = (*lines, len(sections), 2)
        sent, operand, _ = self._operand(lambda x: x.shape == shape, self._noise(shape))
        step = steps.sosfilt(sections, sent, self._spelled)
        return Node(step, lambda x, state: sosfilt(x, sections, state, self._axis), (operand,))

    def along_oscillator(self):
        shape = [self._pick([1, n]) for n in self._x.shape]
        shape[self._axis] = 1
        sent, operand, _ = self._operand(
            lambda x: list(x.shape) == shape and np.isrealobj(x) and abs(x).max() < 10,
            self._noise(shape, "f4"),
        )
        times = (np.arange(self._n) - 5).reshape(-1, *[1] * (self._x.ndim - 1 - self._axis))

        def function(x, frequency):
            turned = x * np.exp(2j * np.pi * frequency.astype("f8") * times / 8)
            return turned.astype(np.result_type(floats_for(x), "c8"))

        return Node(steps.oscillator(sent, 8, -5, self._spelled), function, (operand,))


_KINDS = [name for name in vars(_Maker) if not name.startswith("_")]
_KINDS += ["binary"] * 9 + ["elementwise", "cast", "transpose", "reshape", "along_reduce"] * 2


def _broadcast(a, b):
    return all(1 in p or p[0] == p[1] for p in zip(a.shape[::-1], b.shape[::-1], strict=False))


def noise(rng, shape, dtype):
    """Numbers of moderate size, so that integers too can go through any function."""
    real, imaginary = rng.standard_normal([2, *shape])
    kind = np.dtype(dtype).kind
    numbers = {"c": real + 1j * imaginary, "f": real, "i": 3 * real, "u": 3 * abs(real)}
    return np.asarray(numbers.get(kind, real > 0)).astype(dtype)


def graph_case(rng):
    """An input, and Nodes whose steps each have a name and a source."""
    shape = [pick(rng, _LENGTHS) for _ in range(pick(rng, [1, 2, 2, 2, 3, 3]))]
    values = {"input": noise(rng, shape, pick(rng, TYPES))}
    nodes, count = [], rng.integers(2, 13)
    while len(nodes) < count:
        source = list(values)[-1] if rng.random() < 0.7 else pick(rng, list(values))
        kind = pick(rng, _KINDS)
        if kind.startswith("along") and values[source].ndim == 0:
            continue
        node = getattr(_Maker(rng, values, values[source]), kind)()
        if node is None:
            continue
        node.step.source, node.step.name = source, f"v{len(nodes)}"
        results = node.results(values)
        if all(
            0 < x.size <= _MAX_ELEMENTS and x.ndim < 7 and (abs(x.astype("c16")) < 1e3).all()
            for x in results.values()
        ):
            nodes.append(node)
            values |= dict(reversed(results.items()))
    return values["input"], nodes
