"""The steps shift, slice and reshape, which move elements and keep their type and bits."""

import itertools

import numpy as np
import pytest

from support import tensors
from support.reference import assert_same_bits
from support.steps import fft, reshape, shift, sliced

ORDERS = pytest.mark.parametrize("column_major", [False, True])


def counting(*shape):
    return np.arange(np.prod(shape), dtype="i2").reshape(shape)


@ORDERS
@pytest.mark.parametrize("name", tensors.DTYPES)
def test_any_bit_pattern_of_any_type_is_moved_unchanged(service, name, column_major):
    dtype = tensors.DTYPES[name]
    array = np.frombuffer(np.random.default_rng(1).bytes(1200 * dtype.itemsize), dtype)
    array = array.reshape(3, 16, 25)
    tensor = tensors.encode(array, column_major=column_major)
    for step, expected in [
        (shift([0, 2]), np.fft.fftshift(array, [0, 2])),
        (sliced(14, 2, -3, axis=1), array[:, 14:2:-3]),
        (reshape(20, -1), array.reshape(20, -1)),
    ]:
        assert_same_bits(service.compute(tensor, step).output, expected)


@ORDERS
@pytest.mark.parametrize("inverse", [False, True])
def test_shift_matches_fftshift_on_odd_and_even_axes(check, inverse, column_major):
    for axes in [None, [0], [1], [-2], [2, 0], [0, 1, 2, 3]]:
        check(counting(5, 4, 1, 7), shift(axes, inverse), column_major=column_major)


@pytest.mark.parametrize("step", [None, 1, 2, 7, -1, -3, 2**63 - 1, -(2**63)])
def test_slice_treats_its_bounds_as_python_does(service, step):
    bounds = [None, 0, 2, 6, 7, 8, -1, -7, -8, 2**63 - 1, -(2**63)]
    for start in bounds:
        branches = [[sliced(start, stop, step)] for stop in bounds]
        result = service.compute(counting(7), branches=branches)
        expected = [list(range(7))[start:stop:step] for stop in bounds]
        assert [branch.output.tolist() for branch in result.branches] == expected, start


@ORDERS
def test_slice_works_along_any_axis(check, column_major):
    for axis, step in itertools.product(range(-3, 3), [2, -1]):
        check(counting(4, 5, 6), sliced(-3, None, step, axis), column_major=column_major)


@ORDERS
@pytest.mark.parametrize("shape", [[24], [-1], [4, 6], [2, 12], [2, 4, 3], [3, -1, 4], [1, 24, 1]])
def test_reshape_takes_elements_in_row_major_order(check, shape, column_major):
    check(counting(2, 3, 4), reshape(*shape), column_major=column_major)
    check(counting(2, 3, 4), reshape(*shape), shift([0]), column_major=column_major)


@ORDERS
def test_moves_compose_with_each_other_and_with_transforms(check, column_major):
    moves = [shift([0, 1]), sliced(step=-2), sliced(1, axis=0), reshape(-1, 2), fft(lengths=[8])]
    for chain in itertools.product(moves, repeat=2):
        check(counting(6, 8), *chain, column_major=column_major)


def test_one_element_can_be_reshaped_to_a_scalar_and_back(check):
    check(np.int8([[7]]), reshape())
    check(np.int8([[7]]), reshape(), reshape(1, -1, 1))


@pytest.mark.parametrize(
    "step", [shift([0, 1]), sliced(1, axis=0), sliced(step=-1), reshape(0, 7), reshape(-1, 5)]
)
def test_an_empty_tensor_takes_the_new_shape(check, step):
    check(counting(3, 0), step)


def test_an_empty_slice_can_be_padded_again(check):
    check(counting(2, 5), sliced(3, 3), fft(lengths=[4]))
