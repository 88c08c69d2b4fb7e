"""A request on its way to a server, and where its results go."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from spectrad import _allocation, _copies, _outs
from spectrad._arrays import Array
from spectrad._kept import snapshot_of
from spectrad._procedures import Procedure, Work
from spectrad._results import Execution, Layout, Result
from spectrad._wire import Message

_PLAIN = frozenset([str, int, float, bool, tuple])


class Outcome(NamedTuple):
    """A job's results, in the order of their layouts."""

    layouts: Sequence[Layout]
    arrays: Sequence[Array]
    execution: Execution

    def results(self) -> list[Result]:
        branches: dict[int, dict[str, Array]] = {}
        for layout, x in zip(self.layouts, self.arrays, strict=True):
            branches.setdefault(layout.branch, {})[layout.name] = x
        return [Result(**arrays, execution=self.execution) for arrays in branches.values()]


@dataclasses.dataclass(eq=False)
class Job:
    """A whole call's ComputeRequest, or a piece of one."""

    request: Message
    # The arrays that take the first results. The others get new ones.
    targets: Sequence[Array] = ()
    # 0 for a whole call. A piece has 1, or 2 once another of its call has been answered. A server
    # that is stopping still takes those with 2.
    piece: int = 0
    # A call in pieces has several senders, each with one piece under way. This is the number of the
    # job's sender, and on how many threads it may copy.
    sender: int = 0
    threads: int = _copies.MOST_THREADS
    # The digests of the kept arrays whose payloads go with it.
    carried: frozenset[bytes] = frozenset()
    # How often the server has been too full for it.
    refusals: int = 0

    def __post_init__(self) -> None:
        # Its arrays, in the order in which they are encoded.
        self.tensors: list[Array] = []
        outline: list[Any] = []
        _flatten([self.request], outline, self.tensors)
        # Equal for requests that differ only in their payloads.
        self.signature: Hashable = tuple(outline)

    @property
    def size(self) -> int:
        return sum([x.nbytes for x in self.tensors])

    def form_of(self, x: Array) -> tuple[bytes, bool]:
        """The digest that one of its arrays travels with, if any, and whether its payload does."""
        if snapshot := snapshot_of(x):
            return snapshot.digest, snapshot.digest in self.carried
        return b"", True

    def check_targets(self, layouts: Sequence[Layout]) -> None:
        for target, layout in zip(self.targets, layouts, strict=False):
            _outs.check_fits(target, layout.shape, layout.dtype)

    def arrays_for(self, layouts: Sequence[Layout]) -> list[Array]:
        """Where each result goes."""
        self.check_targets(layouts)
        rest = layouts[len(self.targets) :]
        return [*self.targets, *[_allocation.new_array(each.shape, each.dtype) for each in rest]]

    def copy(self, copies: Sequence[_copies.Copy]) -> Procedure[None]:
        if copies:
            size = sum([target.nbytes for target, _ in copies])
            yield Work(lambda: _copies.copy(copies, self.threads), size)

    def receive(
        self, layouts: Sequence[Layout], views: Sequence[Array | None], execution: Execution
    ) -> Procedure[Outcome]:
        """Copies each result out of its view. None stands for one that is in its target already."""
        arrays = self.arrays_for(layouts)
        pairs = zip(arrays, views, strict=True)
        yield from self.copy([(x, view) for x, view in pairs if view is not None])
        return Outcome(layouts, arrays, execution)


def _flatten(values: Iterable[Any], outline: list[Any], tensors: list[Array]) -> None:
    """Adds the arrays in a message's values to `tensors`, and all but their payloads to `outline`.

    One flat sequence is quicker to make, to hash and to compare than nested ones.
    """
    for value in values:
        kind = type(value)
        if kind in _PLAIN:
            outline.append(value)
        elif kind is dict:
            outline.append(tuple(value))
            _flatten(value.values(), outline, tensors)
        elif kind is list:
            outline.append(len(value))
            _flatten(value, outline, tensors)
        elif isinstance(value, np.ndarray):
            tensors.append(value)
            outline += value.dtype, value.shape
        else:
            outline.append(value)
