"""The server reads any bytes that protobuf allows, and refuses any that it does not."""

import itertools

import grpc
import numpy as np
import pytest
from google.protobuf.message import DecodeError
from spectrad.v1 import spectral_pb2 as pb

from support import tensors
from support.peer import Peer
from support.reference import assert_selected, assert_transformed
from support.server_process import PATIENCE_SECONDS
from support.service import Result, compute_request, method_of, step_request
from support.steps import fft, multiply, shift, top_k, welch
from support.wire import DELIMITED, END_GROUP, START_GROUP, VARINT, field, tag, varint

ARRAY = np.float32([[1, 2, 3], [5, 8, 13]])
NUMBERS = ARRAY.ravel().astype("f8")

# The fields of a Tensor that holds ARRAY.
DTYPE = field(1, pb.DTYPE_FLOAT32)
SHAPE = field(2, bytes([2, 3]))
DATA = field(3, ARRAY.tobytes())
VALUES = field(4, NUMBERS.tobytes())

# The fields of an FftRequest.
INPUT = field(1, DTYPE + SHAPE + DATA)
OPTIONS = field(2, fft("ifft", [0, 1]).fft)


def unpacked(number, values):
    return b"".join(field(number, value) for value in values)


def call(service, method, message):
    request = getattr(pb, f"{method}Request").FromString(message)
    response = getattr(pb, f"{method}Response").FromString(service.call_with_bytes(method, message))
    return Result.of(request, response)


def overlong(encoded_varint):
    return encoded_varint[:-1] + bytes([encoded_varint[-1] | 0x80, 0x80, 0])


UNUSUAL_TENSORS = {
    "unpacked-shape": DTYPE + unpacked(2, [2, 3]) + DATA,
    "unpacked-values": DTYPE + SHAPE + unpacked(4, NUMBERS.tolist()),
    "values-in-runs": (
        field(4, NUMBERS[:2].tobytes())
        + DTYPE
        + field(4, 3.0)
        + SHAPE
        + field(4, b"")
        + field(4, NUMBERS[3:].tobytes())
    ),
    "shape-around-the-data": DTYPE + field(2, 2) + DATA + field(2, bytes([3])),
    "the-last-dtype-wins": field(1, pb.DTYPE_INT8) + SHAPE + DATA + DTYPE,
    "the-last-data-wins": DTYPE + SHAPE + field(3, bytes(100)) + DATA,
    "data-cleared-again": DTYPE + SHAPE + DATA + VALUES + field(3, b""),
    "empty-values-beside-data": DTYPE + SHAPE + DATA + field(4, b""),
    "explicit-default": DTYPE + SHAPE + DATA + field(5, 1) + field(5, 0),
    "overlong-varints": (
        DTYPE + SHAPE + overlong(tag(3, DELIMITED)) + overlong(varint(24)) + ARRAY.tobytes()
    ),
}
UNUSUAL_REQUESTS = {
    **{name: field(1, tensor) + OPTIONS for name, tensor in UNUSUAL_TENSORS.items()},
    "options-first": OPTIONS + INPUT,
    "unpacked-axes": INPUT + field(2, field(2, 0) + field(1, 2) + field(2, 1)),
    "inputs-merge": field(1, DATA) + OPTIONS + field(1, SHAPE) + field(1, DTYPE),
    "data-of-the-last-input-wins": field(1, field(3, bytes(24))) + INPUT + OPTIONS,
    "values-of-inputs-join": (
        field(1, DTYPE + field(4, NUMBERS[:4].tobytes()))
        + OPTIONS
        + field(1, SHAPE + field(4, NUMBERS[4:].tobytes()))
    ),
    "options-merge": field(2, fft("rfft", [0]).fft) + INPUT + field(2, fft("ifft", [1]).fft),
}


