"""A client of the local socket that follows docs/local-socket.md, and can be made to break it."""

import copy
import dataclasses
import enum
import itertools
import mmap
import os
import socket
import struct
import typing

import grpc
import numpy as np
from spectrad.v1 import spectral_pb2 as pb

from support import tensors
from support.server_process import PATIENCE_SECONDS
from support.service import Result, compute_request, tensors_in
from support.steps import fft

REQUEST_HEADER, ANSWER_HEADER = struct.Struct("<IHBBQQ"), struct.Struct("<IHHQ")
MAX_BODY_BYTES, MAX_TENSOR_BYTES = 131_072, 65_536

Kind = enum.IntEnum(
    "Kind", "HELLO FFT TOP_K COMPUTE STREAM EXPLAIN DESCRIBE HEALTH CANCEL NEW PIN FREE"
)
_CODE_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}


class Place(typing.NamedTuple):
    buffer: int
    offset: int
    size: int


def frame(kind, call, body=b"", inputs=(), outputs=(), seconds=0):
    """`body` is bytes or a message."""
    body = body if isinstance(body, bytes) else body.SerializeToString()
    micros = round(seconds * 1e6)
    header = REQUEST_HEADER.pack(len(body), kind, len(inputs), len(outputs), call, micros)
    return header + b"".join(struct.pack("<QQQ", *place) for place in (*inputs, *outputs)) + body


@dataclasses.dataclass
class Answer:
    call: int
    # The name of the status code.
    code: str
    pause: int
    body: bytes
    descriptors: list[int]

    @property
    def message(self):
        return "" if self.code == "OK" else pb.StatusDetails.FromString(self.body).message

    @property
    def refusal(self):
        (detail,) = pb.StatusDetails.FromString(self.body).details
        return detail.value

    @property
    def reason(self):
        return pb.Refusal.Reason.Name(self.refusal.reason).removeprefix("REASON_")

    def ok(self):
        """The body of an answer that must be good."""
        assert self.code == "OK", self.message
        return self.body

    def assert_refused(self, code, *words):
        assert self.code == code, self.message
        assert self.message and not self.descriptors
        for word in words:
            assert word in self.message


@dataclasses.dataclass
class Buffer:
    number: int
    descriptor: int
    memory: mmap.mmap

    @property
    def whole(self):
        return Place(self.number, 0, len(self.memory))

    def view(self, place=None):
        """The bytes of a place, or of all the buffer, as an array."""
        _, offset, size = place or self.whole
        return np.frombuffer(self.memory, "u1", size, offset)


@dataclasses.dataclass
class PlacedRequest:
    """A ComputeRequest whose payloads and results lie in one buffer."""

    request: pb.ComputeRequest
    buffer: Buffer
    inputs: list[Place]
    outputs: list[Place]

    def result(self, answer):
        """Gives a copy of what the output places hold to the response's tensors."""
        response = pb.ComputeResponse.FromString(answer.ok())
        if self.outputs:
            for tensor, place in zip(_results_in(response), self.outputs, strict=True):
                assert not (tensor.data or tensor.values)
                tensor.data = self.buffer.view(place).tobytes()
        return Result.of(self.request, response)


def _results_in(*responses):
    branches = [each for it in responses for each in getattr(it, "branches", None) or [it]]
    fields = itertools.product(branches, ["output", "indices", "positions"])
    return [getattr(branch, name) for branch, name in fields if branch.HasField(name)]


def _bytes_of(tensor):
    name = pb.Dtype.Name(tensor.dtype).removeprefix("DTYPE_").lower()
    return int(np.prod(tensor.shape)) * tensors.DTYPES[name].itemsize


