"""For `follow`: where an array lies in time, and what one block leaves for the next.

Each array that comes from a block is a stretch of the array that the whole signal would give. An
operation that could not keep it so raises SeamError. Outside `follow`, no array has a Time.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from spectrad._memory import Array

if TYPE_CHECKING:
    from spectrad._lazy.array import LazyArray


class SeamError(ValueError):
    """The joined results of the blocks would differ from those of the joined signal."""


class Carry:
    """The state of one block's filters: what they get from the last block, and leave for the next.

    A filter is known by its turn. It calls `recall` and then `leave`, once for each block.
    """

    def __init__(self, past: Sequence[tuple[Hashable, Array]] | None, is_end: bool) -> None:
        self._past = past
        # Whether the signal has ended, so that this empty block should bring out the tails.
        self.is_end = is_end
        # Whether any filter may have a tail to bring out, or at the end whether one had.
        self.has_tail = False
        self.left: list[tuple[Hashable, LazyArray]] = []

    def recall(self, key: Hashable) -> Array | None:
        """None for the first block. `key` is all that must stay the same from block to block."""
        if self._past is None:
            return None
        if len(self.left) == len(self._past) or self._past[len(self.left)][0] != key:
            raise _changed()
        return self._past[len(self.left)][1]

    def leave(self, key: Hashable, state: LazyArray) -> None:
        self.left.append((key, state.copy()))

    def note_outputs(self, count: int) -> None:
        """For a filter that gives more when the signal ends: how many it gave for this block."""
        self.has_tail |= count > 0 or not self.is_end

    def check_all_recalled(self) -> None:
        if self._past is not None and len(self.left) != len(self._past):
            raise _changed()


def _changed() -> SeamError:
    return SeamError(
        "follow needs the same calls of spectrad.signal for each block, with the same types, rates "
        "and lengths of filters, and with blocks that differ only in their last axis"
    )


class Time(NamedTuple):
    # Counted from the end, so that broadcasting leaves it alone. None once it has been folded away.
    axis: int | None
    # How many elements along that axis the earlier blocks gave.
    start: int
    carry: Carry

    def folded(self) -> Time:
        return Time(None, 0, self.carry)


def runs_along(x: LazyArray, axis: int) -> bool:
    """Whether that axis, counted from the start, is time."""
    return x.time is not None and x.time.axis == axis - x.ndim


def check_off_time(x: LazyArray, axis: int, what: str) -> None:
    if x.time and runs_along(x, axis):
        raise SeamError(
            f"{what} along the axis of time would leave a seam between blocks: use "
            "spectrad.signal.delay to look back, or spectrad.signal.upfirdn to change the rate"
        )


def moved(x: LazyArray, origins: Sequence[int | None]) -> Time | None:
    """The time of a result whose axis i is axis origins[i] of `x`. It is folded if left out."""
    if x.time is None or x.time.axis is None:
        return x.time
    if (axis := x.ndim + x.time.axis) not in origins:
        return x.time.folded()
    return x.time._replace(axis=origins.index(axis) - len(origins))


def folded_along(x: LazyArray, axes: Sequence[int]) -> Time | None:
    """The time of a result with as many axes, which has mixed the elements along these."""
    return x.time.folded() if x.time and any(runs_along(x, each) for each in axes) else x.time


def shared(*arrays: LazyArray) -> Time | None:
    """The time of arrays that broadcast together."""
    for first in arrays:
        if time := first.time:
            break
    else:
        return None
    for x in arrays:
        if x.time and (x.time.axis is None) != (time.axis is None):
            raise SeamError(
                "a value that sums up one block, such as its mean or its spectrum, would leave a "
                "seam if it met the samples: use a filter of spectrad.signal to follow a level"
            )
        if time.axis is None:
            continue
        if x.time is None and x.ndim >= -time.axis and x.shape[time.axis] != 1:
            raise SeamError(
                f"a constant of shape {x.shape} would start again with each block, and leave a "
                "seam: give it length 1 along the axis of time, or use spectrad.signal.mix"
            )
        if x.time and (x.time != time or x.shape[time.axis] != first.shape[time.axis]):
            raise SeamError(
                "these arrays are out of step, which would leave a seam: time must be on the same "
                "axis in both, and have gone through the same changes of rate"
            )
    return time
