"""Asks a server over gRPC for the secrets that open its local socket."""

import dataclasses
import ipaddress
import os
import pickle
import socket
import subprocess
import sys
import time

from spectrad import _fork, _wire
from spectrad._address import Address
from spectrad._connection import Connection
from spectrad._errors import Error
from spectrad._grpc_calls import Rpc

_ASK_SECONDS = 20.0
_PROXY_VARIABLES = ("grpc_proxy", "https_proxy", "http_proxy")

_PROGRAM = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
import spectrad._grants
spectrad._grants.ask_for_parent()
"""


@dataclasses.dataclass(frozen=True, repr=False)
class Grant:
    # In the abstract namespace.
    socket: str
    client_secret: bytes
    server_secret: bytes


def on_this_host(address: Address) -> str | None:
    """The address for ShareMemory, if it leads to one server on this host, past no proxy."""
    if address.unix_path:
        return f"unix:{address.unix_path}"
    if address.host is None or (address.may_use_proxy and any(map(os.getenv, _PROXY_VARIABLES))):
        return None
    if address.host.lower() == "localhost":
        return f"localhost:{address.port}"
    try:
        found = socket.getaddrinfo(address.host, 0, type=socket.SOCK_STREAM)
        ((family, *_, own),) = set(found)
        # Only an address of this host can be bound.
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.bind(own)
        ip = ipaddress.ip_address(own[0])
    except (OSError, ValueError):
        return None
    return f"[{ip}]:{address.port}" if ip.version == 6 else f"{ip}:{address.port}"


def ask(connection: Connection, dialled: str) -> Grant | None:
    """Blocks. None if the server will not share memory with this client. Raises Error."""
    if _fork.grpc_is_inherited():
        return _ask_in_new_process(connection, dialled)
    request = _wire.encode("ShareMemoryRequest", {"address": dialled})
    try:
        response = Rpc(connection, "ShareMemory", request, time.monotonic() + _ASK_SECONDS).run()
    except Error as error:
        if error.code == "UNIMPLEMENTED":
            return None
        raise
    told = _wire.parse("ShareMemoryResponse", response)
    if not (told.socket and told.server_secret):
        return None
    return Grant(told.socket, told.client_secret, told.server_secret)


def _ask_in_new_process(connection: Connection, dialled: str) -> Grant | None:
    """The credentials and the secrets go through pipes, where no other process sees them."""
    # In a frozen program, the executable is the program itself.
    if not sys.executable or getattr(sys, "frozen", False):
        return None
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", _PROGRAM],
            input=pickle.dumps(sys.path) + pickle.dumps((connection, dialled)),
            capture_output=True,
            timeout=2 * _ASK_SECONDS,
        )
        # Whatever its start-up printed comes first.
        outcome: Grant | Error | None = pickle.loads(
            bytes.fromhex(done.stdout.split()[-1].decode())
        )
    except (OSError, subprocess.SubprocessError, IndexError, ValueError, pickle.PickleError):
        return None
    if isinstance(outcome, Error):
        raise outcome
    return outcome


def ask_for_parent() -> None:
    """All that the new process does."""
    connection, dialled = pickle.load(sys.stdin.buffer)
    outcome: Grant | Error | None
    try:
        outcome = ask(connection, dialled)
    except Error as error:
        outcome = error
    print("", pickle.dumps(outcome).hex(), flush=True)
    os._exit(0)
