"""Top-k for every type of number, including those that the wire lacks."""

import numpy as np
from numpy.typing import ArrayLike

from spectrad._arrays import Array
from spectrad._procedures import Procedure
from spectrad._retrying_call import RetryingCall
from spectrad._steps import Steps, request_for

_TOP_BIT = np.uint64(2**63)


def topk(
    call: RetryingCall, source: ArrayLike, k: int, axis: int, largest: bool, by_rank: bool
) -> Procedure[tuple[Array, Array]]:
    x = np.asarray(source)
    dtype = x.dtype.newbyteorder("=")
    # With its top bit flipped, a uint64 ranks the same as an int64.
    flipped = dtype == np.uint64
    keys = (x ^ _TOP_BIT).view(np.int64) if flipped else x
    (result,) = yield from call.compute(request_for(keys, Steps().topk(k, axis, largest, by_rank)))
    assert result.indices is not None
    values = result.output.view(np.uint64) ^ _TOP_BIT if flipped else result.output
    return values.astype(dtype, copy=False), result.indices
