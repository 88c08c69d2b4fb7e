"""A result has the same bits alone or batched, whatever the other requests hold."""

import numpy as np
import pytest

from support import tensors
from support.batching import BatchSender, busy_work
from support.reference import assert_same_bits, assert_transformed
from support.service import Result, compute_request, step_request
from support.steps import fft, top_k

NEIGHBOURS = {
    "nan": lambda array: np.full_like(array, np.nan),
    "infinite": lambda array: np.full_like(array, np.inf),
    "louder": lambda array: np.flip(array) * array.dtype.type(1e8),
}


def assert_unchanged_beside_hostile_neighbours(service, array, steps, neighbour_rows):
    request = compute_request(array, *steps)
    alone = service.call(request)
    assert alone.execution.batch_requests == 1
    sender = BatchSender(service)
    for label, spoil in NEIGHBOURS.items():
        side = [compute_request(np.stack([spoil(array)] * rows), *steps) for rows in neighbour_rows]
        middle = len(side)
        # All other requests of the burst are spoiled, so any shared batch tests the isolation.
        for results in sender.results_until(
            [*side, request, *side], lambda got, i=middle: got[i].execution.batch_requests > 1
        ):
            assert_same_bits(results[middle].output, alone.output, label)
            np.testing.assert_array_equal(results[middle].indices, alone.indices, label)


@pytest.mark.parametrize(
    ("name", "shape", "steps"),
    [
        pytest.param("float32", [39], [fft("rfft")], id="rfft-39"),
        pytest.param("float32", [1001], [fft("rfft")], id="rfft-1001"),
        pytest.param("float64", [1001], [fft("rfft")], id="rfft-1001-double"),
        pytest.param("float32", [4099], [fft("rfft")], id="rfft-4099"),
        pytest.param("float32", [1024], [fft("rfft")], id="rfft-1024"),
        pytest.param("float32", [4, 39], [fft("rfft", [-2, -1])], id="rfft-4x39"),
        pytest.param("float32", [1001], [fft()], id="fft-of-real-1001"),
        pytest.param("complex64", [501], [fft("irfft", lengths=[1001])], id="irfft-1001"),
        pytest.param("complex64", [513], [fft("irfft")], id="irfft-1024"),
        pytest.param("complex64", [32768], [fft()], id="fft-32768"),
        pytest.param("complex64", [8, 8], [fft(axes=[-2, -1])], id="fft-8x8"),
        pytest.param("float32", [1001], [top_k(10)], id="top-k"),
        pytest.param("float32", [1001], [fft("rfft"), top_k(10)], id="rfft-top-k"),
    ],
)
def test_neighbours_in_a_batch_leave_a_result_unchanged(service, name, shape, steps):
    array = tensors.random_array(np.random.default_rng(1), shape, name)
    neighbour_rows = [1, 1] if array.size > 10000 else [1, 3, 1, 2]
    assert_unchanged_beside_hostile_neighbours(service, array, steps, neighbour_rows)


@pytest.mark.parametrize(
    ("name", "shape", "step", "rows"),
    [
        # cuFFT changes its kernels for these two from 512 rows.
        pytest.param("complex64", [8, 8], fft(axes=[-2, -1]), 4100, id="fft-8x8"),
        pytest.param("complex64", [32768], fft(), 520, id="fft-32768"),
        pytest.param("float32", [1001], fft("rfft"), 520, id="rfft-1001"),
        pytest.param("float32", [1024], fft("rfft"), 520, id="rfft-1024"),
    ],
)
def test_a_row_has_the_same_bits_among_many_rows_of_nan(service, name, shape, step, rows):
    row = tensors.random_array(np.random.default_rng(2), shape, name)
    alone = service.run(row, step)
    array = np.full([rows, *shape], np.nan, row.dtype)
    positions = [0, 255, rows - 1]
    array[positions] = row
    together = service.run(array, step)
    assert_same_bits(together.output[positions], np.stack([alone.output] * len(positions)))


def test_each_request_of_a_batch_gets_its_own_rows_back(service):
    rng = np.random.default_rng(3)
    shapes = [[64], [3, 64], [2, 5, 64], [1, 64]] * 8
    arrays = [tensors.random_array(rng, shape, "complex64") for shape in shapes]
    requests = [
        step_request(tensors.encode(array, as_values=i % 3 == 0), fft())
        for i, array in enumerate(arrays)
    ]
    for results in BatchSender(service).results_until(
        requests, lambda got: max(result.execution.batch_requests for result in got) >= 4
    ):
        for array, result in zip(arrays, results, strict=True):
            assert_transformed(result, array, fft())


def test_padding_is_zero_after_a_request_full_of_nan(service):
    array = np.float32([1, 2, 3])
    step = fft("rfft", lengths=[1024])
    service.call_all([step_request(np.full([16, 1024], np.nan, "f4"), step)] * 16)
    assert_transformed(service.run(array, step), array, step)


def test_cancelled_requests_leave_their_neighbours_right(service):
    rng = np.random.default_rng(4)
    arrays = [tensors.random_array(rng, [1024], "complex64") for _ in range(64)]
    requests = [step_request(array, fft()) for array in arrays]
    busy = service.start(busy_work(256))
    futures = [service.start(request) for request in requests]
    for future in [*futures[::2], busy]:
        future.cancel()
    for array, request, future in list(zip(arrays, requests, futures, strict=True))[1::2]:
        assert_transformed(Result.of(request, future.result()), array, fft())
