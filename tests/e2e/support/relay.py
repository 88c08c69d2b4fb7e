"""A loopback TCP relay that can stop forwarding, as a frozen client or a dead link would."""

import contextlib
import math
import socket
import struct
import threading


class Valve:
    """One direction of a relay. It starts open."""

    def __init__(self):
        self._changed = threading.Condition()
        self._allowance = math.inf
        self._then_per_second = 0

    def allow(self, count, then_per_second=0):
        """Lets this many more bytes through at once, and the rest at the given rate."""
        with self._changed:
            self._allowance, self._then_per_second = count, then_per_second
            self._changed.notify_all()

    def hold_up_upload(self, count):
        """Lets this many more bytes through at once, and then a trickle.

        A busy server can miss the first bytes of an upload in its metrics. The trickle makes up
        for them.
        """
        self.allow(count, then_per_second=256 << 10)

    def shut(self):
        self.allow(0)

    def open(self):
        self.allow(math.inf)

    def forward(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                while data:
                    count = self._take(len(data))
                    sink.sendall(data[:count])
                    data = data[count:]
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def _take(self, wanted):
        with self._changed:
            while self._allowance == 0:
                if not self._changed.wait(0.25):
                    self._allowance += self._then_per_second // 4
            count = min(wanted, self._allowance)
            self._allowance -= count
            return count


class Relay:
    """A context manager that joins the first connection to `address` to the server.

    `up` is the valve towards the server, and `down` the one from it.
    """

    def __init__(self, server_address):
        self.up, self.down = Valve(), Valve()
        host, _, port = server_address.rpartition(":")
        self._target = (host, int(port))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._sockets = [self._listener]
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self.reset()

    def reset(self):
        """Resets the connection, and drops the bytes that are in transit."""
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                each.shutdown(socket.SHUT_RDWR)
        self.up.open()
        self.down.open()
        self._thread.join()
        for each in self._sockets:
            each.close()

    def _run(self):
        with contextlib.suppress(OSError):
            client, _ = self._listener.accept()
            server = socket.socket()
            self._sockets += [client, server]
            # Keep the buffer small, so that the server soon blocks when the valve is shut.
            server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
            server.connect(self._target)
            for each in client, server:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            down = threading.Thread(target=self.down.forward, args=[server, client], daemon=True)
            down.start()
            self.up.forward(client, server)
            down.join()
