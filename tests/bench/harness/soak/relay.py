"""Makes a well-behaved client misbehave, by standing between it and the server."""

import contextlib
import enum
import select
import socket
import struct
import threading


class Trouble(enum.Enum):
    # The server gets no more of what the client sends.
    STALL = enum.auto()
    # What the server sends stays in its socket.
    DEAFEN = enum.auto()
    # Both sides get a TCP reset.
    VANISH = enum.auto()


class Relay:
    """A context manager that carries one connection, in trouble once `after` bytes have crossed."""

    def __init__(self, server: str, trouble: Trouble, after: int) -> None:
        host, _, port = server.rpartition(":")
        self._server = host, int(port)
        self._trouble = trouble
        self._bytes_left = after
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._over = threading.Event()
        self._hearing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> "Relay":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._over.set()
        self._thread.join()
        self._listener.close()

    def hear_again(self) -> None:
        """Ends DEAFEN."""
        self._hearing.set()

    def _run(self) -> None:
        while not select.select([self._listener], [], [], 0.05)[0]:
            if self._over.is_set():
                return
        with (
            contextlib.suppress(OSError),
            self._listener.accept()[0] as client,
            socket.socket() as server,
        ):
            # A client that connects again is refused.
            self._listener.close()
            # A buffer of fixed size, which cannot grow to take in all that the server sends.
            server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 256 << 10)
            for side in client, server:
                side.settimeout(10)
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self._trouble is Trouble.VANISH:
                    side.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            server.connect(self._server)
            self._carry(client, server)

    def _carry(self, client: socket.socket, server: socket.socket) -> None:
        while not self._over.is_set():
            trouble = self._trouble if self._bytes_left <= 0 else None
            if trouble is Trouble.VANISH:
                return
            deaf = trouble is Trouble.DEAFEN and not self._hearing.is_set()
            for source in select.select([client] if deaf else [client, server], [], [], 0.05)[0]:
                data = source.recv(64 << 10)
                if not data:
                    return
                self._bytes_left -= len(data)
                if source is server:
                    client.sendall(data)
                elif trouble is not Trouble.STALL:
                    server.sendall(data)
