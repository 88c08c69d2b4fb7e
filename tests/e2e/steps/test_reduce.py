"""The reduce step."""

import itertools

import numpy as np
import pytest
from numpy import inf, nan

from support import tensors
from support.steps import REDUCTIONS, reduce


@pytest.mark.parametrize("name", tensors.DTYPES)
def test_every_reduction_along_every_axis_matches_numpy(check, name):
    array = tensors.random_array(np.random.default_rng(1), [4, 1, 7, 34], name)
    reductions = ["mean", "sum"] if tensors.is_complex(name) else REDUCTIONS
    for reduction, axis in itertools.product([None, *reductions], [None, 0, 1, -2]):
        check(array, reduce(reduction, axis))
        check(array, reduce(reduction, axis), column_major=True)


@pytest.mark.parametrize("length", [1, 2, 3, 32, 33, 1024, 1025, 4097, 100000])
def test_short_and_long_axes_are_folded_whole(check, length):
    array = np.random.default_rng(2).normal(1, 1, [3, length]).astype("f4")
    for reduction in REDUCTIONS:
        check(array, reduce(reduction))
        check(array.T, reduce(reduction, 0))


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("length", [4, 5, 20000])
def test_a_nan_anywhere_gives_nan_in_its_own_row(check, reduction, length):
    array = np.random.default_rng(3).normal(1, 1, [4, length]).astype("f4")
    array[0, 0], array[1, length // 2], array[2, -1] = nan, -nan, nan
    for result in (check(array, reduce(reduction)), check(array.T, reduce(reduction, 0))):
        assert np.isnan(result.output).tolist() == [True, True, True, False]


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_infinities_fold_as_in_numpy(check, reduction, dtype):
    rows = [[1, inf, 2, 3], [-inf, 1, 2, 3], [inf, -inf, 1, 2], [inf] * 4, [-inf] * 4]
    check(np.array(rows, dtype), reduce(reduction))


def test_a_median_among_many_equal_elements_is_right(check):
    check(np.random.default_rng(4).integers(-1, 1, [40, 100], "i1"), reduce("median"))


@pytest.mark.parametrize("reduction", ["mean", "sum"])
@pytest.mark.parametrize("shape", [[2**22 + 3], [2**20 + 3, 3]], ids=["contiguous", "strided"])
def test_a_long_sum_keeps_single_precision_accuracy(service, reduction, shape):
    # Added one by one in single precision, these would be off by a percent.
    array = np.full(shape, 0.1, "f4")
    expected = getattr(np, reduction)(array, 0, "f8")
    np.testing.assert_allclose(service.compute(array, reduce(reduction, 0)).output, expected, 1e-6)


def test_integers_are_summed_without_wrapping(service):
    assert service.compute(np.full(1000, 127, "i1"), reduce("sum")).output == 127000


@pytest.mark.parametrize("name", ["float32", "int64", "complex_uint8"])
def test_the_sum_over_an_empty_axis_is_zero(check, name):
    for shape, axis in [([0], 0), ([3, 0], 1), ([0, 3], 0)]:
        check(np.zeros(shape, tensors.DTYPES[name]), reduce("sum", axis))


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_no_rows_fold_to_no_results(service, reduction):
    assert service.compute(np.zeros([0, 2, 5], "f4"), reduce(reduction)).output.shape == (0, 2)
