"""Named results: random graphs against NumPy, and which axes of a graph may be cut."""

import numpy as np
import pytest

from support import tensors
from support.cutting import explain, joined_outputs
from support.random_cases import pick
from support.random_graphs import graph_case, noise
from support.reference import assert_same_bits, describe
from support.service import compute_request
from support.steps import (
    binary,
    concatenate,
    convolve,
    elementwise,
    fft,
    load,
    matmul,
    multiply,
    named,
    oscillator,
    peaks,
    reduce,
    reshape,
    result_named,
    sliced,
    sosfilt,
    take,
    top_k,
    transpose,
)

SQUARE = noise(np.random.default_rng(0), [6, 6], "f4")


def request_for(tensor, nodes, names):
    steps = [node.step for node in nodes]
    return compute_request(tensor, *steps, branches=[[result_named(name)] for name in names])


def assert_agrees(actual, expected, source, case):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), case
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(actual, expected, case)
        return
    # A sum that cancels keeps the rounding errors of its terms.
    sizes = np.abs([*expected.flat, *source.astype("c16").flat])
    tolerance = 1e-12 if expected.dtype in ("f8", "c16") else 1e-5
    np.testing.assert_allclose(
        actual, expected, 0, tolerance * sizes[np.isfinite(sizes)].max(initial=0), err_msg=case
    )


@pytest.mark.parametrize("seed", range(4))
def test_random_graphs_agree_with_numpy_and_keep_their_bits_merged_or_cut(service, seed):
    rng = np.random.default_rng(seed)
    cuts = 0
    for _ in range(200):
        array, nodes = graph_case(rng)
        tensor = tensors.encode(array, column_major=rng.random() < 0.25)
        case = f"{tensor.column_major=} {describe(array, *(node.step for node in nodes))}"
        values = {"input": array}
        for node in nodes:
            values |= node.results(values)

        # With every value as a result, no two steps merge.
        every = service.call(request_for(tensor, nodes, values)).branches
        values = {name: branch.output for name, branch in zip(values, every, strict=True)}
        for node in nodes:
            for name, expected in node.results(values).items():
                assert_agrees(values[name], expected, values[node.step.source], f"{name} {case}")

        wanted = [nodes[-1].step.name, pick(rng, list(values))][: pick(rng, [1, 1, 2])]
        request = request_for(tensor, nodes, wanted)
        outputs = [[branch.output for branch in service.call(request).branches]]
        outputs += [joined_outputs(service, request, x) for x in explain(service, request).row_axes]
        cuts += len(outputs) - 1
        for way, results in enumerate(outputs):
            for name, result in zip(wanted, results, strict=True):
                assert_same_bits(result, values[name], f"{name} in way {way}: {case}")
    assert cuts > 80


def on_input(step):
    return named(step, source="input")


# Each case has steps for SQUARE, and the axes of it that may be cut.
ROWS = {
    "own-mean": ([reduce("mean", 1, keep_axes=True), binary("subtract", "input")], [0]),
    "mean-of-all-rows": ([reduce("mean", 0, keep_axes=True), binary("subtract", "input")], [1]),
    "own-transpose": ([transpose(), binary("add", "input")], []),
    "outer-product": (
        [named(reduce("sum"), "sums"), reshape(6, 1), binary("multiply", "sums")],
        [],
    ),
    "outer-product-tied-later": (
        [
            named(reduce("sum"), "sums"),
            named(load(SQUARE[0]), "other"),
            reshape(6, 1),
            named(binary("multiply", "sums"), "outer"),
            named(binary("add", "other"), source="sums"),
            binary("add", "outer"),
        ],
        [],
    ),
    "gram-matrix": ([named(transpose(), "t"), on_input(matmul("t"))], []),
    "own-square": ([matmul("input")], []),
    "rows-by-their-own-ranks": (
        [named(top_k(1), "best"), on_input(take("best.indices", 0))],
        [],
    ),
    "table-by-ranks": ([named(top_k(2), "best"), load(SQUARE[0]), take("best.indices")], [0]),
    "own-transpose-as-kernel": ([named(transpose(), "t"), on_input(convolve("t"))], []),
    "own-sections": ([sosfilt("input")], []),
    "own-frequencies": (
        [named(reduce("sum", keep_axes=True), "f"), on_input(oscillator("f"))],
        [0],
    ),
    "a-tail-before-it": ([load(SQUARE[:, :2]), concatenate("input"), fft()], [0]),
    "a-tail-above-it": ([load(SQUARE[:2]), concatenate("input", axis=0)], [1]),
    "new-axes": ([reshape(1, 6, 1, 6, 1), transpose(), reshape(6, 6)], [0, 1]),
}


@pytest.mark.parametrize(("steps", "axes"), ROWS.values(), ids=ROWS)
def test_only_axes_whose_indices_no_step_mixes_may_be_cut(service, steps, axes):
    request = compute_request(SQUARE, *steps)
    row_axes = explain(service, request).row_axes
    places = [place for axis in row_axes for place in axis.places]
    assert [place.axis for place in places if place.path == "input"] == axes
    for axis in row_axes:
        assert_same_bits(joined_outputs(service, request, axis)[0], service.call(request).output)


def test_any_step_may_follow_a_selection_and_only_elementwise_keeps_its_indices(service):
    x = np.float32([[0, 5, 0, 7, 1, 2, 0]])
    branches = service.compute(
        x,
        named(peaks(2), "tops"),
        branches=[
            [elementwise("negate")],
            [elementwise("negate"), sliced(1)],
            [named(binary("multiply", 10), source="tops.indices")],
            [named(elementwise("floor"), source="tops.positions")],
            [result_named("tops")],
            [multiply(x, top_k(2, smallest=False))],
        ],
    ).branches
    expected = [[-7, -5], [-5], [30, 10], [3, 1], [7, 5], [49, 25]]
    assert [branch.output[0].tolist() for branch in branches] == expected
    assert [branch.indices is not None for branch in branches] == [True] + [False] * 5
    assert branches[2].output.dtype == "i8"


def test_a_chain_longer_than_one_kernel_takes_keeps_every_step(service):
    chain = [binary(name, x) for i in range(128) for name, x in [("add", i), ("multiply", -1)]]
    assert service.compute(np.float32([[0, 1], [2, 3]]), *chain).output.tolist() == [
        [-64, -63],
        [-62, -61],
    ]
