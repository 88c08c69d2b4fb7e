"""matmul, upfirdn, sosfilt and oscillator, at the sizes where their methods change."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.signal

from support.pipeline_reference import relative_error
from support.pressure import noise
from support.reference import assert_same_bits
from support.steps import matmul, named, oscillator, result_named, sliced, sosfilt, upfirdn


def assert_accurate(actual, expected):
    assert actual.shape == expected.shape
    assert relative_error(actual, expected) < (1e-12 if actual.dtype in ("f8", "c16") else 1e-5)


def filtered(service, x, *arguments, before=()):
    """The result of sosfilt, and its final state."""
    steps = *before, named(sosfilt(*arguments), "y")
    branches = service.compute(x, *steps, branches=[[], [result_named("y.state")]]).branches
    return [branch.output for branch in branches]


@pytest.mark.parametrize("name", ["float32", "complex128"])
@pytest.mark.parametrize(("lines", "n", "m"), [(301, 201, 80), (5, 2049, 33), (1, 1_000_003, 1)])
def test_matmul_by_a_banded_matrix_is_accurate_at_any_length(service, name, lines, n, m):
    x, matrix = noise([lines, n], name=name) + 3, noise([n, m], 1, name) + 3
    matrix[abs(np.arange(n)[:, None] - np.arange(m) * n // m) > n // min(m, 20)] = 0
    assert_accurate(service.compute(x, matmul(matrix)).output, x.astype("c16") @ matrix)


def test_matmul_skips_the_zeros_at_the_ends_of_a_column(service):
    matrix = np.float32([[0, 1, 0, 0], [2, 0, 0, 0], [3, 0, 0, np.nan], [0, 0, 0, 0]])
    output = service.compute(np.float32([np.inf, 1, 1, np.nan]), matmul(matrix)).output
    np.testing.assert_array_equal(output, [5, np.inf, 0, np.nan])


def test_terms_that_overflow_may_cancel(service):
    x, weights = np.full(2, 2.0**127, "f4"), np.float32([4, -3])
    assert service.compute(x, matmul(weights[:, None])).output == x[0]
    assert service.compute(x, upfirdn(weights), sliced(1, 2)).output == x[0]


@pytest.mark.parametrize("name", ["float32", "complex128"])
@pytest.mark.parametrize(
    ("n", "m", "up", "down"),
    [(20_000, 8821, 160, 441), (200_000, 150_000, 1, 9001), (9, 3, 7, 2), (4, 700, 3, 1)],
)
def test_upfirdn_matches_scipy(service, name, n, m, up, down):
    x, taps = noise([2, n], name=name) + 3, noise([m], 1, "float32") + 3
    expected = scipy.signal.upfirdn(taps.astype("f8"), x.astype("c16"), up, down)
    assert_accurate(service.compute(x, upfirdn(taps, up, down)).output, expected)


@pytest.mark.parametrize("order", [1, 8, 19])
@pytest.mark.parametrize("n", [2048, 2049, 2304, 2305, 7 * 1024 + 5, 70_001])
def test_sosfilt_in_chunks_matches_scipy_with_its_state(service, order, n):
    sections = scipy.signal.butter(order, 0.03, output="sos")
    for name in "float32", "complex128":
        x, state = noise([2, n, 3], name=name), noise([2, 3, len(sections), 2], 1, name)
        initial = state.transpose(2, 0, 3, 1).astype(np.result_type(x, "f8"))
        expected, final = scipy.signal.sosfilt(sections, x, 1, initial)
        output, after = filtered(service, x, sections, state, 1)
        assert (output.dtype, after.dtype) == (x.dtype, final.dtype)
        assert_accurate(output, expected)
        assert_accurate(after, final.transpose(1, 3, 0, 2))


@pytest.mark.parametrize(
    "sections",
    [
        scipy.signal.butter(8, 1e-4, output="sos"),
        scipy.signal.butter(4, 1e-5, "highpass", output="sos"),
        scipy.signal.ellip(6, 0.1, 80, [0.001, 0.0011], "bandpass", output="sos"),
        np.array([[1.0, 0, 0, 1, -2, 1]]),
    ],
    ids=["low", "high", "band", "double-sum"],
)
def test_a_narrow_filter_is_as_accurate_as_a_serial_loop(service, sections):
    x = noise([400_000], name="float64") + 1
    exact = scipy.signal.sosfilt(sections.astype(np.longdouble), x)
    serial = relative_error(scipy.signal.sosfilt(sections, x), exact)
    assert relative_error(service.compute(x, sosfilt(sections)).output, exact) < 4 * serial + 1e-14


def test_sosfilt_spreads_a_nan_only_forward_and_leaves_silence_silent(service):
    x = np.zeros(100_000)
    x[-3000] = np.nan
    for pole in 0.5, 2:
        output = service.compute(x, sosfilt(np.array([[1, 0, 0, 1, -pole, 0]], "f8"))).output
        np.testing.assert_array_equal(output, np.repeat([0, np.nan], [97_000, 3000]))


def test_sosfilt_of_no_samples_hands_its_state_on(service):
    state = noise([2, 5, 2], name="float64")
    after = filtered(service, np.ones([2, 1]), np.ones([5, 6]), state, before=[sliced(0, 0)])[1]
    assert_same_bits(after, state)


@pytest.mark.parametrize("start", [0, 2_400_000 * 3600 * 24, -(2**53), 2**53])
def test_the_oscillator_keeps_its_phase_however_late_it_starts(service, start):
    frequencies, rate, n = np.array([[123_456.789], [-1e-3], [7e6 / 3]]), 2.4e6, 50
    turns = [
        [Fraction(f) / Fraction(rate) * (start + i) % 1 for i in range(n)] for (f,) in frequencies
    ]
    expected = np.exp(2j * np.pi * np.array(turns, "f8"))
    for dtype, result, tolerance in ("f4", "c8", 2e-7), ("f8", "c16", 1e-14):
        output = service.compute(np.ones(n, dtype), oscillator(frequencies, rate, start)).output
        assert output.dtype == result
        np.testing.assert_allclose(output, expected, 0, tolerance)
