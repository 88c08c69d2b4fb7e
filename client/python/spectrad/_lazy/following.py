"""Runs a function on each block of an endless signal. The filters' state stays in this process."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spectrad._arrays import Array
from spectrad._lazy import graph, tracing
from spectrad._lazy.array import tensor
from spectrad._lazy.timeline import Carry, Time
from spectrad._procedures import Procedure
from spectrad._retrying_call import RetryingCall


class Follower:
    """Call `advance` for each block in turn, and then `finish`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._samples = 0
        self._state: list[tuple[Hashable, Array]] | None = None
        # The latest block, without its samples, if a filter has a tail.
        self._end: Array | None = None

    def advance(self, call: RetryingCall, source: ArrayLike) -> Procedure[Any]:
        block = np.asarray(source)
        if block.ndim == 0:
            raise ValueError("a block is a scalar, but its last axis must be time")
        since, carry = graph.next_serial(), Carry(self._state, is_end=False)
        result = self._trace(block, carry)
        keys, states = [key for key, _ in carry.left], [state for _, state in carry.left]
        result, arrays = yield from tracing.evaluate(call, (result, states), since)
        self._state = list(zip(keys, arrays, strict=True))
        self._samples += block.shape[-1]
        self._end = np.empty((*block.shape[:-1], 0), block.dtype) if carry.has_tail else None
        return result

    def finish(self, call: RetryingCall) -> Procedure[list[Any]]:
        """The result for what the filters still hold, in a list that is empty if they hold none."""
        if self._end is None:
            return []
        since, carry = graph.next_serial(), Carry(self._state, is_end=True)
        result = self._trace(self._end, carry)
        return [(yield from tracing.evaluate(call, result, since))] if carry.has_tail else []

    def _trace(self, block: Array, carry: Carry) -> Any:
        result = tracing.trace(self._function, [tensor(block).at(Time(-1, self._samples, carry))])
        carry.check_all_recalled()
        return result
