"""Clients of the local socket that are killed, send garbage or never read."""

import contextlib
import os
import select
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator

from harness import programs, servers
from harness.checked.case import padded
from harness.checked.client import PATIENCE_SECONDS
from harness.soak.stage import Stage

# Of docs/local-socket.md.
_HEADER = struct.Struct("<IHBBQQ")
_HELLO, _COMPUTE, _NEW_BUFFER, _LAST_KIND = 1, 4, 10, 12
# The server waits 20 s for a client.
_DEAF_SECONDS = 30

_VICTIM = """
import itertools, sys, numpy as np, spectrad

client = spectrad.Client(sys.argv[1], token=input())
x, out = np.ones((256, 1024), "c8"), client.empty((256, 1024), "c8")
print("calling", flush=True)
for turn in itertools.count():
    try:
        client.fft(x, out=out if turn % 2 else None)
    except spectrad.Error:
        pass
"""


def killed_clients(stage: Stage) -> None:
    command = [sys.executable, "-c", _VICTIM, f"local:{stage.setting.socket_path}"]
    env = os.environ | {"PYTHONPATH": str(programs.find("python"))}
    while stage.going():
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env
        ) as victim:
            try:
                print(stage.setting.credentials.token, file=victim.stdin, flush=True)
                if programs.first_line(victim):
                    stage.rest(stage.rng.uniform(0, 0.2))
                    stage.tally.chores["local clients killed"] += 1
            finally:
                victim.kill()
        stage.rest(2)


def _frame(kind: int, call: int, body: bytes = b"", *places: int, outputs: int = 0) -> bytes:
    """`places` has three numbers for each."""
    header = _HEADER.pack(len(body), kind, len(places) // 3 - outputs, outputs, call, 0)
    return header + struct.pack(f"<{len(places)}Q", *places) + body


@contextlib.contextmanager
def _session(stage: Stage) -> Iterator[socket.socket]:
    """It has asked for buffer 1, of 1 MiB, unless the server was too full to admit it."""
    hello = servers.messages().LocalHello(token=stage.setting.credentials.token)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE_SECONDS)
        connection.connect(str(stage.setting.socket_path))
        _send(connection, _frame(_HELLO, 1, hello.SerializeToString()))
        select.select([connection], [], [], PATIENCE_SECONDS)
        _send(connection, _frame(_NEW_BUFFER, 2, b"", 1, 0, 1 << 20))
        yield connection


def _send(connection: socket.socket, data: bytes) -> None:
    """The server may end the connection at any time."""
    with contextlib.suppress(ConnectionError):
        connection.sendall(data)


def local_garbage(stage: Stage) -> None:
    """Frames of any kind with places that may be wrong, and last some bytes that are no frame."""
    rng, messages = stage.rng, servers.messages()
    source = {"dtype": "DTYPE_COMPLEX64", "shape": [1024], "place": 0}
    request = messages.ComputeRequest(input=source, steps=[{"fft": {}}]).SerializeToString()

    def place() -> list[int]:
        numbers = [1, rng.randrange(1 << 20), 8192]
        if rng.random() < 0.3:
            numbers[rng.randrange(3)] = rng.getrandbits(rng.choice([1, 21, 64]))
        return numbers

    def frame(call: int) -> bytes:
        body = request if rng.random() < 0.8 else rng.randbytes(rng.randrange(100))
        if rng.random() < 0.7:
            return _frame(_COMPUTE, call, body, *place(), *place(), outputs=1)
        return _frame(rng.randrange(_LAST_KIND + 2), call, body, *place())

    while True:
        with _session(stage) as connection:
            _send(connection, b"".join(map(frame, range(3, rng.randrange(100)))))
            stage.rest(rng.uniform(0, 0.01))
            _send(connection, rng.randbytes(rng.randrange(1000)))
        stage.tally.chores["local sessions of garbage"] += 1
        if not stage.rest(0.1):
            return


def _bytes_waiting(connection: socket.socket) -> int:
    """Reads until nothing more comes."""
    count = 0
    while select.select([connection], [], [], 0.5)[0] and (data := connection.recv(1 << 20)):
        count += len(data)
    return count


def not_reading_locally(stage: Stage) -> None:
    """Its answers are many times what a socket holds."""
    request = padded((2, 16), 4096, stage.rng.getrandbits(64)).request
    while stage.rest(0.1):
        with _session(stage) as connection:
            _send(connection, b"".join(_frame(_COMPUTE, call, request) for call in range(3, 100)))
            if not stage.rest(_DEAF_SECONDS):
                return
            ended = select.poll()
            ended.register(connection, select.POLLHUP)
            if ended.poll(0):
                stage.tally.chores["deaf local clients cut off"] += 1
            # An overloaded server may have sent mostly refusals, which the socket has room for.
            elif _bytes_waiting(connection) > 1 << 20:
                stage.tally.complain(f"the server kept answers unread for {_DEAF_SECONDS} s")
