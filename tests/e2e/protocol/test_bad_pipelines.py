"""A pipeline that makes no sense is refused, and the message starts with the field's path."""

import numpy as np
import pytest
from numpy import inf, nan
from spectrad.v1 import spectral_pb2 as pb

from support.service import compute_request
from support.steps import (
    binary,
    cast,
    concatenate,
    convolve,
    elementwise,
    fft,
    frames,
    load,
    make_complex,
    matmul,
    multiply,
    named,
    oscillator,
    overlap_add,
    pad,
    peaks,
    reduce,
    reshape,
    result_named,
    scatter,
    shift,
    sliced,
    sosfilt,
    spectrogram,
    take,
    top_k,
    transpose,
    upfirdn,
    welch,
    where,
)

EXHAUSTED = "RESOURCE_EXHAUSTED"

ROW = np.ones(8, "f4")
REAL = np.ones([4, 8], "f4")
COMPLEX = np.ones([4, 8], "c8")
EMPTY = np.ones([4, 0], "f4")
SHORT_OF_DATA = pb.Tensor(dtype="DTYPE_FLOAT32", shape=[8], data=bytes(4))


def assert_invalid(service, request, path):
    message = service.assert_refuses(request, "INVALID_ARGUMENT")
    assert message.startswith(path), message


