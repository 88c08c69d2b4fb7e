"""The steps elementwise, multiply and make_complex."""

import itertools

import numpy as np
import pytest
from numpy import inf, nan

from support import tensors
from support.steps import (
    FUNCTIONS,
    elementwise,
    fft,
    make_complex,
    multiply,
    reduce,
    reshape,
    top_k,
)


def noise(shape, name="float32", seed=1):
    return tensors.random_array(np.random.default_rng(seed), shape, name)


@pytest.mark.parametrize("name", tensors.DTYPES)
def test_every_function_of_every_type_matches_numpy(check, name):
    for function in FUNCTIONS:
        if not (function == "decibels" and tensors.is_complex(name)):
            check(noise([3, 67], name), elementwise(function))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_decibels_are_minus_infinity_at_zero_and_nan_below(service, dtype):
    power = np.array([100, 1, 0, -0.0, -1, inf, nan], dtype)
    result = service.compute(power, elementwise("decibels"))
    np.testing.assert_allclose(result.output, [20, 0, -inf, -inf, nan, inf, nan], 1e-6)


@pytest.mark.parametrize(
    ("dtype", "scale"), [("c8", 1e-30), ("c8", 1e30), ("c16", 1e-200), ("c16", 1e200)]
)
def test_abs_and_unit_work_where_the_square_is_out_of_range(service, dtype, scale):
    array = (np.array([3 + 4j, -5j, 0]) * scale).astype(dtype)
    result = service.compute(array, branches=[[elementwise("abs")], [elementwise("unit")]])
    np.testing.assert_allclose(result.branches[0].output, np.array([5, 5, 0]) * scale, 1e-6)
    np.testing.assert_allclose(result.branches[1].output, [0.6 + 0.8j, -1j, 0], 1e-6)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_the_sign_of_zero_chooses_the_side_of_the_branch_cut(check, dtype):
    check(np.array([complex(-1, 0.0), complex(-1, -0.0), 0], dtype), elementwise("angle"))


def test_a_function_after_top_k_keeps_the_indices(check):
    check(noise([3, 40], "complex_int16"), top_k(4), elementwise("power"), elementwise("decibels"))


@pytest.mark.parametrize("name", tensors.DTYPES)
def test_the_result_has_the_wider_precision_of_any_two_types(check, name):
    for other in tensors.DTYPES:
        array, operand = noise([2, 9], name), noise([9], other, 2)
        check(array, multiply(operand))
        if not (tensors.is_complex(name) or tensors.is_complex(other)):
            check(array, make_complex(operand))


def test_make_complex_keeps_each_part_apart_from_an_infinity_in_the_other(service):
    real, imag = np.float32([1, inf, 2, nan]), np.float32([inf, 3, nan, 4])
    output = service.compute(real, make_complex(imag)).output
    np.testing.assert_array_equal([output.real, output.imag], [real, imag])


def test_an_operand_s_steps_run_in_its_own_precision(check):
    check(noise([16]), multiply(noise([16], "float64", 2), fft()))
    check(noise([16], "float64"), multiply(noise([16], seed=2), fft()))


def test_an_operand_may_have_operands(check):
    inner = multiply(noise([2, 1, 8], seed=2), make_complex(noise([8], "int8"), reduce()))
    check(noise([3, 8]), multiply(noise([3, 1], "int16"), inner, fft()))


@pytest.mark.parametrize("step", [multiply, make_complex])
@pytest.mark.parametrize(
    ("shape", "other"),
    [([0], [1]), ([1], [0]), ([0, 4], [4]), ([3, 1], [0]), ([4], [0, 1]), ([2, 0, 4], [2, 1, 1])],
)
def test_an_empty_axis_broadcasts_with_one_element(check, step, shape, other):
    check(noise(shape), step(noise(other)))


def test_a_function_of_an_empty_tensor_has_the_type_of_its_result(check):
    for function, shape in itertools.product(FUNCTIONS, [[0], [0, 3], [3, 0]]):
        check(
            noise(shape, "int32" if function == "decibels" else "complex_int8"),
            elementwise(function),
        )


@pytest.mark.parametrize("layout", [{}, {"as_values": True}, {"column_major": True}], ids=str)
def test_scalars_are_arguments_and_results(check, layout):
    vector = np.float32([1, 2, 6])
    check(vector, reduce(), elementwise("decibels"), **layout)
    check(vector, reduce(), multiply(noise([2, 3])), **layout)
    check(vector, reduce(), make_complex(vector, reduce("max")), **layout)
    check(noise([2, 3]), multiply(np.float32([3]), reshape()), **layout)
