"""The TopK RPC against a stable sort."""

import itertools

import numpy as np
import pytest
from numpy import inf, nan
from spectrad.v1 import spectral_pb2 as pb

from support import random_cases, tensors
from support.reference import assert_same_bits, assert_selected
from support.service import step_request
from support.steps import top_k

SEEDED_DTYPES = list(enumerate(tensors.DTYPES))


def every_order(k, **options):
    return [
        top_k(k, smallest=smallest, unsorted=unsorted, **options)
        for smallest, unsorted in itertools.product([False, True], repeat=2)
    ]


def assert_all_match_a_sort(service, array, steps):
    results = service.call_all([step_request(array, step) for step in steps])
    for step, result in zip(steps, results, strict=True):
        assert_selected(result, array, step)


def awkward_array(rng, shape, name):
    """Many ties among zeros, infinities and NaNs of both signs, and a real type's extremes."""
    part = tensors.part_of(name)
    if tensors.is_integer(name):
        low, high = np.iinfo(part).min, np.iinfo(part).max
        choices = [low, low + 1, (low + high) // 2, (low + high) // 2 + 1, 1, high - 1, high]
    else:
        limits = np.finfo("float32" if part == "bfloat16" else part)
        finite = [1, 2] if tensors.is_complex(name) else [1, limits.smallest_subnormal, limits.max]
        positive = [0, *finite, inf, nan]
        choices = np.concatenate([positive, np.negative(positive)])
    count = np.prod(shape) * (2 if tensors.is_complex(name) else 1)
    return tensors.from_parts(rng.choice(choices, count), name).reshape(shape)


@pytest.mark.parametrize(("seed", "name"), SEEDED_DTYPES)
def test_random_selections_match_a_stable_sort(service, seed, name):
    rng = np.random.default_rng(seed)
    cases = []
    for _ in range(24):
        shape = rng.integers(1, 4, rng.integers(1, 5)).tolist()
        shape[rng.integers(len(shape))] = random_cases.pick(rng, [1, 2, 31, 32, 33, 100, 257])
        cases.append((tensors.random_array(rng, shape, name), random_cases.top_k_step(rng, shape)))
    requests = [
        step_request(tensors.encode(array, **random_cases.random_layout(rng)), step)
        for array, step in cases
    ]
    for (array, step), result in zip(cases, service.call_all(requests), strict=True):
        assert_selected(result, array, step)


@pytest.mark.parametrize(("seed", "name"), SEEDED_DTYPES)
def test_extremes_and_ties_rank_by_the_rules(service, seed, name):
    array = awkward_array(np.random.default_rng(seed), [2, 70], name)
    assert_all_match_a_sort(service, array, [s for k in (1, 33, 70) for s in every_order(k)])


@pytest.mark.parametrize(("seed", "name"), SEEDED_DTYPES)
def test_arbitrary_bits_are_ranked_and_returned_unchanged(service, seed, name):
    dtype = tensors.DTYPES[name]
    array = np.frombuffer(np.random.default_rng(seed).bytes(600 * dtype.itemsize), dtype)
    assert_all_match_a_sort(service, array, [top_k(600), top_k(40, smallest=True)])


@pytest.mark.parametrize(
    ("name", "infinity"),
    [("float16", 0x7C00), ("bfloat16", 0x7F80), ("float32", 0xFF << 23), ("float64", 0x7FF << 52)],
)
def test_nans_of_any_sign_and_payload_tie_and_keep_their_bits(service, name, infinity):
    dtype = tensors.DTYPES[name]
    sign = 1 << (8 * dtype.itemsize - 1)
    bits = [infinity, infinity + 1, sign | infinity + 2, sign - 1, 0, 2 * sign - 1]
    array = np.array(bits, f"u{dtype.itemsize}").view(dtype)
    result = service.run(array, top_k(5))
    assert result.indices.tolist() == [1, 2, 3, 5, 0]
    assert_same_bits(result.output, array[[1, 2, 3, 5, 0]])


def test_every_k_from_zero_to_the_length_is_allowed(service):
    array = np.random.default_rng(1).integers(-3, 4, [2, 17, 3]).astype("f4")
    assert_all_match_a_sort(service, array, [s for k in range(18) for s in every_order(k, axis=1)])


@pytest.mark.parametrize(
    ("array", "indices"),
    [
        pytest.param(np.complex64([3 + 4j, 5, -5j, 4 - 3j]), [0, 1, 2, 3], id="equal"),
        pytest.param(np.complex64([1, 1 + 1e-5j, 1 + 2e-5j]), [2, 1, 0], id="beyond-float32"),
        pytest.param(np.complex128([1, 1 + 1e-7j, 1 + 2e-7j]), [2, 1, 0], id="close-doubles"),
        pytest.param(np.complex64([1e30, 3e38 + 3e38j, 2e30j, inf]), [3, 1, 2, 0], id="huge"),
        pytest.param(np.complex64([0, 1e-44, 2e-44j]), [2, 1, 0], id="tiny"),
        pytest.param(np.complex128([1e200, 2e200j, inf]), [2, 1, 0], id="huge-doubles"),
        pytest.param(
            np.complex128([1.5e308 + 1.5e308j, 1.7e308 + 1.7e308j, inf]),
            [2, 1, 0],
            id="above-the-largest-double",
        ),
        pytest.param(np.complex128([0, 1e-200, 2e-200j]), [2, 1, 0], id="tiny-doubles"),
        pytest.param(
            np.complex64([inf, complex(inf, nan), complex(0, -nan), complex(nan, 1)]),
            [1, 2, 3, 0],
            id="a-nan-part-is-nan",
        ),
        pytest.param(
            tensors.from_parts([32767, 0, 32767, 1, -32768, -32768], "complex_int16"),
            [2, 1, 0],
            id="complex-int16",
        ),
        pytest.param(
            tensors.from_parts([128, 128, 127, 127, 0, 0, 255, 255], "complex_uint8"),
            [2, 3, 0, 1],
            id="offset-binary",
        ),
    ],
)
def test_complex_elements_rank_by_magnitude(service, array, indices):
    assert service.run(array, top_k(len(array))).indices.tolist() == indices


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_magnitudes_are_compared_in_double_precision(service, dtype):
    array = np.array([1, 1 + 1e-10j, 1 + 1e-6j, 1 + 2e-6j], dtype)
    assert service.run(array, top_k(4)).indices.tolist() == [3, 2, 0, 1]


def test_axis_zero_differs_from_an_omitted_axis(service):
    array = np.int32([[1, 9], [5, 2], [0, 3]])
    assert service.run(array, top_k(1)).indices.tolist() == [[1], [0], [1]]
    assert service.run(array, top_k(1, axis=0)).indices.tolist() == [[1, 0]]


@pytest.mark.parametrize(("shape", "k"), [([0], 0), ([0, 5], 3), ([4, 0], 0), ([2, 0, 5], 5)])
def test_an_empty_input_gives_an_empty_selection(service, shape, k):
    assert_all_match_a_sort(service, np.zeros(shape, "i2"), every_order(k))


@pytest.mark.parametrize(
    ("name", "value", "rounded"),
    [
        ("float32", 0.1, float(np.float32(0.1))),
        ("float16", 2049, 2048),
        ("float16", 2049 + 2**-30, 2050),
        ("bfloat16", 259, 260),
        ("bfloat16", 257 + 2**-30, 258),
    ],
)
def test_values_are_rounded_once_to_the_nearest_of_their_type(service, name, value, rounded):
    result = service.run(pb.Tensor(dtype=f"DTYPE_{name.upper()}", values=[value]), top_k(1))
    assert tensors.to_numbers(result.output).tolist() == [rounded]


def test_a_request_large_enough_to_be_cut_keeps_every_row_in_place(service):
    rng = np.random.default_rng(2)
    distinct = tensors.random_array(rng, [13, 1024], "float32")
    alone = service.run(distinct, top_k(5))
    assert_selected(alone, distinct, top_k(5))
    choice = rng.integers(13, size=8209)
    result = service.run(distinct[choice], top_k(5))
    assert_same_bits(result.indices, alone.indices[choice])
    assert_same_bits(result.output, alone.output[choice])


@pytest.mark.parametrize("step", [top_k(1000), top_k(2**19, smallest=True, unsorted=True)])
def test_one_huge_row_full_of_ties_matches_a_stable_sort(service, step):
    array = tensors.random_array(np.random.default_rng(3), [2**20 + 3], "int16")
    assert_selected(service.run(array, step), array, step)