# Each case has an input, a step, and the bad field's path within the step.
BAD_STEPS = {
    "unspecified-function": (REAL, elementwise(0), "elementwise"),
    "unknown-function": (REAL, elementwise(99), "elementwise"),
    "decibels-of-complex": (COMPLEX, elementwise("decibels"), "elementwise"),
    "complex-real-part": (COMPLEX, make_complex(ROW), "make_complex"),
    "complex-imaginary-part": (REAL, make_complex(COMPLEX), "make_complex"),
    "imaginary-part-made-complex": (REAL, make_complex(ROW, fft()), "make_complex"),
    "parts-do-not-broadcast": (REAL, make_complex(ROW[:4]), "make_complex"),
    "factors-do-not-broadcast": (REAL, multiply(REAL[:3]), "multiply"),
    "empty-factor-does-not-broadcast": (REAL, multiply(EMPTY), "multiply"),
    "no-factor": (REAL, multiply(None), "multiply.tensor"),
    "factor-short-of-data": (REAL, multiply(SHORT_OF_DATA), "multiply.tensor"),
    "bad-step-in-operand": (
        REAL,
        multiply(ROW, fft(), fft(axes=[1])),
        "multiply.steps[1].fft.axes",
    ),
    "empty-step-in-operand": (REAL, multiply(ROW, pb.Step()), "multiply.steps[0]"),
    "bad-step-two-operands-deep": (
        REAL,
        convolve(ROW, shift(), multiply(ROW, sliced(step=0))),
        "convolve.kernel.steps[1].multiply.steps[0].slice.step",
    ),
    "shift-axis-too-high": (REAL, shift([2]), "shift.axes"),
    "shift-axis-twice": (REAL, shift([1, -1]), "shift.axes"),
    "slice-step-zero": (REAL, sliced(step=0), "slice.step"),
    "slice-axis-too-low": (REAL, sliced(axis=-3), "slice.axis"),
    "reshape-to-fewer": (REAL, reshape(31), "reshape.shape"),
    "reshape-to-a-scalar": (REAL, reshape(), "reshape.shape"),
    "reshape-with-a-remainder": (REAL, reshape(5, -1), "reshape.shape"),
    "reshape-two-unknowns": (REAL, reshape(-1, -1), "reshape.shape"),
    "reshape-negative": (REAL, reshape(-4, -8), "reshape.shape"),
    "reshape-wraps-around": (REAL, reshape(2**62 + 8, 4), "reshape.shape"),
    "reshape-unknown-beside-zero": (EMPTY, reshape(0, -1), "reshape.shape"),
    "reduce-axis-too-high": (REAL, reduce(axis=2), "reduce.axis"),
    "unknown-reduction": (REAL, reduce(99), "reduce.reduction"),
    **{f"{r}-of-complex": (COMPLEX, reduce(r), "reduce") for r in ["median", "max", "min"]},
    **{f"{r}-of-nothing": (EMPTY, reduce(r), "reduce") for r in ["mean", "median", "max", "min"]},
    "unknown-welch-reduction": (REAL, welch(4, 99), "welch.reduction"),
    "peaks-of-complex": (COMPLEX, peaks(1), "peaks"),
    "negative-k": (REAL, peaks(-1), "peaks.k"),
    "negative-distance": (REAL, peaks(1, distance=-1), "peaks.distance"),
    "no-kernel": (REAL, pb.Step(convolve={}), "convolve.kernel"),
    "empty-kernel": (REAL, convolve(EMPTY), "convolve"),
    "empty-signal": (EMPTY, convolve(ROW), "convolve"),
    "scalar-kernel": (REAL, convolve(ROW, reduce()), "convolve"),
    "kernels-do-not-broadcast": (REAL, convolve(REAL[:3]), "convolve"),
    "unknown-mode": (REAL, convolve(ROW, mode=99), "convolve.mode"),
    "convolve-axis-too-high": (REAL, convolve(ROW, axis=2), "convolve.axis"),
    "kernel-without-the-axis": (REAL[None], convolve(REAL, axis=0), "convolve.kernel"),
    "peaks-axis-too-high": (REAL, peaks(1, axis=2), "peaks.axis"),
    "unknown-source": (REAL, named(fft(), source="x"), 'source is "x", but no earlier result'),
    "own-name-as-source": (REAL, named(binary("add", "x"), "x"), "binary.operand.source"),
    "no-such-part": (REAL, result_named("input.indices"), "source"),
    "name-taken": (REAL, named(fft(), "input"), "name"),
    "name-with-a-dot": (REAL, named(fft(), "a.state"), "name"),
    "name-with-control-codes": (REAL, named(fft(), "a\n\x1b"), r'name is "a\n\x1b"'),
    "name-not-ascii": (REAL, named(fft(), "\u00e9"), "name"),
    "two-kinds-of-operand": (REAL, pb.Step(load={"source": "input", "scalar": 0}), "load.tensor"),
    "no-binary-function": (REAL, binary(0, 1), "binary.function"),
    "order-of-complex": (COMPLEX, binary("less", 1), "binary.function"),
    "floor-of-complex": (COMPLEX, elementwise("floor"), "elementwise"),
    "condition-of-floats": (REAL, where(REAL, 0), "where.condition"),
    "choices-do-not-broadcast": (REAL, where(REAL > 0, ROW[:3]), "where"),
    "cast-to-nothing": (REAL, pb.Step(cast={}), "cast.dtype"),
    "cast-to-bfloat16": (REAL, pb.Step(cast={"dtype": "DTYPE_BFLOAT16"}), "cast.dtype"),
    "cast-drops-imaginary-part": (COMPLEX, cast("f4"), "cast.dtype"),
    "reduce-axis-and-axes": (REAL, reduce(axis=0, axes=[1]), "reduce"),
    "reduce-axis-twice": (REAL, reduce(axes=[1, -1]), "reduce.axes"),
    "transpose-of-too-few": (REAL, transpose(0), "transpose.axes"),
    "transpose-axis-twice": (REAL, transpose(0, 0), "transpose.axes"),
    "negative-pad": (REAL, pad(0, -1), "pad.after"),
    "edge-of-nothing": (EMPTY, pad(1, 0, "edge"), "pad.axis"),
    "joins-another-type": (REAL, concatenate(REAL, COMPLEX), "concatenate.operands[1]"),
    "joins-another-rank": (REAL, concatenate(ROW), "concatenate.operands[0]"),
    "frames-of-no-length": (REAL, frames(0), "frames.length"),
    "negative-hop": (REAL, frames(2, -1), "frames.hop"),
    "overlap-without-hop": (REAL, overlap_add(0), "overlap_add.hop"),
    "overlap-of-one-axis": (ROW, overlap_add(1), "overlap_add"),
    "indices-of-floats": (REAL, take(ROW), "take.indices"),
    "fraction-as-index": (REAL, take(0.5), "take.indices"),
    "index-into-nothing": (EMPTY, take(0), "take.indices"),
    "too-few-indices": (REAL, scatter(np.int64([0]), 9), "scatter.indices"),
    "negative-grid": (REAL, scatter(np.arange(8), -1), "scatter.length"),
    "matrix-of-another-height": (REAL, matmul(REAL), "matmul"),
    "no-taps": (REAL, upfirdn(ROW[:0]), "upfirdn.taps"),
    "negative-down": (REAL, upfirdn(ROW, 1, -1), "upfirdn.down"),
    "sections-of-eight": (REAL, sosfilt(REAL), "sosfilt.sections"),
    "state-of-other-lines": (REAL, sosfilt(REAL[:1, :6], np.ones([3, 1, 2])), "sosfilt.state"),
    "frequency-along-the-axis": (REAL, oscillator(ROW), "oscillator.frequency"),
    "negative-rate": (REAL, oscillator(1, -1), "oscillator.sample_rate"),
    "start-too-late": (REAL, oscillator(1, 1, 2**54), "oscillator.start"),
}


