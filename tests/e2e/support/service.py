"""Calls SpectralService through the generated stubs, with NumPy arrays in and out."""

import concurrent.futures
import dataclasses
import hashlib

import grpc
import numpy as np
from spectrad.v1 import spectral_pb2 as pb
from spectrad.v1 import spectral_pb2_grpc

from support import tensors
from support.reference import assert_same_bits
from support.server_process import PATIENCE_SECONDS
from support.steps import fft

SERVICE_NAME = "spectrad.v1.SpectralService"


def step_request(source, step):
    """A request for the RPC that runs this one step. `source` is an array or a Tensor."""
    if step.HasField("fft"):
        return pb.FftRequest(input=tensors.as_tensor(source), options=step.fft)
    return pb.TopKRequest(input=tensors.as_tensor(source), options=step.top_k)


def compute_request(source, *steps, branches=()):
    return pb.ComputeRequest(
        input=tensors.as_tensor(source),
        steps=steps,
        branches=[pb.ComputeRequest.Branch(steps=branch) for branch in branches],
    )


def method_of(request):
    return request.DESCRIPTOR.name.removesuffix("Request")


@dataclasses.dataclass
class Result:
    output: np.ndarray | None = None
    indices: np.ndarray | None = None
    positions: np.ndarray | None = None
    execution: pb.Execution | None = None
    branches: list["Result"] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, request, response):
        """Decodes a response, whose tensors must have the form and order of the input."""
        fields = {}
        for field, value in response.ListFields():
            if isinstance(value, pb.Tensor):
                assert value.column_major == request.input.column_major
                assert not (request.input.values and value.data)
                assert not (request.input.data and value.values)
                value = tensors.decode(value)
            elif field.name == "branches":
                value = [cls.of(request, branch) for branch in value]
            fields[field.name] = value
        return cls(**fields)


def tensors_in(message):
    """Every Tensor within a message, in the order of the fields."""
    if isinstance(message, pb.Tensor):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from tensors_in(part)


def assert_same_results(actual, expected, case=""):
    """Two Results have the same tensors, bit for bit."""
    for name in "output", "indices", "positions":
        ours, theirs = getattr(actual, name), getattr(expected, name)
        assert (ours is None) == (theirs is None), case
        if ours is not None:
            assert_same_bits(ours, theirs, case)
    for ours, theirs in zip(actual.branches, expected.branches, strict=True):
        assert_same_results(ours, theirs, case)


def kept(array, payload=True, **layout):
    """A Tensor with its digest, and with or without its data."""
    tensor = tensors.encode(array, **layout)
    tensor.digest = hashlib.sha256(tensor.data).digest()
    if not payload:
        tensor.ClearField("data")
    return tensor


class Service:
    """A context manager that holds one connection of its own. Thread-safe.

    `credentials` turn TLS on. `token` goes with each call; pass `metadata` to those on `channel`.
    """

    def __init__(self, address, credentials=None, token=None):
        options = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.max_receive_message_length", -1),
            ("grpc.use_local_subchannel_pool", 1),
        ]
        if credentials:
            self.channel = grpc.secure_channel(address, credentials, options)
        else:
            self.channel = grpc.insecure_channel(address, options)
        self.metadata = [("authorization", f"Bearer {token}")] if token else []
        self._per_call = {"timeout": PATIENCE_SECONDS, "metadata": self.metadata}
        self._stub = spectral_pb2_grpc.SpectralServiceStub(self.channel)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.channel.close()

    def describe(self):
        return self._stub.Describe(pb.DescribeRequest(), **self._per_call)

    def start(self, request):
        """Sends a request to the RPC that takes its type, and returns the response's future."""
        return getattr(self._stub, method_of(request)).future(request, **self._per_call)

    def call(self, request):
        response = getattr(self._stub, method_of(request))(request, **self._per_call)
        return Result.of(request, response)

    def call_all(self, requests):
        """Sends the requests concurrently, and returns their results in order."""
        with concurrent.futures.ThreadPoolExecutor(16) as pool:
            return list(pool.map(self.call, requests))

    def run(self, source, step):
        return self.call(step_request(source, step))

    def compute(self, source, *steps, branches=()):
        return self.call(compute_request(source, *steps, branches=branches))

    def call_with_bytes(self, method, message, service=SERVICE_NAME):
        """A unary call with no serialization on either side."""
        return self.channel.unary_unary(f"/{service}/{method}")(message, **self._per_call)

    def assert_serving(self):
        assert self.run(np.float32([3, 1]), fft()).output.tolist() == [4, 2]

    def assert_refuses(self, request, status, *words, method=None):
        """The request (or bytes, for `method`) fails with these words, and the server goes on.

        Returns the whole message.
        """
        message = request if method else request.SerializeToString()
        try:
            self.call_with_bytes(method or method_of(request), message)
        except grpc.RpcError as error:
            code, details = error.code(), error.details()
        else:
            code, details = grpc.StatusCode.OK, ""
        assert code.name == status, details
        assert details
        for word in words:
            assert word in details
        self.assert_serving()
        return details