class Session:
    """A context manager that holds one connection, and has sent nothing yet. Not thread-safe.

    `name` is a path, or starts with a zero byte for the abstract namespace.
    """

    def __init__(self, name):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE_SECONDS)
        self._numbers = itertools.count(1)
        self._early, self._descriptors = {}, []
        try:
            self.socket.connect(str(name))
        except OSError:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.socket.close()
        self.close_descriptors()

    def close_descriptors(self):
        """Those that have come with answers. Mappings stay valid."""
        while self._descriptors:
            os.close(self._descriptors.pop())

    def send(self, kind, body=b"", inputs=(), outputs=(), seconds=0, call=None):
        """Returns the call's number."""
        call = next(self._numbers) if call is None else call
        self.socket.sendall(frame(kind, call, body, inputs, outputs, seconds))
        return call

    def receive(self):
        """The next answer, or None if the server has ended the connection."""
        descriptors = []
        if not (header := self._read(ANSWER_HEADER.size, descriptors)):
            return None
        size, code, pause, call = ANSWER_HEADER.unpack(header)
        body = self._read(size, descriptors)
        assert len(body) == size, "the connection ended in the middle of an answer"
        return Answer(call, _CODE_NAMES[code], pause, body, descriptors)

    def wait(self, call):
        while call not in self._early:
            answer = self.receive()
            assert answer, "the server ended the connection"
            assert answer.call not in self._early, "a call got two answers"
            self._early[answer.call] = answer
        return self._early.pop(call)

    def ask(self, *arguments, **options):
        return self.wait(self.send(*arguments, **options))

    def hello(self, **fields):
        return self.ask(Kind.HELLO, pb.LocalHello(**fields))

    def last_answers(self):
        """All that still comes, until the server ends the connection."""
        return list(iter(self.receive, None))

    def ask_for_buffer(self, size):
        """The number that it chose, and the answer."""
        number = next(self._numbers)
        return number, self.ask(Kind.NEW, inputs=[Place(number, 0, size)])

    def new_buffer(self, size, pin=True):
        number, answer = self.ask_for_buffer(size)
        answer.ok()
        (descriptor,) = answer.descriptors
        buffer = Buffer(number, descriptor, mmap.mmap(descriptor, size))
        if pin:
            buffer.view()[:: mmap.PAGESIZE] |= 0
            self.ask(Kind.PIN, inputs=[buffer.whole]).ok()
        return buffer

    def free(self, buffer):
        self.ask(Kind.FREE, inputs=[buffer.whole]).ok()

    def place(self, request, buffer=None, gap=0, with_outputs=True, pin=True):
        """Moves the request's `data` to a buffer, by default a new one. Each place starts `gap`
        bytes after a multiple of 256."""
        request = copy.deepcopy(request)
        moved = [tensor for tensor in tensors_in(request) if tensor.data and tensor.shape]
        payloads = [tensor.data for tensor in moved]
        for tensor in moved:
            tensor.ClearField("data")
        sizes = [len(payload) for payload in payloads]
        if with_outputs:
            explained = self.ask(Kind.EXPLAIN, pb.ExplainRequest(request=request)).ok()
            sizes += map(_bytes_of, _results_in(*pb.ExplainResponse.FromString(explained).results))
        starts = [0, *itertools.accumulate((gap + size + 255) // 256 * 256 for size in sizes)]
        buffer = buffer or self.new_buffer(starts[-1] + 256, pin)
        places = [Place(buffer.number, starts[i] + gap, size) for i, size in enumerate(sizes)]
        for i, (tensor, payload) in enumerate(zip(moved, payloads, strict=True)):
            tensor.place = i
            buffer.view(places[i])[:] = np.frombuffer(payload, "u1")
        return PlacedRequest(request, buffer, places[: len(moved)], places[len(moved) :])

    def start(self, placed, **options):
        return self.send(Kind.COMPUTE, placed.request, placed.inputs, placed.outputs, **options)

    def run(self, placed):
        return placed.result(self.wait(self.start(placed)))

    def call(self, request):
        """Computes with all tensors in the frames."""
        answer = self.ask(Kind.COMPUTE, request)
        return Result.of(request, pb.ComputeResponse.FromString(answer.ok()))

    def assert_serving(self):
        assert self.call(compute_request(np.float32([3, 1]), fft())).output.tolist() == [4, 2]

    def _read(self, size, descriptors):
        data = b""
        while len(data) < size:
            try:
                more, received, _, _ = socket.recv_fds(self.socket, size - len(data), 4)
            except ConnectionResetError:
                break
            descriptors += received
            self._descriptors += received
            if not more:
                break
            data += more
        return data


def share_memory(service, address):
    """The answer to a ShareMemory that names this address."""
    request = pb.ShareMemoryRequest(address=address).SerializeToString()
    return pb.ShareMemoryResponse.FromString(service.call_with_bytes("ShareMemory", request))


def session_by_grant(grant):
    session = Session(f"\0{grant.socket}")
    assert session.hello(client_secret=grant.client_secret).ok() == grant.server_secret
    return session


def session_by_path(path, token=""):
    session = Session(path)
    assert session.hello(token=token).ok() == b""
    return session
