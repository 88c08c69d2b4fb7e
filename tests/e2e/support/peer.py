"""Clients that stream, flood, or take their responses only when a test tells them to."""

import collections
import contextlib
import queue
import threading

import grpc
from spectrad.v1 import spectral_pb2 as pb

from support.server_process import PATIENCE_SECONDS
from support.service import SERVICE_NAME, Result
from support.wire import field


class Stream:
    """One ComputeStream call. The client takes no response before `receive` asks for it."""

    def __init__(self, channel, timeout):
        self._outbox = queue.SimpleQueue()
        self._unanswered = collections.deque()
        method = channel.stream_stream(f"/{SERVICE_NAME}/ComputeStream")
        self._call = method(iter(self._outbox.get, None), timeout=timeout)

    def send(self, request, times=1):
        """Never blocks. `request` is a ComputeRequest, or the bytes of a whole stream message."""
        message = request if isinstance(request, bytes) else field(1, request)
        for _ in range(times):
            self._unanswered.append(request)
            self._outbox.put(message)

    def receive(self):
        """The next Result, or Failure."""
        answer = pb.ComputeStreamResponse.FromString(next(self._call))
        request = self._unanswered.popleft()
        if answer.HasField("failure"):
            return answer.failure
        return Result.of(request, answer.response)

    def ask(self, request):
        self.send(request)
        return self.receive()

    def rest(self):
        """Receives until the call ends, with whatever status."""
        answers = []
        with contextlib.suppress(StopIteration, grpc.RpcError):
            while True:
                answers.append(self.receive())
        return answers

    def half_close(self):
        self._outbox.put(None)

    def cancel(self):
        self._call.cancel()

    @property
    def ended(self):
        return self._call.done()

    @property
    def status(self):
        """Waits for the end of the call."""
        return self._call.code().name

    @property
    def details(self):
        return self._call.details()

    @property
    def trailers(self):
        return dict(self._call.trailing_metadata())


class Peer:
    """A context manager that holds one connection, with a window of 64 KiB for each call.

    A larger response therefore stays in the server's memory until the test reads it.
    """

    def __init__(self, address):
        self.channel = grpc.insecure_channel(
            address,
            [
                ("grpc.enable_http_proxy", 0),
                ("grpc.enable_retries", 0),
                ("grpc.http2.bdp_probe", 0),
                ("grpc.http2.lookahead_bytes", 64 << 10),
                ("grpc.max_receive_message_length", -1),
                ("grpc.use_local_subchannel_pool", 1),
            ],
        )
        # A call that nothing refers to is cancelled.
        self._streams = []
        self._calls = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.channel.close()
        for stream in self._streams:
            stream.half_close()

    def stream(self, timeout=PATIENCE_SECONDS):
        self._streams.append(Stream(self.channel, timeout))
        return self._streams[-1]

    def start(self, request, timeout=PATIENCE_SECONDS):
        """Calls Compute, and returns the future of its ComputeResponse."""
        method = self.channel.unary_unary(
            f"/{SERVICE_NAME}/Compute", response_deserializer=pb.ComputeResponse.FromString
        )
        self._calls.append(method.future(request.SerializeToString(), timeout=timeout))
        return self._calls[-1]

    def start_unread(self, request, timeout=PATIENCE_SECONDS):
        """Calls Compute, and returns an iterator that reads the response only when advanced."""
        method = self.channel.unary_stream(
            f"/{SERVICE_NAME}/Compute", response_deserializer=pb.ComputeResponse.FromString
        )
        self._calls.append(method(request.SerializeToString(), timeout=timeout))
        return self._calls[-1]


class Flood:
    """A context manager that keeps Compute calls in flight, and ignores the server's pushback.

    `statuses` has the name of each call's status.
    """

    def __init__(self, address, request, connections, calls_each):
        self.statuses = []
        self._message = request.SerializeToString()
        self._over = threading.Event()
        self._peers = [Peer(address) for _ in range(connections)]
        self._threads = [
            threading.Thread(target=self._call_until_over, args=[peer])
            for peer in self._peers
            for _ in range(calls_each)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception):
        self._over.set()
        for thread in self._threads:
            thread.join()
        for peer in self._peers:
            peer.close()
        assert set(self.statuses) <= {"OK", "UNAVAILABLE"}

    def _call_until_over(self, peer):
        compute = peer.channel.unary_unary(f"/{SERVICE_NAME}/Compute")
        while not self._over.is_set():
            try:
                compute(self._message, timeout=PATIENCE_SECONDS)
                self.statuses.append("OK")
            except grpc.RpcError as error:
                self.statuses.append(error.code().name)