@pytest.mark.parametrize("message", UNUSUAL_REQUESTS.values(), ids=UNUSUAL_REQUESTS)
def test_an_unusual_encoding_means_what_protobuf_says(service, message):
    parsed = pb.FftRequest.FromString(message)
    assert tensors.decode(parsed.input).tolist() == ARRAY.tolist()
    assert_transformed(call(service, "Fft", message), ARRAY, pb.Step(fft=parsed.options))


@pytest.mark.parametrize("payload", [DATA, VALUES], ids=["data", "values"])
def test_the_fields_of_a_tensor_may_come_in_any_order(service, payload):
    for fields in itertools.permutations([DTYPE, SHAPE, payload, field(5, 1)]):
        result = call(service, "Fft", field(1, b"".join(fields)))
        assert_transformed(result, ARRAY.reshape(3, 2).T, fft())


def test_unpacked_values_count_as_payload_however_many_they_are(service):
    array = np.random.default_rng(1).standard_normal(50000)
    message = field(1, unpacked(4, array.tolist())) + field(2, top_k(3).top_k)
    assert_selected(call(service, "TopK", message), array, top_k(3))


def test_steps_may_surround_the_input(service):
    steps = [fft("rfft"), fft("ifft", [0])]
    result = call(service, "Compute", field(2, steps[0]) + INPUT + field(2, steps[1]))
    assert_transformed(result, ARRAY, *steps)


def test_the_last_operation_of_a_step_wins(service):
    step = fft("rfft").SerializeToString() + top_k(2).SerializeToString()
    assert_selected(call(service, "Compute", INPUT + field(2, step)), ARRAY, top_k(2))


def test_the_tensors_of_an_operand_merge(service):
    operand = field(1, DATA) + field(2, shift()) + field(1, SHAPE)
    step = field(5, operand) + field(5, field(1, DTYPE))
    result = call(service, "Compute", INPUT + field(2, step))
    assert result.output.tolist() == (ARRAY * np.fft.fftshift(ARRAY, -1)).tolist()


def test_an_operand_or_taps_that_a_later_choice_replaces_are_dropped(service):
    replaced = multiply(np.float32([7, 7, 7, 7])).SerializeToString()
    step = replaced + shift().SerializeToString() + multiply(ARRAY[0]).SerializeToString()
    result = call(service, "Compute", INPUT + field(2, step))
    assert result.output.tolist() == (ARRAY * ARRAY[0]).tolist()

    boxcar = welch(3, window="boxcar")
    step = welch(taps=ARRAY[0]).SerializeToString() + boxcar.SerializeToString()
    result = call(service, "Compute", INPUT + field(2, step))
    assert result.output.tolist() == service.compute(ARRAY, boxcar).output.tolist()


@pytest.mark.parametrize("as_values", [False, True])
def test_operands_and_taps_count_as_payload_at_any_depth(service, as_values):
    ones = tensors.encode(np.ones(2**15), as_values=as_values)
    branches = [[multiply(ones, multiply(ones))], [welch(taps=ones, detrend="none")]]
    result = service.compute(np.ones(2**15), branches=branches)
    assert [branch.output[0] for branch in result.branches] == pytest.approx([1, 2**15])


MALFORMED = {
    "cut-in-a-tag": INPUT + b"\x80",
    "cut-after-a-tag": INPUT + tag(2, DELIMITED),
    "cut-in-the-data": INPUT[:-1],
    "field-zero": INPUT + field(0, 1),
    "wire-type-seven": INPUT + tag(2, 7),
    "endless-varint": field(1, SHAPE + DATA + tag(1, VARINT) + b"\xff" * 11 + b"\x01"),
    "data-longer-than-its-tensor": field(1, DTYPE + SHAPE + DATA[:-4]) + field(2, field(1, 1)),
    "length-wraps-in-32-bits": field(
        1, DTYPE + SHAPE + tag(3, DELIMITED) + varint(2**32 + 24) + ARRAY.tobytes()
    ),
    "negative-length": tag(1, DELIMITED) + varint(-1) + DTYPE,
    "part-of-a-packed-value": field(1, field(4, bytes(12))),
    "packed-values-split-in-an-element": field(1, field(4, bytes(12)) + field(4, bytes(4))),
    "part-of-an-unpacked-value": field(1, field(4, 1.0)[:-1]),
    "cut-in-a-packed-shape": field(1, DTYPE + DATA + field(2, b"\x86")),
    "cut-in-the-options": INPUT + field(2, tag(1, VARINT)),
    "unopened-group": INPUT + tag(9, END_GROUP),
    "deeply-nested-groups": INPUT + tag(9, START_GROUP) * 30000,
}


