"""The peaks step."""

import itertools

import numpy as np
import pytest
import scipy.signal
from numpy import inf, nan

from support import tensors
from support.steps import elementwise, peaks, sliced, welch


def noise(shape, name="float32"):
    return tensors.random_array(np.random.default_rng(1), shape, name)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("row", "options", "indices"),
    [
        pytest.param([9, 0, 1, 0, 9], {}, [2], id="ends"),
        pytest.param([9, 9, 0, 9, 9], {}, [], id="plateaus-at-the-ends"),
        pytest.param([0, 1, 1, 0, 2, 2, 2, 0], {}, [5, 1], id="plateaus"),
        pytest.param([0, 1, 1, 2, 1, 1, 0], {}, [3], id="shoulders"),
        pytest.param([-1, 0.0, -0.0, 0.0, -1], {}, [2], id="zeros-of-both-signs"),
        pytest.param([-1, -0.0, -1, 0.0, -1], {}, [1, 3], id="tied-zeros"),
        pytest.param([0, nan, 0, 5, nan, 5, 0, 1, 0], {}, [7], id="nan"),
        pytest.param([0, 2, 2, nan, 2, 2, 0], {}, [], id="plateaus-beside-nan"),
        pytest.param([0, inf, 0, inf, inf, inf, 0], {}, [1, 4], id="infinities"),
        pytest.param([-inf, -5, -inf, -inf, -inf], {}, [1], id="minus-infinity"),
        pytest.param([0, 2, 0, 3, 0, 1, 0], {"height": 2}, [3, 1], id="at-the-height"),
        pytest.param([-3, -1, -3, 0, -3], {"height": 0}, [3], id="height-zero"),
        pytest.param([0, 1, 0, inf, 0], {"height": inf}, [3], id="height-infinite"),
        pytest.param([0, 1, 0, 1, 0], {"height": 1 + 1e-12}, [], id="height-is-not-rounded"),
        pytest.param([0, 1, 0, 2, 0], {"distance": 2}, [3, 1], id="at-the-distance"),
        pytest.param([0, 3, 0, 2, 0, 1, 0], {"distance": 3}, [1, 5], id="dropped-drop-nothing"),
        pytest.param([0, 1, 0, 2, 0], {"distance": 2**63 - 1}, [3], id="enormous-distance"),
        pytest.param([1, 2], {}, [], id="two-samples"),
        pytest.param([1], {}, [], id="one-sample"),
        pytest.param([], {}, [], id="no-samples"),
    ],
)
def test_what_counts_as_a_peak(check, row, options, indices, dtype):
    result = check(np.array(row, dtype), peaks(3, **options))
    assert result.indices.tolist() == indices + [-1] * (3 - len(indices))


@pytest.mark.parametrize("distance", [1, 2, 3, 10, 500])
def test_the_peaks_are_those_of_find_peaks(service, distance):
    row = noise([3000], "float64")
    expected = scipy.signal.find_peaks(row, height=-0.5, distance=distance)[0]
    indices = service.compute(row, peaks(1500, height=-0.5, distance=distance)).indices
    assert sorted(indices[indices >= 0]) == expected.tolist()


@pytest.mark.parametrize("name", [name for name in tensors.DTYPES if not tensors.is_complex(name)])
def test_every_real_type_in_every_layout(check, name):
    for layout in ({}, {"as_values": True}, {"column_major": True}):
        check(noise([2, 3, 50], name), peaks(14, distance=3), **layout)


@pytest.mark.parametrize("length", [3, 33, 1024, 4097, 70001])
@pytest.mark.parametrize("levels", [2, 5, 1000])
def test_rows_full_of_ties_plateaus_and_special_values(check, levels, length):
    rng = np.random.default_rng(2)
    rows = rng.integers(levels, size=[3, length]).astype("f4")
    special = rng.random(length) < 0.05
    rows[1, special] = rng.choice([nan, -nan, inf, -inf], special.sum())
    for k, distance in itertools.product([1, 16, 700], [None, 4, 90]):
        check(rows, peaks(k, distance=distance))
    check(rows, peaks(length + 1, distance=3, height=levels // 2))


def test_very_long_plateaus(check):
    widths = [3, 300000, 1, 4096, 2, 65537, 50000, 1, 200000]
    levels = np.int8([[0, 5, 1, 7, 2, 7, 8, 0, 9], [4] * 9, [9, 8, 7, 8, 8, 8, 8, 8, 7]])
    result = check(np.repeat(levels, widths, 1), peaks(4))
    assert (result.indices >= 0).sum(1).tolist() == [3, 0, 1]


def test_the_highest_peaks_may_all_crowd_around_one(check):
    row = np.zeros(40001, "f4")
    row[1::2] = 30000 - np.abs(np.arange(20000) - 7000)
    check(row, peaks(8, distance=5000))


def test_thousands_of_rows(check):
    check(noise([2500, 24]), peaks(5, distance=3))


def test_a_position_is_the_vertex_of_the_parabola(service):
    vertices = np.array([[3.25], [4.5], [1.625], [6]])
    result = service.compute(-((np.arange(8) - vertices) ** 2), peaks(1))
    np.testing.assert_allclose(result.positions, vertices, 1e-14)


def test_a_position_far_along_a_single_precision_row_keeps_its_fraction(service):
    row = np.zeros(2**21, "f4")
    row[-4:-1] = [1, 4, 3.5]
    positions = service.compute(row, peaks(1)).positions
    np.testing.assert_allclose(positions - (2**21 - 3), [5 / 14], 1e-6)


def test_a_tone_between_bins_is_placed_by_its_peak_in_decibels(service):
    tone = np.cos(2 * np.pi * 100.3 / 1024 * np.arange(8192)).astype("f4")
    result = service.compute(tone, welch(1024), elementwise("decibels"), peaks(1))
    np.testing.assert_allclose(result.positions, [100.3], atol=0.02)


def test_indices_count_within_a_slice(check):
    check(noise([2, 100]), sliced(80, 10, -1), peaks(5))


def test_a_function_after_peaks_keeps_indices_and_positions(check):
    check(np.float32([1, 10, 2, 100, 1]), peaks(3), elementwise("decibels"))


@pytest.mark.parametrize(("shape", "k"), [([3, 9], 0), ([0, 9], 2), ([3, 0], 2)])
def test_empty_inputs_and_results(check, shape, k):
    check(noise(shape), peaks(k))
