"""Calls SpectralService through the generated stubs, with NumPy arrays in and out."""

import concurrent.futures
import dataclasses

import grpc
import numpy as np
from spectrad.v1 import spectral_pb2 as pb
from spectrad.v1 import spectral_pb2_grpc

import tensors
from server_process import PATIENCE_SECONDS

SERVICE_NAME = "spectrad.v1.SpectralService"


def fft(kind=None, axes=None, lengths=None, norm=None):
    """An FFT step. `kind` and `norm` are spelled as in scipy.fft."""
    return pb.Step(
        fft=pb.FftOptions(
            kind=kind and f"KIND_{kind.upper()}",
            axes=axes,
            lengths=lengths,
            norm=norm and f"NORM_{norm.upper()}",
        )
    )


def top_k(k, **options):
    return pb.Step(top_k=pb.TopKOptions(k=k, **options))


def _tensor_of(source):
    return tensors.encode(source) if isinstance(source, np.ndarray) else source


def step_request(source, step):
    """A request for the RPC that runs this one step. `source` is an array or a Tensor."""
    if step.HasField("fft"):
        return pb.FftRequest(input=_tensor_of(source), options=step.fft)
    return pb.TopKRequest(input=_tensor_of(source), options=step.top_k)


def compute_request(source, *steps):
    return pb.ComputeRequest(input=_tensor_of(source), steps=steps)


def method_of(request):
    return request.DESCRIPTOR.name.removesuffix("Request")


@dataclasses.dataclass
class Result:
    output: np.ndarray
    indices: np.ndarray | None
    execution: pb.Execution

    @classmethod
    def of(cls, request, response):
        """Decodes a response, whose tensors must have the form and order of the input."""
        arrays = {"indices": None}
        for field, tensor in response.ListFields():
            if isinstance(tensor, pb.Tensor):
                assert tensor.column_major == request.input.column_major
                assert not (request.input.values and tensor.data)
                assert not (request.input.data and tensor.values)
                arrays[field.name] = tensors.decode(tensor)
        return cls(execution=response.execution, **arrays)


class Service:
    """A context manager that holds one connection of its own. Thread-safe."""

    def __init__(self, address):
        self.channel = grpc.insecure_channel(
            address,
            options=[
                ("grpc.enable_http_proxy", 0),
                ("grpc.max_receive_message_length", -1),
                ("grpc.use_local_subchannel_pool", 1),
            ],
        )
        self._stub = spectral_pb2_grpc.SpectralServiceStub(self.channel)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.channel.close()

    def describe(self):
        return self._stub.Describe(pb.DescribeRequest(), timeout=PATIENCE_SECONDS)

    def start(self, request):
        """Sends a request to the RPC that takes its type, and returns the response's future."""
        return getattr(self._stub, method_of(request)).future(request, timeout=PATIENCE_SECONDS)

    def call(self, request):
        response = getattr(self._stub, method_of(request))(request, timeout=PATIENCE_SECONDS)
        return Result.of(request, response)

    def call_all(self, requests):
        """Sends the requests concurrently, and returns their results in order."""
        with concurrent.futures.ThreadPoolExecutor(16) as pool:
            return list(pool.map(self.call, requests))

    def run(self, source, step):
        return self.call(step_request(source, step))

    def compute(self, source, *steps):
        return self.call(compute_request(source, *steps))

    def call_with_bytes(self, method, message, service=SERVICE_NAME):
        """A unary call with no serialization on either side."""
        return self.channel.unary_unary(f"/{service}/{method}")(message, timeout=PATIENCE_SECONDS)

    def assert_serving(self):
        assert self.run(np.float32([3, 1]), fft()).output.tolist() == [4, 2]

    def assert_refuses(self, request, status, *words, method=None):
        """The request (or bytes, for `method`) fails with these words, and the server goes on."""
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
