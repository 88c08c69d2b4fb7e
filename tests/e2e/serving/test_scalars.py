"""Requests that differ only in `sample_rate`, `height` or a `scalar` share a batch."""

import numpy as np
import pytest

from support import tensors
from support.batching import BatchSender
from support.reference import assert_same_bits
from support.service import compute_request
from support.steps import binary, peaks, spectrogram, welch


def assert_batched_with_the_same_bits(service, requests):
    alone = [service.call(request) for request in requests]
    assert len({result.output.tobytes() for result in alone}) > 2

    def all_kinds_met(results):
        return max(result.execution.batch_requests for result in results) > len(results) / 2

    for results in BatchSender(service).results_until(requests, all_kinds_met):
        for result, expected in zip(results, alone, strict=True):
            assert_same_bits(result.output, expected.output, "batched")


# On a GPU, single-precision segments of 256 samples take one kernel and the others several.
@pytest.mark.parametrize("name", ["float32", "complex128"])
@pytest.mark.parametrize("length", [100, 256])
@pytest.mark.parametrize("step", [welch, spectrogram])
def test_sample_rates_share_a_batch(service, name, length, step):
    array = tensors.random_array(np.random.default_rng(1), [2, 600], name)
    rates = [1, 48000, 48000, 1e-9, 1, 3] * 2
    requests = [compute_request(array, step(length, sample_rate=rate)) for rate in rates]
    assert_batched_with_the_same_bits(service, requests)


def test_scalar_operands_share_a_batch_whether_they_are_equal_or_not(service):
    array = tensors.random_array(np.random.default_rng(2), [3, 200], "float32")
    pairs = [(1, 1), (1, 2), (0.5, 0), (-3, 1e9)] * 3
    requests = [compute_request(array, binary("add", a), binary("multiply", b)) for a, b in pairs]
    assert_batched_with_the_same_bits(service, requests)


def test_heights_share_a_batch(service):
    array = tensors.random_array(np.random.default_rng(2), [3, 200], "float32")
    heights = [{}, {"height": 0.5}, {"height": 1.5}, {"height": 99}] * 3
    requests = [compute_request(array, peaks(80, **height)) for height in heights]
    assert_batched_with_the_same_bits(service, requests)
