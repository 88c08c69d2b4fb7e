"""Finds an axis that no step touches, along which a request can be cut and its results joined."""

import dataclasses
from typing import Any, TypeAlias

import numpy as np

from spectrad._arrays import Array
from spectrad._results import Result
from spectrad._wire import Message

# The keys that lead to an array in a request.
_Path: TypeAlias = tuple[str | int, ...]
# For an axis of a step's result: the axes of the request's arrays that run along it, untouched and
# longer than 1. None if a step has worked along it.
_Origin: TypeAlias = frozenset[tuple[_Path, int]] | None


def bytes_of(part: Any) -> int:
    """The size of all arrays in a request, or in a part of one."""
    if isinstance(part, np.ndarray):
        return part.nbytes
    if isinstance(part, dict):
        return sum(map(bytes_of, part.values()))
    return sum(map(bytes_of, part)) if isinstance(part, list) else 0


def arrays_of(result: Result) -> dict[str, Array]:
    return {name: x for name, x in vars(result).items() if isinstance(x, np.ndarray)}


@dataclasses.dataclass
class RowAxis:
    length: int
    # Which axis it is in each array of the request that has it, and in each result.
    in_request: dict[_Path, int]
    in_results: list[int]

    def cut(self, request: Message, start: int, stop: int) -> Message:
        """The request for these rows alone."""
        for path, axis in self.in_request.items():
            request = _replaced(request, path, _part(_at(request, path), axis, start, stop))
        return request

    def allocate(self, like: list[Result]) -> list[Result]:
        """Room for all rows' results."""

        def widen(x: Array, axis: int) -> Any:
            return np.empty((*x.shape[:axis], self.length, *x.shape[axis + 1 :]), x.dtype)

        return [
            Result(**{name: widen(x, axis) for name, x in arrays_of(result).items()})
            for result, axis in zip(like, self.in_results, strict=True)
        ]

    def place(self, parts: list[Result], wholes: list[Result], start: int) -> None:
        for part, whole, axis in zip(parts, wholes, self.in_results, strict=True):
            for name, x in arrays_of(part).items():
                _part(getattr(whole, name), axis, start, start + x.shape[axis])[...] = x


def find_axis(request: Message) -> RowAxis | None:
    """The first row axis, if there is any."""
    try:
        trunk = _follow(request, "input", ())
        results = [
            _apply(branch["steps"], trunk, ("branches", i, "steps"))
            for i, branch in enumerate(request.get("branches", ()))
        ] or [trunk]
    except IndexError:  # A step names an axis that is not there.
        return None
    traced = (_trace(origin, results, request) for origin in results[0] if origin)
    return next(filter(None, traced), None)


def _trace(
    origin: frozenset[tuple[_Path, int]], results: list[list[_Origin]], request: Message
) -> RowAxis | None:
    """The axis with this origin, if every result has it."""
    sources = set(origin)
    in_results = []
    for result in results:
        matches = [(i, other) for i, other in enumerate(result) if other and other & origin]
        if not matches:
            return None
        in_results.append(matches[0][0])
        sources |= matches[0][1]
    lengths = {_at(request, path).shape[axis] for path, axis in sources}
    return RowAxis(lengths.pop(), dict(sources), in_results) if len(lengths) == 1 else None


def _follow(holder: Message, key: str, path: _Path) -> list[_Origin]:
    """The origins of an input or an operand, after its own steps."""
    origins: list[_Origin] = [
        None if length == 0 else frozenset([((*path, key), axis)] if length > 1 else [])
        for axis, length in enumerate(holder[key].shape or (1,))
    ]
    return _apply(holder["steps"], origins, (*path, "steps"))


def _apply(steps: list[Message], before: list[_Origin], path: _Path) -> list[_Origin]:
    origins = list(before)
    for i, step in enumerate(steps):
        ((name, options),) = step.items()
        match name:
            case "elementwise":
                pass
            case "fft" | "shift":
                for axis in options["axes"]:
                    origins[axis] = None
            case "top_k" | "slice":
                origins[options["axis"]] = None
            case "welch" | "peaks":
                origins[-1] = None
            case "spectrogram":
                origins[-1:] = [None, None]
            case "reduce":
                del origins[options["axis"]]
            case "reshape":
                origins = [None] * len(options["shape"])
            case "multiply" | "make_complex":
                origins = _broadcast(origins, _follow(options, "tensor", (*path, i, name)))
            case "convolve":
                kernel = _follow(options["kernel"], "tensor", (*path, i, name, "kernel"))
                origins = [*_broadcast(origins, kernel)[:-1], None]
            case _:
                raise AssertionError(f"the rows of step {name} are unknown")
    return origins


def _broadcast(first: list[_Origin], second: list[_Origin]) -> list[_Origin]:
    shorter, longer = sorted([first, second], key=len)
    extra = len(longer) - len(shorter)
    pairs = zip(longer[extra:], shorter, strict=True)
    return longer[:extra] + [None if a is None or b is None else a | b for a, b in pairs]


def _part(x: Array, axis: int, start: int, stop: int) -> Array:
    return x[(slice(None),) * axis + (slice(start, stop),)]


def _at(part: Any, path: _Path) -> Any:
    for key in path:
        part = part[key]
    return part


def _replaced(part: Any, path: _Path, x: Array) -> Any:
    if not path:
        return x
    changed = part.copy()
    changed[path[0]] = _replaced(part[path[0]], path[1:], x)
    return changed
