"""Small inputs that other libraries have got wrong, with their answers written out."""

import numpy as np
import pytest
from numpy import inf, nan
from spectrad.v1 import spectral_pb2 as pb

from support import wire
from support.pressure import highest_resident_bytes
from support.reference import assert_close
from support.service import Service, compute_request, step_request
from support.steps import fft, peaks, top_k, welch


def test_irfft_ignores_an_imaginary_dc_term(service):
    spectrum = np.zeros(4097, "c8")
    spectrum[0] = 1 + 100j
    result = service.run(spectrum, fft("irfft", lengths=[8192], norm="forward"))
    assert_close(result.output, np.ones(8192), double_precision=False)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_irfft_of_a_non_hermitian_input_is_the_same_each_time(service, dtype):
    spectrum = (1 + 1j) * np.array([[1, 2], [3, 4]], dtype)
    for _ in range(2):
        assert service.run(spectrum, fft("irfft", [0, 1])).output.tolist() == [[2.5, -0.5], [-1, 0]]


def test_rfft_halves_the_last_listed_axis(service):
    assert service.run(np.ones([3, 2], "f4"), fft("rfft", [1, 0], [3, 2])).output.shape == (2, 3)


def test_rfft_crops_before_it_transforms(service):
    result = service.run(np.arange(8.0), fft("rfft", lengths=[4]))
    assert_close(result.output, np.array([6, -2 + 2j, -2]), double_precision=True)


def test_ortho_scales_by_the_padded_length(service):
    forward, back = (fft(kind, lengths=[4], norm="ortho") for kind in ("rfft", "irfft"))
    in_one_trip = service.compute(np.ones(2), forward, back)
    in_two_trips = service.run(service.run(np.ones(2), forward).output, back)
    for result in (in_one_trip, in_two_trips):
        assert_close(result.output, np.array([1, 1, 0, 0]), double_precision=True)


def test_rfft_of_no_rows_still_halves_the_last_axis(service):
    assert service.run(np.zeros([0, 2, 16], "f4"), fft("rfft")).output.shape == (0, 2, 9)


def test_fft_pads_nothing_to_four_zeros(service):
    assert service.run(np.zeros(0, "c8"), fft(lengths=[4])).output.tolist() == [0, 0, 0, 0]


def test_irfft_of_one_bin_needs_a_length(service):
    request = step_request(np.ones([2, 1], "c8"), fft("irfft", [0, 1]))
    service.assert_refuses(request, "INVALID_ARGUMENT", "length")


@pytest.mark.parametrize("axes", [[0, 0], [1, -1]])
def test_an_axis_listed_twice_is_refused(service, axes):
    request = step_request(np.ones([2, 2], "c8"), fft(axes=axes))
    service.assert_refuses(request, "INVALID_ARGUMENT", "options.axes")


@pytest.mark.parametrize(
    ("array", "k", "indices"),
    [
        (np.float32([-inf, 0, -inf, -inf]), 3, [1, 0, 2]),
        (np.float32([0.5, nan, nan, nan, nan]), 3, [1, 2, 3]),
        *((np.float32([1, 2, 5, 4, 5]), k, [2, 4, 3, 1, 0][:k]) for k in range(6)),
        (np.int32([-3, -1, -2]), 2, [1, 2]),
        (np.int64([2**53, 2**53 + 1, -(2**63)]), 3, [1, 0, 2]),
    ],
)
def test_top_k_returns_distinct_indices_in_rank_order(service, array, k, indices):
    result = service.run(array, top_k(k))
    assert result.indices.tolist() == indices
    np.testing.assert_array_equal(result.output, array[indices], strict=True)


@pytest.mark.parametrize("smallest", [False, True])
def test_zeros_of_both_signs_tie_and_keep_their_sign(service, smallest):
    result = service.run(np.float32([-0.0, 0.0, -0.0]), top_k(2, smallest=smallest))
    assert result.indices.tolist() == [0, 1]
    assert np.signbit(result.output).tolist() == [True, False]


@pytest.mark.parametrize("column_major", [False, True])
@pytest.mark.parametrize("step", [top_k(0), fft(axes=[0])])
def test_an_empty_tensor_with_an_enormous_axis_is_answered_from_its_shape(
    service, step, column_major
):
    tensor = pb.Tensor(dtype="DTYPE_FLOAT32", shape=[2**40, 0], column_major=column_major)
    assert service.run(tensor, step).output.shape == (2**40, 0)


def test_padding_to_an_enormous_length_is_refused(service):
    request = step_request(np.ones(4, "f4"), fft(lengths=[2**40]))
    service.assert_refuses(request, "RESOURCE_EXHAUSTED", "--")


def test_a_flood_of_empty_steps_is_refused(service):
    message = wire.field(2, b"") * 2**23
    service.assert_refuses(message, "RESOURCE_EXHAUSTED", method="Compute")


def test_a_flood_of_empty_steps_takes_about_as_much_memory_as_its_bytes(start_server):
    # Parsed, these 16 MiB would take over 500 MB. The CPU back end has the lower peak at start.
    message = wire.field(2, b"") * 2**23
    server = start_server(device="cpu", wrap=False)
    with Service(server.address) as service:
        service.assert_serving()
        before = highest_resident_bytes(server)
        service.assert_refuses(message, "RESOURCE_EXHAUSTED", method="Compute")
    assert highest_resident_bytes(server) - before < 4 * len(message)


def test_welch_of_an_odd_length_doubles_its_last_bin(service):
    step = welch(7, window="boxcar", detrend="none")
    result = service.compute(np.float32([0, 1, 2, 3, 1, 2, 1]), step)
    np.testing.assert_allclose(result.output, [14.2857, 3.2274, 1.3894, 1.0975], atol=1e-4)


def test_of_two_equal_peaks_too_near_each_other_the_first_is_kept(service):
    result = service.compute(np.float32([0, 1, 0, 1, 0]), peaks(2, distance=3))
    assert result.indices.tolist() == [1, -1]


def test_welch_with_millions_of_enormous_segments_is_refused(service):
    request = compute_request(np.zeros(2**24, "i1"), welch(2**23, overlap=2**23 - 1))
    service.assert_refuses(request, "RESOURCE_EXHAUSTED", "--")


def test_every_other_tooth_of_a_long_rising_comb_is_a_peak(service):
    # Whether a peak is kept depends on the next one. A quadratic search would miss the deadline.
    comb = np.zeros(2**22, "f4")
    comb[1::2] = np.arange(1, 2**21 + 1)
    result = service.compute(comb, peaks(2**20, distance=3))
    expected = np.arange(2**22 - 3, 0, -4)
    np.testing.assert_array_equal(result.indices, expected)
    np.testing.assert_array_equal(result.output, comb[expected])
