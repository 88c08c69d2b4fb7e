"""What calls return, besides plain arrays."""

import dataclasses

from spectrad._arrays import Array


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """The outcome of a chain of steps. Its arrays have one shape."""

    output: Array
    # After topk or peaks: where along the axis each element was, as int64.
    indices: Array | None = None
    # After peaks: fractional indices, as float64.
    positions: Array | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Description:
    """What a server says of itself."""

    version: str
    # Such as "cpu" or "cuda:0".
    devices: tuple[str, ...]
    # The most bytes of arrays in one request or response.
    max_message_bytes: int
