"""Pipelines that differ only in their operands' values share a batch, and keep their bits."""

import numpy as np
import pytest

from support import tensors
from support.batching import BatchSender
from support.reference import assert_same_bits
from support.service import compute_request
from support.steps import (
    binary,
    concatenate,
    convolve,
    elementwise,
    fft,
    frames,
    make_complex,
    matmul,
    multiply,
    named,
    oscillator,
    overlap_add,
    pad,
    peaks,
    reduce,
    scatter,
    sosfilt,
    spectrogram,
    take,
    upfirdn,
    welch,
    where,
)

# The input's type and length, the operand's length, and the branches for an operand.
# Rows are short enough that several fit in one batch of the CPU back end.
PIPELINES = {
    "multiply": ("complex64", 1001, 1001, lambda x: [[multiply(x)]]),
    "make-complex": ("float64", 100, 1, lambda x: [[make_complex(x), fft()]]),
    "cross-spectrum": (
        "float32",
        1001,
        1001,
        lambda x: [[fft("rfft"), multiply(x, fft("rfft"), elementwise("conj"))]],
    ),
    "convolve": ("float32", 200, 57, lambda x: [[convolve(x)]]),
    "convolve-in-blocks": ("float32", 5001, 32, lambda x: [[convolve(x, mode="same")]]),
    "welch-39": ("float32", 4000, 39, lambda x: [[welch(taps=x, detrend="linear")]]),
    "welch-1024": ("complex64", 4096, 1024, lambda x: [[welch(taps=x)]]),
    "welch-256-real": ("float32", 5000, 256, lambda x: [[welch(taps=x, scaling="spectrum")]]),
    "spectrogram": ("float32", 768, 256, lambda x: [[spectrogram(taps=x, keep_phase=True)]]),
    "reduce": ("float32", 5001, 1, lambda x: [[multiply(x), reduce()], [reduce("median")]]),
    "features": (
        "float32",
        700,
        640,
        lambda x: [
            [
                pad(8, 8, "reflect"),
                frames(32, 16),
                matmul(x.reshape(32, 20)),
                binary("maximum", float(x[0])),
                elementwise("log10"),
                named(overlap_add(7), "sum"),
                named(binary("greater", float(x[1])), "loud"),
                named(where("loud", 0), source="sum"),
                concatenate("input"),
            ],
            [take(np.argsort(x)), scatter(np.argsort(x) // 2, 400)],
        ],
    ),
    "receiver": (
        "complex64",
        2500,
        30,
        lambda x: [
            [oscillator(float(x[0]), start=10**9), upfirdn(x, 2, 3)],
            [sosfilt(x.reshape(5, 6) * [1, 1, 1, 9, 1, 1])],
        ],
    ),
    "monitor": (
        "complex64",
        2000,
        256,
        lambda x: [
            [welch(reduction="median", taps=x)],
            [welch(reduction="max", taps=x)],
            [welch(256), elementwise("decibels"), peaks(8, distance=3)],
        ],
    ),
}
EACH_PIPELINE = pytest.mark.parametrize(
    ("name", "length", "operand_length", "branches_for"), PIPELINES.values(), ids=PIPELINES
)


def assert_same_branches(actual, expected, rows=...):
    for ours, alone in zip(actual.branches, expected.branches, strict=True):
        for field in ("output", "indices", "positions"):
            if getattr(alone, field) is not None:
                assert_same_bits(getattr(ours, field)[rows], getattr(alone, field), field)


@EACH_PIPELINE
def test_neighbours_with_other_operands_leave_a_result_unchanged(
    service, name, length, operand_length, branches_for
):
    rng = np.random.default_rng(1)

    def request(rows, gain, operand_gain):
        array = tensors.random_array(rng, [*rows, length], name) * gain
        operand = rng.uniform(0.5, 2, operand_length).astype("f4") * operand_gain
        return compute_request(array, branches=branches_for(operand))

    # No two operands are equal, so any batch proves that values are not part of a queue's key.
    requests = [
        request([], np.nan, 1),
        request([], 1, 1),
        request([1], 1e8, 1e3),
        # After an odd number of rows, so that it has neighbours even in batches of two.
        request([1, 2], 1, 1),
        request([], 1, np.nan),
        request([], np.inf, 1),
    ]
    alone = {i: service.call(requests[i]) for i in (1, 2, 3)}
    assert [result.execution.batch_requests for result in alone.values()] == [1, 1, 1]
    for results in BatchSender(service).results_until(
        requests, lambda got: all(got[i].execution.batch_requests > 1 for i in alone)
    ):
        for i, expected in alone.items():
            assert_same_branches(results[i], expected)


@EACH_PIPELINE
def test_a_row_has_the_same_bits_alone_and_among_many_rows(
    service, name, length, operand_length, branches_for
):
    rng = np.random.default_rng(2)
    branches = branches_for(rng.uniform(0.5, 2, operand_length).astype("f4"))
    array = tensors.random_array(rng, [min(1031, 2**20 // length), length], name)
    array[1::3] = np.nan
    array[2::3] *= 1e8
    together = service.compute(array, branches=branches)
    for row in (0, 51, (len(array) - 1) // 3 * 3):
        assert_same_branches(together, service.compute(array[row], branches=branches), row)


def test_pipelines_that_differ_in_one_option_get_their_own_answers(service):
    array = tensors.random_array(np.random.default_rng(3), [2000], "float32")
    variants = [
        [welch(256)],
        [welch(256, sample_rate=2)],
        [welch(256, window="hamming")],
        [welch(256, scaling="spectrum")],
        [welch(256, detrend="linear")],
        [welch(256, overlap=129)],
        [welch(256, "max")],
        [welch(256, "min")],
        [peaks(20)],
        [peaks(20, height=2.8)],
        [peaks(20, height=2.5)],
        [peaks(20, distance=90)],
    ]
    requests = [compute_request(array, branches=[variant]) for variant in variants]
    alone = [service.call(request) for request in requests]
    assert len({result.branches[0].output.tobytes() for result in alone}) == len(variants)
    for results in BatchSender(service).results_until(
        requests * 2, lambda got: any(result.execution.batch_requests > 1 for result in got)
    ):
        for result, expected in zip(results, alone * 2, strict=True):
            assert_same_branches(result, expected)
