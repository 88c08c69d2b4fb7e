"""Fixtures for the tests of the Python client."""

import concurrent.futures
import contextlib
import functools
import socket
import types

import grpc
import pytest
import spectrad
from spectrad.v1 import spectral_pb2_grpc

from support.pressure import METRICS
from support.python_fakes import BlockingAdapter, FakeServer
from support.server_process import PATIENCE_SECONDS


@pytest.fixture(params=["Client", "AsyncClient"])
def dial(request):
    """As `connect`, but the test runs on Client and on AsyncClient."""
    with contextlib.ExitStack() as stack:

        def dial(address, timeout=PATIENCE_SECONDS, **options):
            client = getattr(spectrad, request.param)(address, timeout=timeout, **options)
            client = client if request.param == "Client" else BlockingAdapter(client)
            stack.callback(client.close)
            return client

        yield dial


@pytest.fixture(params=[True, False], ids=["shared memory", "gRPC"])
def either(request, dial):
    """As `dial`, but the test also runs on both transports."""
    return functools.partial(dial, shared_memory=request.param)


@pytest.fixture
def restartable(start_server):
    """A `server` with metrics at an `address`, where `start(*flags, **options)` runs the next."""
    with socket.socket() as holder:
        # Keeps the port from others while the server is away.
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        place = types.SimpleNamespace(address=f"127.0.0.1:{holder.getsockname()[1]}")

        def start(*flags, **options):
            place.server = start_server(METRICS, *flags, listen=place.address, **options)
            return place.server

        place.start = start
        start()
        yield place


@pytest.fixture
def fake_server():
    fake_server = FakeServer()
    with concurrent.futures.ThreadPoolExecutor(12) as pool:
        server = grpc.server(
            pool, options=[("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", -1)]
        )
        spectral_pb2_grpc.add_SpectralServiceServicer_to_server(fake_server, server)
        fake_server.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        yield fake_server
        server.stop(0).wait()