@pytest.mark.parametrize("message", MALFORMED.values(), ids=MALFORMED)
def test_malformed_bytes_are_invalid(service, message):
    with pytest.raises(DecodeError):
        pb.FftRequest.FromString(message)
    for method in ("Fft", "TopK", "Compute"):
        service.assert_refuses(message, "INVALID_ARGUMENT", method=method)


@pytest.mark.parametrize(
    "message",
    [
        field(1, 7),
        INPUT + field(2, 7),
        field(1, DTYPE + SHAPE + DATA + field(3, 7)),
        field(1, DTYPE + SHAPE + VALUES + field(4, 7)),
        field(1, DTYPE + SHAPE + DATA + field(5, b"")),
    ],
    ids=["input", "options", "data", "values", "column_major"],
)
def test_a_known_field_with_the_wrong_wire_type_is_invalid(service, message):
    service.assert_refuses(message, "INVALID_ARGUMENT", method="Fft")


@pytest.mark.parametrize(
    "message",
    [
        field(1, field(2, b"\x01" * 2**17)),
        INPUT + field(2, field(2, bytes(2**17))),
        OPTIONS * 2**15,
    ],
    ids=["shape", "axes", "repeated-options"],
)
def test_more_than_64_kib_beside_the_payload_is_over_the_limit(service, message):
    service.assert_refuses(message, "RESOURCE_EXHAUSTED", method="Fft")


def test_a_call_that_sends_no_message_fails(service):
    method = service.channel.stream_unary("/spectrad.v1.SpectralService/Fft")
    with pytest.raises(grpc.RpcError) as error:
        method(iter([]), timeout=PATIENCE_SECONDS)
    assert error.value.code() != grpc.StatusCode.DEADLINE_EXCEEDED
    service.assert_serving()


@pytest.mark.parametrize(
    "valid",
    [
        step_request(ARRAY, fft("rfft", [0, 1], [4, 4], "ortho")),
        step_request(tensors.encode(ARRAY, as_values=True), top_k(2, axis=0)),
        compute_request(ARRAY, fft("rfft"), top_k(1)),
        compute_request(ARRAY, multiply(ARRAY[0], shift()), branches=[[welch(taps=ARRAY[0])], []]),
    ],
    ids=method_of,
)
def test_a_damaged_request_is_answered_or_refused(service, valid):
    intact = valid.SerializeToString()
    damaged = [intact[:end] for end in range(len(intact))]
    for i, mask in itertools.product(range(len(intact)), [0x01, 0x08, 0x80]):
        damaged.append(intact[:i] + bytes([intact[i] ^ mask]) + intact[i + 1 :])
    for message in damaged:
        try:
            service.call_with_bytes(method_of(valid), message)
        except grpc.RpcError as error:
            assert error.code().name in ("INVALID_ARGUMENT", "RESOURCE_EXHAUSTED"), message
        else:
            # This raises if the server accepted bytes that protobuf refuses.
            type(valid).FromString(message)
    service.assert_serving()


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_compressed_message_is_refused(start_server, compression):
    with Peer(start_server().address) as peer, pytest.raises(grpc.RpcError) as refusal:
        call = peer.channel.unary_unary("/spectrad.v1.SpectralService/Fft")
        call(bytes(2**20), timeout=PATIENCE_SECONDS, compression=compression)
    assert refusal.value.code().name == "UNIMPLEMENTED"
