"""The convolve step."""

import itertools

import numpy as np
import pytest
import scipy.signal

import tensors
from pipeline_reference import Value, assert_matches
from steps import MODES, convolve, elementwise, peaks, sliced


def noise(shape, name="float32", seed=1):
    return tensors.random_array(np.random.default_rng(seed), shape, name)


@pytest.mark.parametrize("name", ["float32", "complex128"])
@pytest.mark.parametrize(
    ("n", "m"),
    [(1, 1), (8, 1), (1, 8), (8, 8), (9, 4), (9, 5), (4, 9), (5, 8), (200, 57), (57, 200)],
)
def test_every_mode_matches_scipy_whichever_argument_is_longer(service, name, n, m):
    signal, kernel = noise([n], name), noise([m], name, 2)
    for mode, correlate in itertools.product([None, *MODES], [False, True]):
        function = scipy.signal.correlate if correlate else scipy.signal.convolve
        numbers = function(Value.of(signal).numbers, Value.of(kernel).numbers, mode or "full")
        result = service.compute(signal, convolve(kernel, mode=mode, correlate=correlate))
        assert_matches(result, Value(numbers, name), f"{mode} {correlate}")


@pytest.mark.parametrize("name", tensors.DTYPES)
def test_every_type_as_signal_and_as_kernel(check, name):
    for other in ["float32", "complex64", "float64", "complex128"]:
        check(noise([2, 25], name), convolve(noise([8], other, 2), correlate=True))
        check(noise([2, 25], other), convolve(noise([8], name, 2), correlate=True))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("name", "m"), [("int16", 1), ("float64", 32), ("complex_int8", 301)])
def test_a_long_signal_with_a_short_kernel_has_no_seams(check, name, m, mode):
    kernels = noise([2, m], "complex64" if tensors.is_complex(name) else "float32", 2)
    check(noise([2, 150001], name), convolve(kernels, mode=mode, correlate=mode == "same"))


@pytest.mark.parametrize("mode", MODES)
def test_a_short_signal_with_a_long_kernel(check, mode):
    for correlate in (False, True):
        kernel = noise([150001], "complex64", 2)
        check(noise([32]), convolve(kernel, mode=mode, correlate=correlate))


def test_a_long_signal_with_a_long_kernel(check):
    check(noise([35000]), convolve(noise([30000], seed=2)))


@pytest.mark.parametrize("column_major", [False, True])
def test_long_signals_broadcast_with_a_bank_of_kernels(check, column_major):
    bank = tensors.encode(noise([3, 1, 32], seed=2), column_major=column_major)
    check(noise([2, 150001]), convolve(bank, mode="valid"), column_major=column_major)


def test_a_kernel_may_have_steps(check):
    check(
        noise([2, 25]), convolve(noise([16], "complex_uint8"), sliced(step=2), elementwise("abs"))
    )


def test_a_nan_spoils_no_other_row(service, check):
    rows, step = noise([3, 25]), convolve(noise([8], seed=2))
    clean = check(rows, step).output
    rows[1, 4] = np.nan
    output = service.compute(rows, step).output
    np.testing.assert_array_equal(output[::2], clean[::2])
    assert np.isnan(output[1, 4:12]).all()


def test_correlation_peaks_where_the_kernel_was_hidden(service):
    signal, kernel = noise([200], "complex64"), noise([57], "complex64", 2)
    signal[90:147] += 2j * kernel
    match = convolve(kernel, mode="valid", correlate=True)
    assert service.compute(signal, match, elementwise("abs"), peaks(1)).indices.tolist() == [90]


@pytest.mark.parametrize("mode", MODES)
def test_no_rows_on_either_side_give_no_rows(check, mode):
    check(noise([0, 9]), convolve(noise([4]), mode=mode))
    check(noise([9]), convolve(noise([0, 4], "complex128"), mode=mode))
