"""Requests to bytes, and bytes to results, with one copy of each payload.

protobuf would copy a payload several times, so it only sees the fields around them. A message is
a dictionary by the proto's field names, in which an array stands for a Tensor.
"""

import functools
import importlib.resources
import itertools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import grpc  # type: ignore[import-untyped]
import numpy as np
from google.protobuf import descriptor_pb2, message, message_factory  # type: ignore[import-untyped]

from spectrad import _copies
from spectrad._arrays import WIRE_DTYPES, WIRE_NAMES, Array
from spectrad._errors import Error, error_for
from spectrad._results import Description, Execution, Layout

Message: TypeAlias = dict[str, Any]
# Gives the digest that an array travels with, if any, and whether its payload does.
FormOf: TypeAlias = Callable[[Array], tuple[bytes, bool]]
_Part: TypeAlias = bytes | Array
# A field's number, its value, and all of its bytes.
_Field: TypeAlias = tuple[int, memoryview, memoryview]

_RESULT_NAMES = ("output", "indices", "positions")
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
_DATA = _TENSOR.DATA_FIELD_NUMBER
_EXECUTION_FIELD = _RESPONSE.EXECUTION_FIELD_NUMBER
_BRANCHES_FIELD = _RESPONSE.BRANCHES_FIELD_NUMBER
# The number of each result's field.
_IN_RESPONSE, _IN_BRANCH = (
    {name: each.DESCRIPTOR.fields_by_name[name].number for name in _RESULT_NAMES}
    for each in (_RESPONSE, _RESPONSE.Branch)
)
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


def encode(type_name: str, fields: Message, form_of: FormOf = lambda _: (b"", True)) -> bytes:
    """A message with its payloads in it."""
    return _copies.join(_with_payloads(type_name, fields, form_of))


def around_payloads(request: Message, form_of: FormOf) -> list[bytes]:
    """The bytes of a ComputeRequest before each payload that is sent, and after the last."""
    runs: list[list[bytes]] = [[]]
    for part in _with_payloads("ComputeRequest", request, form_of):
        if isinstance(part, bytes):
            runs[-1].append(part)
        else:
            runs.append([])
    return [b"".join(run) for run in runs]


def _with_payloads(type_name: str, fields: Message, form_of: FormOf) -> list[_Part]:
    def tensor(x: Array) -> list[_Part]:
        digest, is_sent = form_of(x)
        # Always row-major: the server's rounding depends on the order, and SciPy's does not.
        payload = _delimited(_DATA, [x]) if is_sent else []
        return [_tensor_header(x, digest=digest), *payload]

    return _parts(_CLASSES[f"spectrad.v1.{type_name}"], fields, tensor)


def encode_in_places(request: Message, form_of: FormOf) -> bytes:
    """A ComputeRequest whose payloads are in the input places of a frame, in order."""
    numbers = itertools.count()

    def tensor(x: Array) -> list[_Part]:
        digest, is_sent = form_of(x)
        return [_tensor_header(x, digest=digest, place=next(numbers) if is_sent else None)]

    return _copies.join(_parts(_CLASSES["spectrad.v1.ComputeRequest"], request, tensor))


def outline(request: Message) -> bytes:
    """The ExplainRequest for a ComputeRequest."""
    explain = _CLASSES["spectrad.v1.ExplainRequest"]
    return _copies.join(_parts(explain, {"request": request}, lambda x: [_tensor_header(x)]))


def _parts(
    message_class: Any, fields: Message, tensor: Callable[[Array], list[_Part]]
) -> list[_Part]:
    """What makes the message when joined. Only lists hold messages."""
    plain = {}
    parts = []
    for name, value in fields.items():
        if not isinstance(value, (dict, list, np.ndarray)):
            plain[name] = value
            continue
        field = message_class.DESCRIPTOR.fields_by_name[name]
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict):
                inner = _parts(_CLASSES[field.message_type.full_name], item, tensor)
            else:
                inner = tensor(item)
            parts += _delimited(field.number, inner)
    return [message_class(**plain).SerializeToString(), *parts] if plain else parts


def _tensor_header(x: Array, **fields: Any) -> bytes:
    dtype = WIRE_NAMES[x.dtype.newbyteorder("<")]
    header: bytes = _TENSOR(dtype=dtype, shape=x.shape or (1,), **fields).SerializeToString()
    return header


def _delimited(number: int, parts: list[_Part]) -> list[_Part]:
    size = sum([len(part) if isinstance(part, bytes) else part.nbytes for part in parts])
    return [_varint(number << 3 | _DELIMITED) + _varint(size), *parts]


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


def layouts_in(explanation: Any) -> list[Layout]:
    """An ExplainResponse's results, in the order of their places."""
    return [
        _layout(branch, name, getattr(result, name))
        for branch, result in enumerate(explanation.results)
        for name in _RESULT_NAMES
        if result.HasField(name)
    ]


