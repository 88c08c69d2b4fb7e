"""Requests to bytes, and bytes to results, with one copy of each payload.

protobuf would copy a payload several times, so it only sees the fields around them. A message is
a dictionary by the proto's field names, in which an array stands for a Tensor.
"""

import contextlib
import functools
import importlib.resources
import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import grpc  # type: ignore[import-untyped]
import numpy as np
from google.protobuf import descriptor_pb2, message, message_factory  # type: ignore[import-untyped]

from spectrad import _copies
from spectrad._arrays import WIRE_DTYPES, WIRE_NAMES, Array
from spectrad._errors import Error, error_for
from spectrad._results import Execution, Result

Message: TypeAlias = dict[str, Any]
# A field's number, its value, and all of its bytes.
_Field: TypeAlias = tuple[int, memoryview, memoryview]

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5


def _load_classes() -> dict[str, Any]:
    """The message classes by full name, in a pool apart from any that the program generated."""
    descriptor = importlib.resources.files("spectrad").joinpath("spectral.binpb").read_bytes()
    files = descriptor_pb2.FileDescriptorSet.FromString(descriptor).file
    classes = dict(message_factory.GetMessages(list(files)))
    classes["spectrad.v1.ComputeRequest.Branch"] = classes["spectrad.v1.ComputeRequest"].Branch
    return classes


_CLASSES = _load_classes()
_TENSOR = _CLASSES["spectrad.v1.Tensor"]
_RESPONSE = _CLASSES["spectrad.v1.ComputeResponse"]
_EXECUTION = _CLASSES["spectrad.v1.Execution"]
_STREAM_RESPONSE = _CLASSES["spectrad.v1.ComputeStreamResponse"]
_DTYPES = {
    value.number: WIRE_DTYPES[value.name]
    for value in _TENSOR.DESCRIPTOR.fields_by_name["dtype"].enum_type.values
    if value.name in WIRE_DTYPES
}
_REASONS = {
    number: name.removeprefix("REASON_")
    for name, number in _CLASSES["spectrad.v1.Refusal"].Reason.items()
}
_CODE_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}


def encode(type_name: str, fields: Message) -> bytes:
    buffers = _buffers(_CLASSES[f"spectrad.v1.{type_name}"], fields, payloads=True)
    if sum(map(len, buffers)) >= 1 << 20:
        _let_malloc_reuse_large_blocks()
    return _copies.join(buffers)


def outline(request: Message) -> bytes:
    """The ExplainRequest for a ComputeRequest."""
    fields = {"request": request}
    return b"".join(_buffers(_CLASSES["spectrad.v1.ExplainRequest"], fields, payloads=False))


@functools.cache
def _let_malloc_reuse_large_blocks() -> None:
    """Frees a block of almost 32 MiB, whose pages were never touched.

    glibc keeps free memory up to twice the largest block freed so far, counting those below 32 MiB.
    A call holds a few copies of its message at once, so it would otherwise give them back each
    time, and spend a third of its time on page faults.
    """
    np.empty((32 << 20) - (64 << 10), np.uint8)


def _buffers(message_class: Any, fields: Message, payloads: bool) -> list[Any]:
    """Buffers of bytes that make the message when joined. Only lists hold messages."""
    plain = {}
    buffers = []
    for name, value in fields.items():
        if not isinstance(value, (dict, list, np.ndarray)):
            plain[name] = value
            continue
        field = message_class.DESCRIPTOR.fields_by_name[name]
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict):
                inner = _buffers(_CLASSES[field.message_type.full_name], item, payloads)
            else:
                inner = _tensor_buffers(item, payloads)
            buffers += _delimited(field.number, inner)
    return [message_class(**plain).SerializeToString(), *buffers] if plain else buffers


def _tensor_buffers(x: Array, with_payload: bool) -> list[Any]:
    dtype = x.dtype.newbyteorder("<")
    header = _TENSOR(dtype=WIRE_NAMES[dtype], shape=x.shape or (1,)).SerializeToString()
    if not with_payload:
        return [header]
    # Always row-major: the server's rounding depends on the order, and SciPy's does not.
    payload = np.ascontiguousarray(x, dtype).reshape(-1).view(np.uint8)
    return [header, *_delimited(_TENSOR.DATA_FIELD_NUMBER, [payload.data])]


def _delimited(number: int, buffers: list[Any]) -> list[Any]:
    return [_varint(number << 3 | _DELIMITED) + _varint(sum(map(len, buffers))), *buffers]


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def parse(type_name: str, response: bytes) -> Any:
    """A response that has no payloads, as protobuf's message."""
    try:
        return _CLASSES[f"spectrad.v1.{type_name}"].FromString(response)
    except message.DecodeError as error:
        raise _malformed(error) from error


