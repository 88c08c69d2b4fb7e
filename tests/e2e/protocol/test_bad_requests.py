"""A bad request gets its status and a message that names the field, and the server goes on."""

import numpy as np
import pytest
from numpy import inf, nan
from spectrad.v1 import spectral_pb2 as pb

from support import tensors, wire
from support.service import compute_request, method_of, step_request
from support.steps import (
    convolve,
    fft,
    make_complex,
    multiply,
    peaks,
    reduce,
    reshape,
    shift,
    sliced,
    spectrogram,
    top_k,
    welch,
)

INVALID = "INVALID_ARGUMENT"
EXHAUSTED = "RESOURCE_EXHAUSTED"

MATRIX = np.ones([4, 8], "f4")


def tensor(name="float32", **fields):
    return pb.Tensor(dtype=f"DTYPE_{name.upper()}", **fields)


def assert_every_rpc_refuses(service, source, status, *words):
    for request in (
        step_request(source, fft()),
        step_request(source, top_k(0)),
        compute_request(source, fft()),
    ):
        service.assert_refuses(request, status, *words)


BAD_TENSORS = {
    "too-little-data": (tensor(shape=[4], data=bytes(12)), "input.data"),
    "too-much-data": (tensor(shape=[4], data=bytes(20)), "input.data"),
    "data-for-an-empty-shape": (tensor(shape=[0], data=bytes(4)), "input.data"),
    "part-of-an-element": (tensor(data=bytes(6)), "input.data"),
    "too-few-values": (tensor(shape=[2, 2], values=[1, 2, 3]), "input.values"),
    "too-many-values": (tensor(shape=[2], values=[1, 2, 3]), "input.values"),
    "half-a-complex-value": (tensor("complex64", values=[1, 2, 3]), "input.values"),
    "no-payload": (tensor(shape=[4]), "input"),
    "data-and-values": (tensor(shape=[1], data=bytes(4), values=[1]), "data and values"),
    "data-without-dtype": (pb.Tensor(data=bytes(8)), "input.dtype"),
    "unknown-dtype": (pb.Tensor(dtype=99, data=bytes(8)), "input.dtype"),
    "negative-dtype": (pb.Tensor(dtype=-1, values=[1]), "input.dtype"),
    "negative-length": (tensor(shape=[-1], data=bytes(4)), "input.shape"),
    "two-negative-lengths": (tensor(shape=[-2, -2], data=bytes(16)), "input.shape"),
    "negative-beside-zero": (tensor(shape=[0, -4]), "input.shape"),
    "shape-far-beyond-the-data": (tensor(shape=[2**40], data=bytes(4)), "shape"),
    "count-wraps-to-zero": (tensor(shape=[2**32, 2**32]), "shape"),
    "count-wraps-to-four": (tensor(shape=[2**62 + 1, 4], data=bytes(16)), "shape"),
    "bytes-wrap-to-four": (tensor(shape=[2**62 + 1], data=bytes(4)), "shape"),
    "bytes-wrap-to-zero": (tensor("complex128", shape=[2**60]), "shape"),
}


@pytest.mark.parametrize(("source", "field"), BAD_TENSORS.values(), ids=BAD_TENSORS)
def test_a_tensor_that_contradicts_itself_is_invalid(service, source, field):
    assert_every_rpc_refuses(service, source, INVALID, field)


def test_a_request_without_an_input_is_invalid(service):
    assert_every_rpc_refuses(service, None, INVALID, "input")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("int32", value) for value in (0.5, nan, inf, -inf, 2**31, -(2**31) - 1)),
        *(("int64", value) for value in (2**53 + 2, -(2**53) - 2, 2**63, 1e300)),
        ("int8", 128),
        ("int8", -129),
        ("uint8", -1),
        ("uint8", 256),
        ("int16", 32768),
        ("complex_int8", 128),
        ("complex_int16", -32769),
        ("complex_uint8", -1),
        ("complex_uint8", 127.5),
    ],
)
def test_a_value_that_its_integer_type_cannot_hold_is_invalid(service, name, value):
    request = step_request(tensor(name, values=[0, 1, 2, value]), fft())
    service.assert_refuses(request, INVALID, "input.values[3]")


BAD_STEPS = {
    "axis-too-high": (fft(axes=[2]), "axes"),
    "axis-too-low": (fft(axes=[-3]), "axes"),
    "lowest-int32-axis": (fft(axes=[-(2**31)]), "axes"),
    "more-axes-than-the-input": (fft(axes=[0, 1, 0]), "axes"),
    "length-zero": (fft(lengths=[0]), "lengths"),
    "negative-length": (fft(lengths=[-2]), "lengths"),
    "lowest-int64-length": (fft(lengths=[-(2**63)]), "lengths"),
    "highest-int64-length": (fft(lengths=[2**63 - 1]), "lengths"),
    "more-lengths-than-axes": (fft(axes=[0], lengths=[4, 4]), "lengths"),
    "fewer-lengths-than-axes": (fft(axes=[0, 1], lengths=[4]), "lengths"),
    "more-lengths-than-the-input": (fft(lengths=[2, 2, 2]), "lengths"),
    "unknown-kind": (pb.Step(fft=pb.FftOptions(kind=99)), "kind"),
    "negative-kind": (pb.Step(fft=pb.FftOptions(kind=-1)), "kind"),
    "unknown-norm": (pb.Step(fft=pb.FftOptions(norm=99)), "norm"),
    "k-too-high": (top_k(9), "k"),
    "k-too-high-for-its-axis": (top_k(5, axis=0), "k"),
    "k-wraps-to-one": (top_k(2**32 + 1), "k"),
    "negative-k": (top_k(-1), "k"),
    "top-k-axis-too-high": (top_k(1, axis=2), "axis"),
    "top-k-axis-too-low": (top_k(1, axis=-3), "axis"),
}


