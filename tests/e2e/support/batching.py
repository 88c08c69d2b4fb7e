"""Gets a server to put given requests into one batch."""

import numpy as np
import pytest

from support.service import Result, compute_request
from support.steps import fft, top_k


def busy_work(rows):
    """A request that is small on the wire, but holds the lanes for a time that grows with rows."""
    return compute_request(np.ones([rows, 1], "i1"), fft(lengths=[32768]), top_k(1))


class BatchSender:
    """Sends requests so that they meet in a batch.

    A server batches only what waits, so each burst follows work that keeps the lanes busy. That
    work grows whenever a burst was not batched, which suits a device of any speed.
    """

    def __init__(self, service):
        self._service = service
        self._busy_rows = 8

    def results_until(self, requests, batched):
        """Yields the results of bursts of `requests`, up to the first that is `batched`."""
        for _ in range(40):
            busy = [self._service.start(busy_work(self._busy_rows)) for _ in range(4)]
            futures = [self._service.start(request) for request in requests]
            results = [Result.of(r, f.result()) for r, f in zip(requests, futures, strict=True)]
            for future in busy:
                future.result()
            yield results
            if batched(results):
                return
            self._busy_rows = min(2 * self._busy_rows, 1024)
        pytest.fail("the requests never shared a batch")
