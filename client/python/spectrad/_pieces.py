"""Cuts a job into runs of rows, because it is too large or so that its stages overlap.

The server's Explain says where the rows are, so nothing here knows about any step.
"""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from spectrad import _wire
from spectrad._arrays import Array
from spectrad._jobs import Job, Outcome
from spectrad._kept import snapshot_of
from spectrad._results import Execution
from spectrad._wire import Message

# Larger pieces are no faster, and take more memory at both ends.
_LARGEST_PIECE_BYTES = 64 << 20
# The most that the pieces under way hold together, unless one alone does.
_BYTES_UNDER_WAY = 256 << 20
# To copy a piece in shorter runs than this wastes much of each cache line.
_SHORTEST_RUN_BYTES = 256


class RowAxis(NamedTuple):
    length: int
    # The keys that lead to each array or shape that has the axis, and which of its axes it is.
    places: list[tuple[list[int | str], int]]
    # For each branch, which axis of its results it is.
    result_axes: tuple[int, ...]
    rows_that_fit: int


class Explanation:
    """An ExplainResponse."""

    def __init__(self, response: bytes) -> None:
        parsed = _wire.parse("ExplainResponse", response)
        self.fits: bool = parsed.fits
        self.layouts = _wire.layouts_in(parsed)
        self.result_bytes = sum(layout.size for layout in self.layouts)
        self.row_axes = [
            RowAxis(
                axis.length,
                [(_keys(place.path), place.axis) for place in axis.places],
                tuple(axis.result_axes),
                axis.rows_that_fit,
            )
            for axis in parsed.row_axes
        ]


class Cut:
    """One job in pieces, of which `senders` may be under way at once.

    Compute `piece(start, sender)` for each of `starts`, in any order, and then call `outcome`.
    """

    def __init__(
        self, job: Job, explanation: Explanation, axis: RowAxis, rows: int, senders: int = 1
    ) -> None:
        self._job = job
        self._layouts = explanation.layouts
        self._axis = axis
        self._wholes = job.arrays_for(self._layouts)
        self.starts = range(0, axis.length, rows)
        self.senders = min(senders, len(self.starts))

    def piece(self, start: int, sender: int, has_answer: bool) -> Job:
        stop = min(start + self.starts.step, self._axis.length)
        request = self._job.request
        for path, axis in self._axis.places:
            request = _with_rows(request, path, axis, start, stop)
        targets = [
            _rows(whole, self._axis.result_axes[layout.branch], start, stop)
            for layout, whole in zip(self._layouts, self._wholes, strict=True)
        ]
        threads = max(self._job.threads // self.senders, 1)
        piece = 2 if has_answer else max(self._job.piece, 1)
        return Job(request, targets, piece, sender=self._job.sender or sender, threads=threads)

    def outcome(self, executions: Sequence[Execution]) -> Outcome:
        execution = Execution(
            device=executions[0].device,
            batch_requests=max(piece.batch_requests for piece in executions),
            queue_micros=sum(piece.queue_micros for piece in executions),
            compute_micros=sum(piece.compute_micros for piece in executions),
        )
        return Outcome(self._layouts, self._wholes, execution)


def to_fit(job: Job, explanation: Explanation) -> Cut:
    """Large pieces, one at a time. If no axis has a row that fits, single rows of the first."""
    axes = explanation.row_axes
    axis = next((each for each in axes if each.rows_that_fit > 0), axes[0])
    cut = sum(x.nbytes for x, _ in _arrays_along(job.request, axis))
    # What is not cut goes with every piece, so a piece should carry at least as much that is.
    row_bytes = max(cut, explanation.result_bytes) // axis.length
    worthwhile = max(_LARGEST_PIECE_BYTES, job.size - cut) // max(row_bytes, 1)
    # With at most half of the rows, pieces shrink fast if another server has lower limits.
    rows = max(min(axis.rows_that_fit, (axis.length + 1) // 2, worthwhile), 1)
    return Cut(job, explanation, axis, rows)


def to_overlap(job: Job, explanation: Explanation, piece_bytes: int, senders: int) -> Cut | None:
    """Small pieces, several at a time, or None if that would not pay.

    `piece_bytes` counts a piece's request and its results together.
    """
    for axis in explanation.row_axes:
        arrays = _arrays_along(job.request, axis)
        # A part of a kept array would have to be sent.
        if axis.rows_that_fit == 0 or any(snapshot_of(x) for x, _ in arrays):
            continue
        cut = sum(x.nbytes for x, _ in arrays)
        row_bytes = max((cut + explanation.result_bytes) // axis.length, 1)
        # What is not cut goes with every piece. A kept array does only if it is too large to keep.
        repeated = sum(x.nbytes // (8 if snapshot_of(x) else 1) for x in job.tensors) - cut
        runs = [_SHORTEST_RUN_BYTES // max(abs(x.strides[i]), 1) for x, i in arrays]
        rows = max(piece_bytes // row_bytes, 4 * repeated // row_bytes, *runs, 1)
        if rows < axis.length:
            # Make the pieces equal, so that they can share buffers and plans.
            rows = min(-(-axis.length // -(-axis.length // rows)), axis.rows_that_fit)
            most = max(_BYTES_UNDER_WAY // (rows * row_bytes), 1)
            return Cut(job, explanation, axis, rows, min(senders, most))
    return None


def _keys(path: str) -> list[int | str]:
    return [int(key) if key.isdigit() else key for key in re.findall(r"\w+", path)]


def _arrays_along(request: Message, axis: RowAxis) -> list[tuple[Array, int]]:
    parts: list[tuple[Any, int]] = [
        (functools.reduce(operator.getitem, path, request), i)  # type: ignore[arg-type]
        for path, i in axis.places
    ]
    return [(part, i) for part, i in parts if isinstance(part, np.ndarray)]


def _with_rows(part: Any, path: list[int | str], axis: int, start: int, stop: int) -> Any:
    """A copy of `part` in which the array or the shape at `path` has only these rows."""
    if path:
        changed = part.copy()
        changed[path[0]] = _with_rows(part[path[0]], path[1:], axis, start, stop)
        return changed
    if isinstance(part, np.ndarray):
        return _rows(part, axis, start, stop)
    shape = part["shape"]
    return part | {"shape": (*shape[:axis], stop - start, *shape[axis + 1 :])}


def _rows(x: Array, axis: int, start: int, stop: int) -> Array:
    return x[(slice(None),) * axis + (slice(start, stop),)]