@pytest.mark.parametrize(("step", "field"), BAD_STEPS.values(), ids=BAD_STEPS)
def test_a_bad_option_is_named_by_its_path_in_the_request(service, step, field):
    service.assert_refuses(step_request(MATRIX, step), INVALID, f"options.{field}")
    path = f"steps[1].{step.WhichOneof('operation')}.{field}"
    service.assert_refuses(compute_request(MATRIX, fft(), step), INVALID, path)


def test_a_bad_option_is_invalid_even_when_the_result_would_be_empty(service):
    service.assert_refuses(step_request(np.ones([0, 8], "f4"), top_k(9)), INVALID, "options.k")


def test_a_message_gives_the_value_and_what_is_allowed(service):
    service.assert_refuses(step_request(MATRIX, top_k(9)), INVALID, "options.k", "9", "[4, 8]")


@pytest.mark.parametrize("lengths", [None, [-1]])
def test_a_transform_along_an_empty_axis_is_invalid(service, lengths):
    request = step_request(np.ones([4, 0], "f4"), fft(lengths=lengths))
    service.assert_refuses(request, INVALID, "length")


@pytest.mark.parametrize("kind", ["rfft", "ihfft"])
@pytest.mark.parametrize("name", [name for name in tensors.DTYPES if tensors.is_complex(name)])
def test_complex_input_to_a_real_transform_is_invalid(service, name, kind):
    request = step_request(tensor(name, values=[1, 2, 3, 4]), fft(kind))
    service.assert_refuses(request, INVALID, "options.kind", name)


def test_a_step_is_checked_against_the_result_of_the_one_before(service):
    for step in (fft("rfft"), top_k(6)):
        service.assert_refuses(compute_request(MATRIX, fft("rfft"), step), INVALID, "steps[1]")


def test_a_step_after_top_k_is_checked_against_its_values(service):
    service.assert_refuses(compute_request(MATRIX, top_k(2), top_k(3)), INVALID, "steps[1].top_k.k")


def test_a_step_without_an_operation_is_invalid(service):
    service.assert_refuses(compute_request(MATRIX, fft(), pb.Step()), INVALID, "steps[1]")


def test_more_than_32_axes_are_over_the_limit(service):
    source = tensor(shape=[1] * 33, data=bytes(4))
    assert_every_rpc_refuses(service, source, EXHAUSTED, "input.shape", "32")


def test_more_than_256_steps_are_over_the_limit(service):
    service.assert_refuses(compute_request(MATRIX, *[fft()] * 257), EXHAUSTED, "steps", "256")


@pytest.mark.parametrize("lengths", [[2**40], [2**63 - 2], [2**32, 2**32], [2**62 + 1, 4]])
@pytest.mark.parametrize("kind", ["fft", "rfft", "irfft"])
def test_enormous_lengths_are_over_a_limit_that_has_a_flag(service, kind, lengths):
    service.assert_refuses(step_request(MATRIX, fft(kind, lengths=lengths)), EXHAUSTED, "--")


@pytest.mark.parametrize("last", [top_k(1), fft(lengths=[4])])
def test_an_enormous_intermediate_is_over_a_limit_though_the_result_is_small(service, last):
    request = compute_request(MATRIX, fft(lengths=[2**5, 2**30]), last)
    service.assert_refuses(request, EXHAUSTED, "the bytes of memory")


def test_a_selection_from_more_than_two_billion_elements_names_that_limit(service):
    request = compute_request(np.ones(4, "f4"), fft(lengths=[2**31 + 1]), top_k(1))
    service.assert_refuses(request, "RESOURCE_EXHAUSTED", "steps[1].top_k", "2^31")


def test_padding_an_enormous_number_of_empty_rows_is_over_a_limit(service):
    request = step_request(tensor(shape=[2**40, 0]), fft(lengths=[4]))
    service.assert_refuses(request, EXHAUSTED, "--")


def messages_in(message, path=""):
    """The message and all that it holds, with their paths."""
    yield path, message
    for field, value in message.ListFields():
        if field.message_type:
            name = f"{path}.{field.name}".lstrip(".")
            if hasattr(value, "ListFields"):
                yield from messages_in(value, name)
            else:
                for i, element in enumerate(value):
                    yield from messages_in(element, f"{name}[{i}]")


@pytest.mark.parametrize(
    "unknown",
    [
        wire.field(999, 0),
        wire.field(999, 1.5),
        wire.field(999, b"newer"),
        wire.tag(999, wire.FIXED32) + bytes(4),
    ],
    ids=["varint", "fixed64", "delimited", "fixed32"],
)
@pytest.mark.parametrize(
    "valid",
    [
        step_request(MATRIX, fft("rfft")),
        step_request(MATRIX, top_k(1)),
        compute_request(MATRIX, fft("rfft"), top_k(1)),
        compute_request(
            MATRIX,
            multiply(MATRIX, make_complex(MATRIX), shift()),
            convolve(MATRIX, sliced(1)),
            branches=[[welch(taps=MATRIX[0]), peaks(1)], [spectrogram(4), reshape(-1), reduce()]],
        ),
        pb.DescribeRequest(),
    ],
    ids=method_of,
)
def test_an_unknown_field_is_invalid_at_every_level(service, valid, unknown):
    for path, _ in messages_in(valid):
        request = type(valid).FromString(valid.SerializeToString())
        dict(messages_in(request))[path].MergeFromString(unknown)
        service.assert_refuses(request, INVALID, path, "999")