@pytest.mark.parametrize(("array", "step", "path"), BAD_STEPS.values(), ids=BAD_STEPS)
def test_a_bad_step_is_named_by_its_path(service, array, step, path):
    assert_invalid(service, compute_request(array, shift([0]), step), f"steps[1].{path}")
    request = compute_request(array, shift([0]), branches=[[], [step]])
    assert_invalid(service, request, f"branches[1].steps[0].{path}")


# Each case has options, and the bad field's path within `segments`. If two fields conflict, the
# error may name either.
BAD_SEGMENTS = {
    "longer-than-the-signal": ({"length": 9}, ".length"),
    "default-longer-than-the-signal": ({}, ".length"),
    "negative-length": ({"length": -1}, ".length"),
    "overlap-of-a-whole-segment": ({"length": 4, "overlap": 4}, ".overlap"),
    "negative-overlap": ({"length": 4, "overlap": -1}, ".overlap"),
    "short-transform": ({"length": 4, "fft_length": 3}, ".fft_length"),
    "negative-transform": ({"length": 4, "fft_length": -4}, ".fft_length"),
    "unknown-window": ({"length": 4, "window": 99}, ".window"),
    "unknown-detrend": ({"length": 4, "detrend": 99}, ".detrend"),
    "unknown-scaling": ({"length": 4, "scaling": 99}, ".scaling"),
    **{f"rate-{r}": ({"length": 4, "sample_rate": r}, ".sample_rate") for r in [-1, inf, nan]},
    "complex-taps": ({"taps": COMPLEX[0]}, ".taps"),
    "taps-with-two-axes": ({"taps": REAL[:2, :2]}, ".taps"),
    "taps-short-of-data": ({"taps": SHORT_OF_DATA}, ".taps"),
    "no-taps": ({"taps": ROW[:0]}, "."),
    "taps-of-another-length": ({"length": 4, "taps": ROW}, "."),
    "taps-longer-than-the-signal": ({"taps": np.ones(9)}, "."),
}


@pytest.mark.parametrize("estimate", [welch, spectrogram])
@pytest.mark.parametrize(("options", "path"), BAD_SEGMENTS.values(), ids=BAD_SEGMENTS)
def test_bad_segments_are_named_by_their_path(service, estimate, options, path):
    for array in (REAL, REAL[:0]):
        request = compute_request(array, shift(), shift(), estimate(**options))
        assert_invalid(service, request, f"steps[2].{estimate.__name__}.segments{path}")


@pytest.mark.parametrize(
    "step",
    [
        fft(),
        top_k(1),
        shift(),
        sliced(),
        reduce(),
        welch(1),
        spectrogram(1),
        peaks(1),
        convolve(ROW),
        pad(1, 1),
        concatenate(),
        frames(1),
        overlap_add(1),
        take(0),
        scatter(0, 1),
        matmul(REAL),
        upfirdn(ROW),
        sosfilt(REAL),
        oscillator(1),
    ],
    ids=lambda step: step.WhichOneof("operation"),
)
def test_a_step_that_needs_an_axis_refuses_a_scalar(service, step):
    path = f"steps[1].{step.WhichOneof('operation')}"
    assert_invalid(service, compute_request(ROW, reduce(), step), path)


def nested(count):
    """`count` steps, each nested in the operand of the one before."""
    return multiply(ROW, nested(count - 1)) if count > 1 else multiply(ROW)


@pytest.mark.parametrize(
    "request_of",
    [
        lambda n: compute_request(ROW, *[shift()] * 10, branches=[[shift()], [shift()] * (n - 11)]),
        lambda n: compute_request(ROW, shift(), multiply(ROW, *[shift()] * (n - 2))),
        lambda n: compute_request(ROW, branches=[[convolve(ROW, *[shift()] * (n - 1))]]),
    ],
    ids=["steps-in-branches", "steps-in-an-operand", "steps-in-a-kernel"],
)
def test_256_steps_are_allowed_in_all_and_257_are_not(service, request_of):
    assert service.call(request_of(256)).execution.device
    service.assert_refuses(request_of(257), EXHAUSTED, "256")


