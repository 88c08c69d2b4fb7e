"""What calls return, besides plain arrays."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from spectrad._arrays import Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class Execution:
    """Where and how a request ran.

    For one that went in pieces, it has the first's device, the largest batch and the summed times.

    Attributes:
        device: Such as "cpu" or "cuda:0".
        batch_requests: How many requests shared the batch, this one included.
        queue_micros: The microseconds that it waited in the server's queue.
        compute_micros: The microseconds that its batch ran.
    """

    device: str = ""
    batch_requests: int = 0
    queue_micros: int = 0
    compute_micros: int = 0


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """The outcome of a chain of steps. Its arrays have one shape.

    Attributes:
        output: What the last step gave.
        indices: After topk or peaks, where along the axis each element was, as int64.
        positions: After peaks, fractional indices, as float64.
        execution: Where and how the request ran. Its branches share one.
    """

    output: Array
    indices: Array | None = None
    positions: Array | None = None
    execution: Execution = Execution()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Description:
    """What a server says of itself.

    Attributes:
        version: The server's version.
        devices: Such as "cpu" or "cuda:0".
        max_message_bytes: The most bytes of arrays in one request or response over gRPC.
        shared_memory: Whether the client reaches it through shared memory.
    """

    version: str
    devices: tuple[str, ...]
    max_message_bytes: int
    shared_memory: bool = False


class Layout(NamedTuple):
    """One array of a call's results."""

    branch: int
    # Its attribute in a Result.
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    size: int
