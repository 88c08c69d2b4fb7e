"""The convolve step."""

import itertools

import numpy as np
import pytest
import scipy.signal

from support import tensors
from support.pipeline_reference import Value, assert_matches
from support.steps import MODES, convolve, elementwise, peaks, sliced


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


@pytest.mark.parametrize("name", ["float32", "complex64"])
@pytest.mark.parametrize("taps", [32, 64])
@pytest.mark.parametrize("n", [2048, 100_000])
def test_a_loud_sample_spoils_nothing_beyond_a_short_kernel(service, n, taps, name):
    signal, kernel = np.ones(n, name), np.full(taps, 1 / taps, "f4")
    signal[300] = 1e9
    for first, second in (signal, kernel), (kernel, signal):
        output = service.compute(first, convolve(second, mode="valid")).output
        reached = np.arange(301 - taps, 301)
        np.testing.assert_allclose(np.delete(output, reached), 1, rtol=1e-6)
        np.testing.assert_allclose(output[reached], 1e9 / taps, rtol=1e-5)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_nan_or_an_infinity_reaches_only_as_far_as_a_short_kernel(service, bad):
    signal, kernel = noise([3000]), noise([64], seed=2)
    signal[[0, 1500]] = bad
    output = service.compute(signal, convolve(kernel)).output
    np.testing.assert_allclose(output, np.convolve(signal.astype("f8"), kernel), atol=1e-4)


def test_smoothed_power_is_never_negative(service):
    power = noise([5000]) ** 2 * (np.arange(5000) // 500 % 2).astype("f4")
    smooth = convolve(np.hamming(8).astype("f4"), mode="same")
    levels = service.compute(power, smooth, elementwise("decibels")).output
    assert not np.isnan(levels).any()
    assert np.isneginf(levels[:490]).all()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("m", [63, 64, 65])
def test_both_sides_of_the_change_from_sums_to_spectra(check, m, mode):
    for column_major in (False, True):
        step = convolve(noise([3, 1, m], "complex64", 2), mode=mode, correlate=column_major)
        check(noise([2, 700]), step, column_major=column_major)
        check(
            noise([2, m]), convolve(noise([2, 700], seed=2), mode=mode), column_major=column_major
        )