@pytest.mark.parametrize(
    ("limit", "request_of"),
    [
        (64, lambda n: compute_request(ROW, branches=[[]] * n)),
        (1024, lambda n: compute_request(ROW, concatenate(*["input"] * n))),
        (4096, lambda n: compute_request(ROW, sosfilt(np.ones([n, 6])))),
    ],
    ids=["branches", "operands", "sections"],
)
def test_other_counts_are_allowed_up_to_their_limits(service, limit, request_of):
    assert service.call(request_of(limit)).execution.device
    service.assert_refuses(request_of(limit + 1), EXHAUSTED, str(limit))


def test_operands_nest_as_deep_as_protobuf_reads(service):
    assert service.compute(ROW, nested(32)).output.tolist() == ROW.tolist()


def test_reshaping_to_more_than_32_axes_is_over_the_limit(service):
    service.assert_refuses(compute_request(ROW, reshape(8, *[1] * 32)), EXHAUSTED, "32")


COLUMN = np.ones([2**20, 1], "i1")


@pytest.mark.parametrize(
    ("array", "chain"),
    [
        pytest.param(COLUMN, [multiply(COLUMN.T)], id="outer-product"),
        pytest.param(COLUMN, [multiply(COLUMN.T), fft(), reduce()], id="folded-outer-product"),
        pytest.param(COLUMN, [convolve(COLUMN.T)], id="broadcast-convolution"),
        pytest.param(ROW, [welch(4, fft_length=2**40), reduce()], id="padded-segments"),
        pytest.param(ROW, [spectrogram(4, fft_length=2**63 - 1)], id="longest-transform"),
        pytest.param(COLUMN.T, [spectrogram(2**19, overlap=2**19 - 1)], id="overlap"),
        pytest.param(ROW, [peaks(2**40)], id="k"),
        pytest.param(ROW, [multiply(ROW, fft(lengths=[2**40]), reduce())], id="in-an-operand"),
        pytest.param(EMPTY, [reshape(2**40, 0), reduce("sum")], id="sums-of-nothing"),
        pytest.param(ROW, [pad(2**63 - 1, 2**63 - 1), reduce()], id="zeros"),
        pytest.param(ROW, [pad(2**40, 0, "wrap"), reduce()], id="wrapped"),
        pytest.param(ROW[:1], [pad(2**62, 0, "edge"), frames(2**61), reduce()], id="view"),
        pytest.param(COLUMN.T, [frames(2**19), elementwise("exp"), reduce()], id="frames"),
        pytest.param(REAL, [overlap_add(2**62), reduce()], id="hop"),
        pytest.param(ROW, [scatter(np.arange(8), 2**62), reduce()], id="grid"),
        pytest.param(ROW, [upfirdn(ROW, 2**62)], id="up"),
        pytest.param(ROW, [named(pad(2**21, 0), "x"), upfirdn("x", 1, 2**22)], id="taps"),
        pytest.param(ROW, [load(0), reshape(1), pad(2**50, 0), oscillator(1), reduce()], id="tone"),
    ],
)
def test_a_small_request_for_enormous_work_is_over_a_limit(service, array, chain):
    service.assert_refuses(compute_request(array, *chain), EXHAUSTED)


def test_each_kind_of_work_counts_toward_the_cost_limit(start_service):
    service = start_service("--max_request_cost=600000")
    x = np.ones([100, 100], "f4")
    service.compute(x, fft())
    for chain in (
        [elementwise("exp")] * 2,
        [matmul(x)],
        [upfirdn(x[0])],
        [sosfilt(x[:4, :6])],
        [oscillator(1)],
        [take(np.zeros(400, "i8"))],
        [scatter(np.arange(100), 100)],
        [overlap_add(100)],
        [concatenate(*["input"] * 20)],
    ):
        service.assert_refuses(
            compute_request(x, *chain, reduce()), EXHAUSTED, "--max_request_cost"
        )


def test_max_message_bytes_counts_operands_branches_and_positions(start_service):
    service = start_service(f"--max_message_bytes={2**20}")
    third = np.ones(90000, "f4")
    assert len(service.compute(third, branches=[[], []]).branches) == 2
    for request in (
        compute_request(third, multiply(third), multiply(third)),
        compute_request(third, branches=[[], [], []]),
        compute_request(ROW, peaks(60000)),
    ):
        service.assert_refuses(request, EXHAUSTED, "--max_message_bytes")
