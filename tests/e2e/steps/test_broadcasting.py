"""Operands broadcast along every axis, in either memory order, however a request is cut up."""

import itertools

import numpy as np
import pytest

from support import tensors
from support.steps import convolve, elementwise, fft, make_complex, multiply, reduce

# For the input and for the operand: whether an axis has its full length, rather than 1.
ROLES = {"both": (True, True), "input": (True, False), "operand": (False, True)}


def arguments(rows, roles, lengths):
    """An input and an operand whose leading axes broadcast to `rows`."""
    rng = np.random.default_rng(1)
    for side, length in enumerate(lengths):
        shape = [n if ROLES[role][side] else 1 for n, role in zip(rows, roles, strict=True)]
        yield tensors.random_array(rng, [*shape, length], "float32")


def without_leading_ones(array):
    return array.reshape(list(itertools.dropwhile(lambda n: n == 1, array.shape)) or [1])


@pytest.mark.parametrize("roles", list(itertools.product(ROLES, repeat=3)), ids="-".join)
def test_leading_axes_broadcast_in_every_arrangement(check, roles):
    full = list(arguments([2, 3, 4], roles, [8, 8]))
    for (array, other), column_major, other_column_major in itertools.product(
        [full, [without_leading_ones(argument) for argument in full]], [False, True], [False, True]
    ):
        operand = tensors.encode(other, column_major=other_column_major)
        for chain in (
            [make_complex(operand)],
            [fft(), multiply(operand, fft(), elementwise("conj")), fft("ifft")],
            [convolve(operand, mode="same")],
        ):
            check(array, *chain, column_major=column_major)


@pytest.mark.parametrize("lengths", [(8, 1), (1, 8), (1, 1)])
@pytest.mark.parametrize("role", ROLES)
def test_the_last_axis_broadcasts_too(check, role, lengths):
    array, operand = arguments([5], [role], lengths)
    for column_major in (False, True):
        check(array, multiply(operand), column_major=column_major)


def test_a_later_step_may_work_along_a_broadcast_axis(check):
    for roles in itertools.product(ROLES, repeat=2):
        array, operand = arguments([3, 4], roles, [8, 8])
        check(array, multiply(operand), fft(axes=[1]))
        check(array, multiply(operand), reduce("max", 0))


def test_two_operands_broadcast_each_in_its_own_way(check):
    rng = np.random.default_rng(2)
    shapes = [[8], [3, 8], [2, 1, 8], [2, 3, 8], [4, 1, 1, 1]]
    for chosen in itertools.product(shapes, repeat=3):
        array, first, second = (tensors.random_array(rng, shape, "float32") for shape in chosen)
        check(array, multiply(first), multiply(second))


@pytest.mark.parametrize("roles", list(itertools.product(ROLES, repeat=2)), ids="-".join)
def test_operands_follow_their_rows_when_a_request_is_cut_into_pieces(check, roles):
    array, operand = arguments([19, 59], roles, [1024, 1024])
    check(array, fft("rfft"), multiply(operand, fft("rfft")), fft("irfft"))


@pytest.mark.parametrize("role", ROLES)
def test_operands_follow_column_major_rows_when_a_request_is_cut_into_pieces(check, role):
    array, operand = (argument.T for argument in arguments([1123], [role], [1024, 1024]))
    check(array, multiply(operand), fft("rfft", [0]), column_major=True)
