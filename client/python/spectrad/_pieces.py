"""Cuts a request into runs of rows, and joins their results.

The server's Explain says where the rows are, so nothing here knows about any step.
"""

import re
from typing import Any

import numpy as np

from spectrad import _wire
from spectrad._arrays import Array
from spectrad._results import Execution, Result
from spectrad._wire import Message

# Larger pieces are no faster, and take more memory at both ends.
_PIECE_BYTES = 64 << 20


def bytes_of(part: Any) -> int:
    """The size of all arrays in a request, or in a part of one."""
    if isinstance(part, np.ndarray):
        return part.nbytes
    if isinstance(part, dict):
        return sum(map(bytes_of, part.values()))
    return sum(map(bytes_of, part)) if isinstance(part, list) else 0


class Cut:
    """One request in pieces. If no axis has a row that fits, they are single rows of the first.

    For each of `starts` in order, run `piece(start)` and `join` its results. Then call `results`.
    """

    def __init__(self, request: Message, explanation: Any) -> None:
        axes = explanation.row_axes
        self._axis = axis = next((each for each in axes if each.rows_that_fit > 0), axes[0])
        self._request = request
        self._wholes: list[dict[str, Array]] = [{} for _ in explanation.results]
        self._executions: list[Execution] = []

        # What is not cut goes with every piece, so a piece should carry at least as much that is.
        shared = bytes_of(self._select(0, 0))
        row_bytes = max(bytes_of(request) - shared, _wire.result_bytes(explanation)) // axis.length
        worthwhile = max(_PIECE_BYTES, shared) // max(row_bytes, 1)
        # With at most half of the rows, pieces shrink fast if another server has lower limits.
        rows = max(min(axis.rows_that_fit, (axis.length + 1) // 2, worthwhile), 1)
        self.starts = range(0, axis.length, rows)

    def piece(self, start: int) -> Message:
        return self._select(start, min(start + self.starts.step, self._axis.length))

    def join(self, start: int, results: list[Result]) -> None:
        self._executions.append(results[0].execution)
        for result, whole, axis in zip(results, self._wholes, self._axis.result_axes, strict=True):
            for name, x in vars(result).items():
                if not isinstance(x, np.ndarray):
                    continue
                if name not in whole:
                    whole[name] = np.empty(_with_length(x.shape, axis, self._axis.length), x.dtype)
                _rows(whole[name], axis, start, start + self.starts.step)[...] = x

    def results(self) -> list[Result]:
        execution = Execution(
            device=self._executions[0].device,
            batch_requests=max(piece.batch_requests for piece in self._executions),
            queue_micros=sum(piece.queue_micros for piece in self._executions),
            compute_micros=sum(piece.compute_micros for piece in self._executions),
        )
        return [Result(**arrays, execution=execution) for arrays in self._wholes]

    def _select(self, start: int, stop: int) -> Message:
        request = self._request
        for place in self._axis.places:
            path = [int(key) if key.isdigit() else key for key in re.findall(r"\w+", place.path)]
            request = _with_rows(request, path, place.axis, start, stop)
        return request


def _with_rows(part: Any, path: list[int | str], axis: int, start: int, stop: int) -> Any:
    """A copy of `part` in which the array or the shape at `path` has only these rows."""
    if path:
        changed = part.copy()
        changed[path[0]] = _with_rows(part[path[0]], path[1:], axis, start, stop)
        return changed
    if isinstance(part, np.ndarray):
        return _rows(part, axis, start, stop)
    return part | {"shape": _with_length(part["shape"], axis, stop - start)}


def _rows(x: Array, axis: int, start: int, stop: int) -> Array:
    return x[(slice(None),) * axis + (slice(start, stop),)]


def _with_length(shape: tuple[int, ...], axis: int, length: int) -> tuple[int, ...]:
    return *shape[:axis], length, *shape[axis + 1 :]
