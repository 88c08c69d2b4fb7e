"""The steps binary, where, cast and elementwise at the edges of their types."""

import itertools

import numpy as np
import pytest
from numpy import inf, nan
from spectrad.v1 import spectral_pb2 as pb

from support import tensors
from support.reference import assert_same_bits
from support.steps import BINARY, binary, cast, elementwise, reduce, top_k, transpose, where

EDGES = [0.0, -0.0, 1, -1, 0.5, -2.5, 2, 7, inf, -inf, nan]
LOWEST, HIGHEST = -(2**63), 2**63 - 1


def outputs_of(service, array, *steps):
    return [x.output for x in service.compute(array, branches=[[step] for step in steps]).branches]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_functions_of_zeros_infinities_and_nan_match_numpy(service, dtype):
    a = np.array(EDGES, dtype)[:, None]
    of_one = {"negate": "negative"} | {
        x: x for x in ["sqrt", "exp", "log", "log10", "sin", "cos", "floor"]
    }
    steps = [elementwise(name) for name in of_one] + [binary(name, a.T) for name in BINARY]
    with np.errstate(all="ignore"):
        expected = [getattr(np, name)(a) for name in of_one.values()]
        expected += [getattr(np, name)(a, np.repeat(a.T, len(a), 0)) for name in BINARY]
    for step, ours, theirs in zip(steps, outputs_of(service, a, *steps), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-6, err_msg=str(step), strict=True)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_functions_keep_their_branch_cuts_and_their_range(service, dtype):
    info = np.finfo(dtype)
    tiny, huge, rtol = float(info.smallest_subnormal), float(info.max), 8 * info.eps
    z = [complex(-4, 0.0), complex(-4, -0.0), 1 + 1e-3j, complex(huge, -huge), tiny * (3 + 4j)]
    z = np.array(z, dtype)
    for name in "sqrt", "log", "log10":
        expected = getattr(np, name)(z.astype(np.clongdouble))
        np.testing.assert_allclose(service.compute(z, elementwise(name)).output, expected, rtol)
    np.testing.assert_allclose(service.compute(z, binary("divide", z)).output, 1, rtol)
    zero = np.zeros(1, dtype)
    powers = outputs_of(service, zero, binary("power", 0), binary("power", 2.5), elementwise("log"))
    assert np.concatenate(powers).tolist() == [1, 0, -inf]


def test_int64_arithmetic_is_exact_and_wraps_around(service):
    a = np.int64([0, 1, -1, 7, -7, 3, 2**53 + 1, 2**53, LOWEST, HIGHEST])[:, None]
    names = [name for name in BINARY if name not in ("divide", "power")]
    steps = [binary(name, a.T) for name in names]
    with np.errstate(all="ignore"):
        for name, ours in zip(names, outputs_of(service, a, *steps), strict=True):
            np.testing.assert_array_equal(ours, getattr(np, name)(a, a.T), name, strict=True)


def test_a_scalar_takes_the_type_of_the_input_unless_that_would_cut_it(service):
    for dtype, number, result in [
        ("f4", 0.1, "f4"),
        ("i2", 3, "f4"),
        ("?", 3, "f4"),
        ("f8", 0.1, "f8"),
        ("i8", 3, "i8"),
        ("i8", 0.5, "f8"),
        ("i8", 2.0**63, "f8"),
    ]:
        output = service.compute(np.ones(1, dtype), binary("add", number)).output
        assert_same_bits(output, np.ones(1, result) + np.array(number, result), dtype)


def test_a_float_stops_at_the_limits_of_an_integer_type(service):
    x = np.array([nan, -inf, inf, -1e30, 1e30, -1.9, 1.9])
    for source, dtype in itertools.product(["f4", "f8"], ["i1", "u1", "i2", "i4", "i8"]):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        expected = np.array([0, low, high, low, high, max(low, -1), 1], dtype)
        assert_same_bits(service.compute(x.astype(source), cast(dtype)).output, expected)


def test_casts_in_a_row_round_as_often_as_numpy_does(service):
    """The first integer rounds wrongly through float64, and the first float through float32."""
    integers = np.int64([2**60 + 2**36 + 1, 2**24 + 1, 300, -129, 0])
    floats = np.array([1 + 2**-11 + 2**-30, 2.75, 0.1, 6e-8, 100.5, 0])
    types = ["f2", "f4", "f8", "i1", "i4", "i8", "?"]
    for x, first in itertools.product([integers, floats], types):
        chains = [[cast(first), cast(second), binary("add", 0)] for second in types]
        for second, branch in zip(types, service.compute(x, branches=chains).branches, strict=True):
            if x is integers and first[0] == "f" and second[0] == "i":
                continue  # NumPy leaves a float beyond an integer's range undefined.
            with np.errstate(over="ignore"):
                expected = x.astype(first).astype(second).astype(branch.output.dtype)
            assert_same_bits(branch.output, expected, f"{x.dtype} {first} {second}")


def test_any_byte_but_zero_is_true(service):
    mask = pb.Tensor(dtype="DTYPE_BOOL", data=bytes([0, 1, 2, 255]))
    steps = transpose(), reduce("sum"), top_k(1), binary("equal", 1), where("input", 7)
    outputs = [x.view("u1") if x.dtype == "?" else x for x in outputs_of(service, mask, *steps)]
    assert [x.tolist() for x in outputs] == [[0, 1, 1, 1], 3, [1], [0, 1, 1, 1], [7, 1, 1, 1]]
    as_values = tensors.encode(np.array([False, True]), as_values=True)
    assert service.compute(as_values, binary("equal", 0)).output.tolist() == [True, False]


def test_the_larger_zero_is_positive_in_any_order(service):
    zeros = np.float32([[0.0, -0.0], [-0.0, 0.0]])
    highest, lowest = outputs_of(service, zeros, reduce("max"), reduce("min"))
    assert np.signbit([*highest, *lowest]).tolist() == [False, False, True, True]
