"""One server on several GPUs, which here are one GPU named twice."""

import numpy as np
import pytest

from support import tensors
from support.pressure import METRICS
from support.reference import assert_same_bits
from support.scrape import scrape
from support.service import Result, Service, compute_request
from support.steps import fft, top_k, welch

pytestmark = pytest.mark.usefixtures("needs_gpu")


@pytest.fixture
def twice(start_server):
    return start_server(METRICS, device="cuda:0,0")


def test_each_device_is_listed_and_has_lanes_of_its_own(twice, start_server):
    assert twice.device == "cuda:0, cuda:0"
    with Service(twice.address) as service:
        assert [device.id for device in service.describe().devices] == ["cuda:0"] * 2
    assert scrape(twice)["spectrad_lanes"] == 2 * scrape(start_server(METRICS))["spectrad_lanes"]


def test_a_load_spreads_its_plans_and_keeps_the_bits_of_one_device(twice, service):
    random = np.random.default_rng(8)
    requests = [
        compute_request(tensors.random_array(random, shape, name), *steps)
        for shape, name, steps in [
            ([1024], "complex64", [fft()]),
            ([1001], "float64", [fft("rfft")]),
            ([2048, 1000], "complex64", [fft()]),  # Cut by rows.
            ([3, 2**20], "complex64", [fft()]),  # Long rows.
            ([36, 36, 36], "complex128", [fft(axes=[0, 1, 2])]),
            ([2**18], "float32", [welch(4096), top_k(16)]),
        ]
    ]
    expected = [service.call(request) for request in requests]
    with Service(twice.address) as both:
        for _ in range(6):
            futures = [[both.start(request) for _ in range(4)] for request in requests]
            for request, alone, some in zip(requests, expected, futures, strict=True):
                for future in some:
                    assert_same_bits(Result.of(request, future.result()).output, alone.output)
    # Six plans are built on each device at the start. The requests need five more on the first that
    # runs them, so any beyond that are on the other.
    assert scrape(twice)["spectrad_plan_cache_misses_total"] > 2 * 6 + 5


def test_one_missing_gpu_stops_the_start(start_server):
    with pytest.raises(AssertionError, match="the GPUs here are numbered 0 to"):
        start_server(device="cuda:0,99")