def result_bytes(explanation: Any) -> int:
    tensors = [tensor for result in explanation.results for _, tensor in result.ListFields()]
    return sum(math.prod(tensor.shape) * _DTYPES[tensor.dtype].itemsize for tensor in tensors)


def refusal_in(trailers: dict[str, Any]) -> tuple[Any, ...]:
    """The reason, size and limit in an error's trailers, if it has them."""
    with contextlib.suppress(Error):
        for detail in parse("StatusDetails", trailers.get("grpc-status-details-bin", b"")).details:
            if detail.type_url == "type.googleapis.com/spectrad.v1.Refusal":
                return _refusal(detail.value)
    return ()


def _refusal(refusal: Any) -> tuple[str, int, int]:
    return _REASONS.get(refusal.reason, "UNSPECIFIED"), refusal.size, refusal.limit


def decode_results(response: bytes, request: Message, streamed: bool = False) -> list[Result]:
    """The results of a response, or raises its failure. Each array owns its memory."""
    try:
        body = _open_streamed(memoryview(response)) if streamed else memoryview(response)
        fields = list(_fields(body))
        execution = _execution(fields)
        branches = [
            _result(_RESPONSE.Branch, _fields(value), execution)
            for number, value, _ in fields
            if number == _RESPONSE.BRANCHES_FIELD_NUMBER
        ]
        results = branches or [_result(_RESPONSE, fields, execution)]
    except Error:
        raise
    except (LookupError, TypeError, ValueError, message.DecodeError) as error:
        raise _malformed(error) from error
    if len(results) != (count := len(request.get("branches", ())) or 1):
        raise _malformed(f"{len(results)} results instead of {count}")
    return results


def _malformed(cause: object) -> Error:
    return error_for("INTERNAL", f"the server's response is malformed: {cause}")


def _open_streamed(response: memoryview) -> memoryview:
    for number, value, _ in _fields(response):
        if number == _STREAM_RESPONSE.RESPONSE_FIELD_NUMBER:
            return value
    failure = _STREAM_RESPONSE.FromString(bytes(response)).failure
    refusal = _refusal(failure.refusal) if failure.HasField("refusal") else ()
    raise error_for(_CODE_NAMES.get(failure.code, "UNKNOWN"), failure.message, *refusal)


def _execution(fields: list[_Field]) -> Execution:
    parts = (value for n, value, _ in fields if n == _RESPONSE.EXECUTION_FIELD_NUMBER)
    parsed = _EXECUTION.FromString(b"".join(parts))
    return Execution(
        device=parsed.device,
        batch_requests=parsed.batch_requests,
        queue_micros=parsed.queue_micros,
        compute_micros=parsed.compute_micros,
    )


def _result(message_class: Any, fields: Iterable[_Field], execution: Execution) -> Result:
    names = {
        message_class.OUTPUT_FIELD_NUMBER: "output",
        message_class.INDICES_FIELD_NUMBER: "indices",
        message_class.POSITIONS_FIELD_NUMBER: "positions",
    }
    arrays = {names[n]: _array(value) for n, value, _ in fields if n in names}
    return Result(**arrays, execution=execution)


def _array(tensor: memoryview) -> Array:
    payload = memoryview(b"")
    rest = []
    for number, value, whole in _fields(tensor):
        if number == _TENSOR.DATA_FIELD_NUMBER:
            payload = value
        else:
            rest.append(whole)
    header = _TENSOR.FromString(b"".join(rest))
    dtype = _DTYPES[header.dtype]
    # The view is read-only and may be unaligned.
    view = np.frombuffer(payload, dtype).reshape(tuple(header.shape))
    return _copies.owned(view)


def _fields(body: memoryview) -> Iterator[_Field]:
    end = 0
    while end < len(body):
        start = end
        tag, at = _read_varint(body, start)
        if tag & 7 == _DELIMITED:
            length, at = _read_varint(body, at)
            end = at + length
        elif tag & 7 == _VARINT:
            _, end = _read_varint(body, at)
        else:
            end = at + {_FIXED64: 8, _FIXED32: 4}[tag & 7]
        if end > len(body):
            raise ValueError("it is cut short")
        yield tag >> 3, body[at:end], body[start:end]


def _read_varint(body: memoryview, at: int) -> tuple[int, int]:
    """A number, and where it ends."""
    number = 0
    for shift in range(0, 70, 7):
        byte = body[at]
        at += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, at
    raise ValueError("a number in it has no end")
