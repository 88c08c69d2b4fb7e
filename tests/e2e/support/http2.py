"""A bare HTTP/2 client, for thousands of streams at once: gRPC's takes a thread for each."""

import collections
import select
import socket
import struct
import time

from support.server_process import PATIENCE_SECONDS
from support.service import SERVICE_NAME
from support.wire import field

DATA, HEADERS, RESET, SETTINGS, PING, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
END_STREAM = ACK = 1
END_HEADERS = 4
INITIAL_WINDOW_SIZE = 4
DEFAULT_WINDOW = 65_535
LARGEST_FRAME = 16_384

STREAM_HEADERS = b"".join(
    b"\0" + bytes([len(name)]) + name.encode() + bytes([len(value)]) + value.encode()
    for name, value in {
        ":method": "POST",
        ":scheme": "http",
        ":path": f"/{SERVICE_NAME}/ComputeStream",
        ":authority": "spectrad",
        "content-type": "application/grpc",
        "te": "trailers",
    }.items()
)


def stream_message(request):
    """A ComputeRequest as it crosses a ComputeStream."""
    message = field(1, request)
    return struct.pack(">BI", 0, len(message)) + message


class BareConnection:
    """A context manager that holds ComputeStream calls, and obeys the server's flow control.

    Each stream takes `window` bytes of responses in all. `answered` has the streams on which a
    response has begun, `ended` those that the server has ended, and `farewell` is its GOAWAY.
    """

    def __init__(self, address, window=DEFAULT_WINDOW):
        host, _, port = address.rpartition(":")
        self.streams, self.answered, self.ended = [], set(), set()
        self.farewell, self.closed, self.pongs = None, False, 0
        self._socket = socket.create_connection((host, port), PATIENCE_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._unparsed = b""
        self._unsent = {}
        # Each stream's flow-control credit beyond the initial window. Key 0 is the connection.
        self._credit = collections.Counter({0: DEFAULT_WINDOW})
        self._server_window = None
        self._socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self._write(SETTINGS, 0, 0, struct.pack(">HI", INITIAL_WINDOW_SIZE, window))
        self._write(WINDOW_UPDATE, 0, 0, struct.pack(">I", 2**30))
        self.run_until(lambda: self._server_window is not None)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._socket.close()

    def open_streams(self, count):
        for _ in range(count):
            self.streams.append(2 * len(self.streams) + 1)
            self._write(HEADERS, END_HEADERS, self.streams[-1], STREAM_HEADERS)

    def send(self, data, streams=None):
        """Queues `data` for step() to send on the first `streams` streams, or on all of them."""
        self._unsent = {stream: memoryview(data) for stream in self.streams[:streams]}

    def ping(self):
        self._write(PING, 0, 0, bytes(8))

    def step(self, timeout=0.0):
        """Sends a frame on each stream that has data and credit. Returns whether it sent any.

        If it can send nothing, it waits up to `timeout` for a frame from the server, and retries.
        """
        self._read(0)
        return self._send_frames() or (self._read(timeout) and self._send_frames())

    def run_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert time.monotonic() < deadline, "the condition never came true"
            self.step(0.01)

    def _send_frames(self):
        sent = False
        for stream, rest in list(self._unsent.items()):
            room = min(self._server_window + self._credit[stream], self._credit[0], LARGEST_FRAME)
            if not rest or stream in self.ended:
                del self._unsent[stream]
            elif room > 0:
                frame, self._unsent[stream] = rest[:room], rest[room:]
                self._write(DATA, 0, stream, frame)
                self._credit.subtract({0: len(frame), stream: len(frame)})
                sent = True
            while self._unsent and self._credit[0] <= 0 and not self.closed:
                assert self._read(PATIENCE_SECONDS), "the connection's window stayed shut"
        return sent

    def _write(self, kind, flags, stream, payload=b""):
        header = len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream)
        self._socket.sendall(header + payload)

    def _read(self, timeout):
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        if self.closed or not poll.poll(timeout * 1000):
            return False
        try:
            data = self._socket.recv(2**20)
        except ConnectionResetError:
            data = b""
        self.closed = not data
        data, start = self._unparsed + data, 0
        while (end := start + 9 + int.from_bytes(data[start : start + 3], "big")) <= len(data):
            self._take(*struct.unpack_from(">BBI", data, start + 3), data[start + 9 : end])
            start = end
        self._unparsed = data[start:]
        return True

    def _take(self, kind, flags, stream, payload):
        if kind == DATA:
            self.answered.add(stream)
        elif kind == RESET or (kind == HEADERS and flags & END_STREAM):
            self.ended.add(stream)
        elif kind == WINDOW_UPDATE:
            self._credit[stream] += int.from_bytes(payload, "big")
        elif kind == GOAWAY:
            self.farewell = payload[8:].decode()
        elif kind == PING and flags & ACK:
            self.pongs += 1
        elif kind == PING:
            self._write(PING, ACK, 0, payload)
        elif kind == SETTINGS and not flags & ACK:
            settings = dict(struct.iter_unpack(">HI", payload))
            self._server_window = settings.get(
                INITIAL_WINDOW_SIZE, self._server_window or DEFAULT_WINDOW
            )
            self._write(SETTINGS, ACK, 0)