def _layout(branch: int, name: str, tensor: Any) -> Layout:
    shape, dtype = tuple(tensor.shape), _DTYPES[tensor.dtype]
    return Layout(branch, name, shape, dtype, math.prod(shape) * dtype.itemsize)


def code_name(number: int) -> str:
    name: str = _CODE_NAMES.get(number, "UNKNOWN")
    return name


def status_in(details: bytes) -> tuple[str, tuple[Any, ...]]:
    """The message of a StatusDetails, and its refusal as further arguments for `error_for`."""
    try:
        status = parse("StatusDetails", details)
    except Error:
        return "", ()
    for detail in status.details:
        if detail.type_url == "type.googleapis.com/spectrad.v1.Refusal":
            return status.message, _refusal(detail.value)
    return status.message, ()


def _refusal(refusal: Any) -> tuple[Any, ...]:
    reason = _REASONS.get(refusal.reason, "UNSPECIFIED")
    return reason, refusal.size, refusal.limit, tuple(refusal.missing_digests), refusal.step


def decode_description(response: bytes) -> Description:
    described = parse("DescribeResponse", response)
    return Description(
        version=described.version,
        devices=tuple(device.id for device in described.devices),
        max_message_bytes=described.max_message_bytes,
        shared_memory=described.shared_memory,
    )


def execution_in(response: bytes) -> Execution:
    """That of a ComputeResponse whose tensors have no payloads."""
    return _execution(parse("ComputeResponse", response).execution)


def decode_results(
    response: bytes, request: Message, streamed: bool = False
) -> tuple[list[Layout], list[Array], Execution]:
    """A response's results, as views that are read-only and may be unaligned, or its failure."""
    layouts, views = [], []
    try:
        body = _open_streamed(memoryview(response)) if streamed else memoryview(response)
        fields = _fields(body)
        parts = [value for number, value, _ in fields if number == _EXECUTION_FIELD]
        execution = _execution(_EXECUTION.FromString(b"".join(parts)))
        branches = [_fields(value) for number, value, _ in fields if number == _BRANCHES_FIELD]
        numbers = _IN_BRANCH if branches else _IN_RESPONSE
        for branch, its_fields in enumerate(branches := branches or [fields]):
            tensors = {number: value for number, value, _ in its_fields}
            if numbers["output"] not in tensors:
                raise ValueError("a result has no output")
            for name, number in numbers.items():
                if number in tensors:
                    header, payload = _split_tensor(tensors[number])
                    layouts.append(layout := _layout_in(branch, name, header))
                    views.append(np.frombuffer(payload, layout.dtype).reshape(layout.shape))
    except Error:
        raise
    except (LookupError, TypeError, ValueError, message.DecodeError) as error:
        raise _malformed(error) from error
    if len(branches) != (count := len(request.get("branches", ())) or 1):
        raise _malformed(f"{len(branches)} results instead of {count}")
    return layouts, views, execution


def _malformed(cause: object) -> Error:
    return error_for("INTERNAL", f"the server's response is malformed: {cause}")


def _open_streamed(response: memoryview) -> memoryview:
    for number, value, _ in _fields(response):
        if number == _STREAM_RESPONSE.RESPONSE_FIELD_NUMBER:
            return value
    failure = _STREAM_RESPONSE.FromString(bytes(response)).failure
    refusal = _refusal(failure.refusal) if failure.HasField("refusal") else ()
    raise error_for(code_name(failure.code), failure.message, *refusal)


def _execution(parsed: Any) -> Execution:
    return Execution(
        device=parsed.device,
        batch_requests=parsed.batch_requests,
        queue_micros=parsed.queue_micros,
        compute_micros=parsed.compute_micros,
    )


@functools.lru_cache(256)
def _layout_in(branch: int, name: str, header: bytes) -> Layout:
    return _layout(branch, name, _TENSOR.FromString(header))


def _split_tensor(tensor: memoryview) -> tuple[bytes, memoryview]:
    """Its other fields, and its payload."""
    payload = memoryview(b"")
    rest = []
    for number, value, whole in _fields(tensor):
        if number == _DATA:
            payload = value
        else:
            rest.append(whole)
    return b"".join(rest), payload


def _fields(body: memoryview) -> list[_Field]:
    fields = []
    end, size = 0, len(body)
    while end < size:
        start = end
        tag, at = _read_varint(body, start)
        if tag & 7 == _DELIMITED:
            length, at = _read_varint(body, at)
            end = at + length
        elif tag & 7 == _VARINT:
            _, end = _read_varint(body, at)
        else:
            end = at + {_FIXED64: 8, _FIXED32: 4}[tag & 7]
        if end > size:
            raise ValueError("it is cut short")
        fields.append((tag >> 3, body[at:end], body[start:end]))
    return fields


def _read_varint(body: memoryview, at: int) -> tuple[int, int]:
    """A number, and where it ends."""
    if body[at] < 0x80:
        return body[at], at + 1
    number = 0
    for shift in range(0, 70, 7):
        byte = body[at]
        at += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, at
    raise ValueError("a number in it has no end")
