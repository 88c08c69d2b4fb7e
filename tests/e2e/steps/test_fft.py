"""The Fft RPC against SciPy."""

import numpy as np
import pytest
from spectrad.v1 import spectral_pb2 as pb

from support import random_cases, tensors
from support.reference import KINDS, NORMS, REAL_INPUT_KINDS, assert_same_bits, assert_transformed
from support.service import step_request
from support.steps import fft

PRECISIONS = ["single", "double"]


def signal_for(kind, shape, precision="single"):
    names = ["float32", "float64"] if kind in REAL_INPUT_KINDS else ["complex64", "complex128"]
    return tensors.random_array(np.random.default_rng(1), shape, names[PRECISIONS.index(precision)])


def assert_all_match_scipy(service, cases, **layout):
    requests = [step_request(tensors.encode(array, **layout), step) for array, step in cases]
    for (array, step), result in zip(cases, service.call_all(requests), strict=True):
        assert_transformed(result, array, step)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(tensors.DTYPES)))
def test_random_transforms_match_scipy(service, seed, name):
    rng = np.random.default_rng(seed)
    cases = [random_cases.fft_case(rng, name, kind) for kind in random_cases.kinds_for(name) * 10]
    requests = [
        step_request(tensors.encode(array, **random_cases.random_layout(rng)), step)
        for array, step in cases
    ]
    for (array, step), result in zip(cases, service.call_all(requests), strict=True):
        assert_transformed(result, array, step)


@pytest.mark.parametrize("kind", KINDS)
def test_each_norm_scales_by_the_lengths_of_the_transform(service, kind):
    array = signal_for(kind, [3, 5, 7])
    assert_all_match_scipy(service, [(array, fft(kind, lengths=[4, 12], norm=n)) for n in NORMS])


@pytest.mark.parametrize("column_major", [False, True])
@pytest.mark.parametrize(
    "axes", [[2], [0], [0, 2], [4, 1], [1, 2, 3], [3, 0, 4, 1], [0, 1, 2, 3, 4], [-1, 3, -3, 1, 0]]
)
def test_any_axes_in_any_order_match_scipy(service, axes, column_major):
    cases = [(signal_for(kind, [4, 3, 5, 2, 4]), fft(kind, axes)) for kind in KINDS]
    assert_all_match_scipy(service, cases, column_major=column_major)


def test_a_tensor_may_have_32_axes(service):
    array = signal_for("fft", [2, *[1] * 14, 3, 2, *[1] * 14, 4])
    assert_all_match_scipy(service, [(array, fft(axes=[0, 15, 31])), (array, fft(axes=range(32)))])


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("length", [4099, 2 * 4099, 65537])
def test_lengths_with_a_large_prime_factor_keep_their_accuracy(service, length, precision):
    cases = [(signal_for(kind, [length], precision), fft(kind, lengths=[length])) for kind in KINDS]
    assert_all_match_scipy(service, cases)


@pytest.mark.parametrize("kind", KINDS)
def test_the_input_is_cropped_or_padded_to_the_lengths(service, kind):
    array = signal_for(kind, [2, 5, 6], "double")
    lengths = [[1], [3], [16], [17], [-1], [3, 16], [8, 4], [-1, 7], [1, 1], [4, -1, 2]]
    assert_all_match_scipy(service, [(array, fft(kind, lengths=each)) for each in lengths])


@pytest.mark.parametrize("column_major", [False, True])
@pytest.mark.parametrize("shape", [[0, 8], [3, 0, 8]])
def test_no_rows_give_an_empty_result_of_the_right_shape_and_type(service, shape, column_major):
    cases = [(signal_for(kind, shape, p), fft(kind)) for kind in KINDS for p in PRECISIONS]
    assert_all_match_scipy(service, cases, column_major=column_major)


@pytest.mark.parametrize("shape", [[0], [3, 0]])
def test_an_empty_axis_padded_to_a_length_gives_zeros(service, shape):
    assert_all_match_scipy(service, [(signal_for(k, shape), fft(k, lengths=[4])) for k in KINDS])


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_every_finite_16_bit_float_is_read_exactly(service, name):
    array = np.arange(2**16, dtype="u2").view(tensors.DTYPES[name])
    numbers = tensors.to_numbers(array)
    finite = np.isfinite(numbers)
    result = service.run(array[finite].reshape(-1, 1), fft())
    np.testing.assert_array_equal(result.output.ravel(), numbers[finite])


def test_a_request_needs_only_values(service):
    result = service.call(pb.FftRequest(input=pb.Tensor(values=[1, 2, 3, 4])))
    assert_transformed(result, np.float64([1, 2, 3, 4]), fft())


@pytest.mark.parametrize("as_values", [False, True])
@pytest.mark.parametrize("name", ["int16", "complex64", "complex_uint8"])
def test_an_omitted_shape_is_one_axis_as_long_as_the_payload(service, name, as_values):
    array = tensors.random_array(np.random.default_rng(2), [12], name)
    tensor = tensors.encode(array, as_values)
    tensor.ClearField("shape")
    assert_transformed(service.run(tensor, fft()), array, fft())


def test_the_response_says_where_and_how_it_ran(service, server):
    execution = service.run(signal_for("fft", [1024]), fft()).execution
    assert execution.device == server.device
    assert execution.batch_requests == 1
    assert execution.queue_micros >= 0
    assert execution.compute_micros >= 0


@pytest.mark.parametrize("column_major", [False, True])
def test_a_request_large_enough_to_be_cut_keeps_every_row_in_place(service, column_major):
    # 64 MiB made of 13 distinct rows, which keeps the reference cheap. 8209 rows are a prime
    # number, so the last piece is a short one.
    distinct = signal_for("fft", [13, 1024])
    alone = service.run(distinct, fft())
    assert_transformed(alone, distinct, fft())
    choice = np.random.default_rng(3).integers(13, size=8209)
    array, expected, step = distinct[choice], alone.output[choice], fft()
    if column_major:
        array, expected, step = array.T, expected.T, fft(axes=[0])
    result = service.run(tensors.encode(array, column_major=column_major), step)
    assert_same_bits(result.output, expected)


@pytest.mark.parametrize(
    ("kind", "shape", "axes"),
    [("rfft", [2**22], [0]), ("ifft", [2**21], [0]), ("fft", [1024, 1024], [0, 1])],
)
def test_one_huge_row_matches_scipy(service, kind, shape, axes):
    assert_all_match_scipy(service, [(signal_for(kind, shape), fft(kind, axes))])
