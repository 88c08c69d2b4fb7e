"""Whole pipelines: all steps mixed at random, and branches."""

import numpy as np
import pytest

from support import tensors
from support.pipeline_reference import assert_matches, evaluate
from support.random_cases import random_layout
from support.random_pipelines import pipeline_case
from support.reference import assert_same_bits, describe
from support.steps import (
    elementwise,
    fft,
    multiply,
    peaks,
    reduce,
    shift,
    sliced,
    spectrogram,
    top_k,
    welch,
)


def assert_branches_match(result, array, trunk, branches, layout=None):
    assert (result.output, result.indices, result.positions) == (None, None, None)
    for i, (branch, outcome) in enumerate(zip(branches, result.branches, strict=True)):
        case = f"branch {i} after {len(trunk)} steps: {layout} {describe(array, *trunk, *branch)}"
        assert_matches(outcome, evaluate(array, [*trunk, *branch]), case)


def noise(shape, name="float32"):
    return tensors.random_array(np.random.default_rng(1), shape, name)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(tensors.DTYPES)))
def test_random_pipelines_match_numpy_and_scipy(service, check, seed, name):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        array, trunk, branches = pipeline_case(rng, name)
        layout = random_layout(rng)
        if branches:
            result = service.compute(tensors.encode(array, **layout), *trunk, branches=branches)
            assert_branches_match(result, array, trunk, branches, layout)
        else:
            assert check(array, *trunk, **layout).branches == []


@pytest.mark.parametrize(
    ("trunk", "branches"),
    [
        pytest.param([], [[]], id="nothing"),
        pytest.param([fft()], [[], [], [shift()], []], id="the-same-result-again"),
        pytest.param([fft()], [[elementwise("conj")], [fft("ifft")], []], id="trunk-is-kept"),
        pytest.param([], [[sliced(0, 0)], [reduce()], [top_k(0)]], id="some-empty"),
        pytest.param([], [[reduce(axis=0)], [reduce(axis=1)], [fft()]], id="different-axes"),
        pytest.param([], [[multiply(noise([4, 1, 1, 1]))], [reduce()]], id="one-gains-rows"),
        pytest.param([], [[sliced(i, i + 2)] for i in range(32)], id="32-branches"),
        pytest.param([peaks(3)], [[], [elementwise("power")]], id="after-peaks"),
        pytest.param([top_k(3)], [[elementwise("abs")], []], id="after-top-k"),
        pytest.param([], [[welch(256)], [welch(256, "max")], [welch(100), peaks(2)]], id="welch"),
        pytest.param(
            [spectrogram(256)],
            [[reduce("mean", -2)], [reduce("max", -2)], [reduce("mean", -2), peaks(4)], []],
            id="spectrogram",
        ),
    ],
)
@pytest.mark.parametrize("column_major", [False, True])
def test_each_branch_goes_on_from_the_result_of_the_steps(service, trunk, branches, column_major):
    array = noise([2, 3, 1024], "int16")
    tensor = tensors.encode(array, column_major=column_major)
    result = service.compute(tensor, *trunk, branches=branches)
    assert_branches_match(result, array, trunk, branches)


def test_every_branch_gets_its_rows_when_a_request_is_cut_into_pieces(service):
    array = noise([523, 4096])
    branches = [
        [welch(256, overlap=0)],
        [peaks(2, height=2)],
        [sliced(5, 8)],
        [sliced(0, 9), top_k(1)],
    ]
    assert_branches_match(service.compute(array, branches=branches), array, [], branches)


def test_a_branch_has_the_same_bits_as_a_request_of_its_own(service):
    array = noise([3, 5000], "complex_int16")
    branches = [[welch(256)], [welch(256, "max")], [welch(256), peaks(4)]]
    result = service.compute(array, branches=branches)
    for branch, outcome in zip(branches, result.branches, strict=True):
        assert_same_bits(outcome.output, service.compute(array, *branch).output)
