"""Stand-ins for the tests of the Python client: a scripted server, and a blocking AsyncClient."""

import asyncio
import inspect
import threading

import grpc
import numpy as np
from spectrad.v1 import spectral_pb2 as pb
from spectrad.v1 import spectral_pb2_grpc

from support.server_process import PATIENCE_SECONDS


class BlockingAdapter:
    """Wraps an AsyncClient in Client's interface. Each call has an event loop of its own."""

    def __init__(self, client):
        self._client = client

    def __getattr__(self, name):
        def call(*args, **options):
            result = getattr(self._client, name)(*args, **options)
            return asyncio.run(result) if inspect.iscoroutine(result) else BlockingAdapter(result)

        return call

    def stream(self, arrays, *args, **options):
        async def source():
            pending = iter(arrays)
            while (x := await asyncio.to_thread(next, pending, None)) is not None:
                yield x

        async def advance():
            return await anext(results, None)

        inputs = arrays if isinstance(arrays, list) else source()
        results = self._client.stream(inputs, *args, **options)
        with asyncio.Runner() as runner:
            while result := runner.run(advance()):
                yield result


class FakeServer(spectral_pb2_grpc.SpectralServiceServicer):
    """Answers each request with the next function in `handlers`, or else echoes its input.

    Describe runs the next function in `describe_handlers`, or else reports `limit`. Explain offers
    the first axis of the input, or is missing as on an older server. ShareMemory runs the next
    function in `share_handlers`, or else says no. `peers` has the connections that Compute came on.
    """

    def __init__(self):
        self.handlers, self.describe_handlers = [], []
        self.share_handlers, self.asked_to_share = [], 0
        self.peers = set()
        self.limit = 2**30
        self.requests, self.explanations = 0, 0
        self.has_explain = True
        self.reached, self.left = threading.Event(), threading.Event()

    def Compute(self, request, context):
        self.requests += 1
        self.peers.add(context.peer())
        response = self.handlers.pop(0)(context) if self.handlers else None
        return response or pb.ComputeResponse(output=request.input)

    def ComputeStream(self, requests, context):
        for request in requests:
            answer = self.Compute(request.request, context)
            wrapped = isinstance(answer, pb.ComputeStreamResponse)
            yield answer if wrapped else pb.ComputeStreamResponse(response=answer)

    def Describe(self, request, context):
        response = self.describe_handlers.pop(0)(context) if self.describe_handlers else None
        return response or pb.DescribeResponse(max_message_bytes=self.limit)

    def Explain(self, request, context):
        self.explanations += 1
        if not self.has_explain:
            context.abort(grpc.StatusCode.UNIMPLEMENTED, "")
        tensor = request.request.input
        assert not tensor.data
        dtype = np.dtype(pb.Dtype.Name(tensor.dtype).removeprefix("DTYPE_").lower())
        rows = self.limit // (tensor.shape[1] * dtype.itemsize)
        axis = {"length": tensor.shape[0], "places": [{"path": "input"}], "result_axes": [0]}
        axes = [axis | {"rows_that_fit": rows}] if tensor.shape[0] > 1 else []
        return pb.ExplainResponse(results=[{"output": tensor}], row_axes=axes)

    def ShareMemory(self, request, context):
        self.asked_to_share += 1
        response = self.share_handlers.pop(0)(context) if self.share_handlers else None
        return response or pb.ShareMemoryResponse()

    def hang(self, context):
        self.reached.set()
        if context.add_callback(self.left.set):
            self.left.wait(PATIENCE_SECONDS)


def refuse(code=grpc.StatusCode.UNAVAILABLE, pushback=None, details="not now", reason=None):
    def handler(context):
        if reason is not None:
            detail = {
                "type_url": "type.googleapis.com/spectrad.v1.Refusal",
                "value": {"reason": f"REASON_{reason}"},
            }
            trailer = pb.StatusDetails(code=code.value[0], message=details, details=[detail])
            context.set_trailing_metadata(
                [("grpc-status-details-bin", trailer.SerializeToString())]
            )
        if pushback is not None:
            context.set_trailing_metadata([("grpc-retry-pushback-ms", pushback)])
        context.abort(code, details)

    return handler
