"""More connections than the server has descriptors or memory for, and their pings."""

import contextlib
import resource
import select
import socket
import struct
import time

import pytest

from support.certificates import Authority
from support.http2 import BareConnection
from support.peer import Peer
from support.pressure import KIB, METRICS, MIB, answered, download, numbered, upload, wait_until
from support.scrape import scrape
from support.server_process import PATIENCE_SECONDS
from support.service import Service
from support.wire import field

SOCKETS = 400

pytestmark = pytest.mark.skipif(
    resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 2 * SOCKETS, reason="too few descriptors"
)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def start_limited(start_server):
    """A server with these limits on open files. A GPU would take an unknown number of them."""
    return lambda soft, hard: start_server(
        METRICS, device="cpu", wrap=False, descriptors=(soft, hard)
    )


def open_sockets(stack, server, count):
    address = tuple(server.address.split(":"))
    return [
        stack.enter_context(socket.create_connection(address, PATIENCE_SECONDS))
        for _ in range(count)
    ]


def is_closed(connection):
    """Whether the server has closed the socket. Drops what the server has sent."""
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    with contextlib.suppress(ConnectionResetError):
        while poll.poll(0):
            if not connection.recv(4096):
                return True
        return False
    return True


def assert_healthy(server, credentials=None):
    with Service(server.address, credentials) as service:
        assert service.call_with_bytes("Check", b"", "grpc.health.v1.Health") == field(1, 1)


def test_the_soft_limit_on_descriptors_is_no_limit(start_limited, stack):
    server = start_limited(128, 2 * SOCKETS)
    sockets = open_sockets(stack, server, SOCKETS)
    wait_until(lambda: scrape(server)["spectrad_connections"] == SOCKETS)
    with Service(server.address) as service:
        service.assert_serving()
    assert not any(map(is_closed, sockets))
    assert server.stderr == ""


def test_at_the_hard_limit_the_longest_idle_connections_are_closed(start_limited, stack):
    server = start_limited(256, 256)
    unread = stack.enter_context(Peer(server.address)).start_unread(download(MIB))
    wait_until(lambda: answered(server, "Compute") == 1)
    sockets = open_sockets(stack, server, SOCKETS)

    assert_healthy(server)
    with Service(server.address) as service:
        service.assert_serving()
    count = int(scrape(server)["spectrad_connections_closed_total"])
    # The server keeps about 80 descriptors, and the local socket has a quarter of the rest.
    assert SOCKETS - 256 < count < SOCKETS - 112
    wait_until(lambda: all(map(is_closed, sockets[:count])))
    assert not any(map(is_closed, sockets[count:]))
    # The oldest connection had a call in progress, so the server kept it.
    assert len(list(unread)) == 1
    (line,) = server.stderr.splitlines()
    assert "idle longest" in line
    assert "ulimit -Hn" in line


def test_a_connection_with_an_idle_stream_outlasts_those_without(start_limited, stack):
    server = start_limited(256, 256)
    stream = stack.enter_context(Peer(server.address)).stream()
    assert stream.ask(numbered(1)).output == [1]
    open_sockets(stack, server, 128)
    wait_until(lambda: scrape(server)["spectrad_connections"] == 129)
    # For its first second, a new connection is spared like one with a stream. Wait that out.
    time.sleep(1.1)
    open_sockets(stack, server, 128)
    assert_healthy(server)
    assert scrape(server)["spectrad_connections_closed_total"] > 0
    assert stream.ask(numbered(2)).output == [2]


def test_health_and_metrics_are_reachable_while_every_connection_is_busy(start_limited, stack):
    server = start_limited(112, 112)
    calls = []
    while answered(server, "Compute", "UNAVAILABLE") == 0:
        assert len(calls) < 112
        calls.append(stack.enter_context(Peer(server.address)).start_unread(download(256 * KIB)))
        wait_until(lambda: answered(server, "Compute") == len(calls))
    open_sockets(stack, server, 200)
    assert_healthy(server)
    assert "no connection is idle" in server.stderr

    late = stack.enter_context(Peer(server.address))
    refused = late.start(numbered(1))
    assert refused.code().name == "UNAVAILABLE"
    assert "no room for another connection" in refused.details()
    assert all(len(list(call)) == 1 for call in calls[:-1])
    wait_until(lambda: late.start(numbered(1)).code().name == "OK")


def test_a_hard_limit_that_leaves_no_room_stops_the_start(start_limited):
    with pytest.raises(AssertionError, match=r"ulimit -Hn\) is too low"):
        start_limited(64, 64)


def test_connections_count_in_the_budget_and_are_closed_at_their_share(
    start_server, stack, tmp_path
):
    # A TLS connection counts for 128 KiB. Connections may take 32 MiB, plus half of the 11 MiB
    # that this budget leaves for requests.
    authority = Authority(tmp_path)
    server = start_server(METRICS, "--memory_budget_bytes=16MiB", *authority.server.flags)
    open_sockets(stack, server, SOCKETS)
    wait_until(lambda: scrape(server)["spectrad_connections_closed_total"] >= SOCKETS - 300)
    samples = scrape(server)
    assert 37 * MIB < samples["spectrad_connection_bytes"] <= 37.5 * MIB
    assert samples["spectrad_memory_used_bytes"] > 37 * MIB
    assert "raise --memory_budget_bytes" in server.stderr
    with Service(server.address, authority.trust()) as service:
        assert service.call(upload(2 * MIB)).output.shape == (512, 1)


def test_the_read_buffer_that_an_upload_leaves_counts_until_its_connection_ends(start_server):
    server = start_server(METRICS)
    with Service(server.address) as service:

        def has_grown():
            service.call(upload(4 * MIB))
            return scrape(server)["spectrad_connection_bytes"] > 64 * KIB

        wait_until(has_grown)
    wait_until(lambda: scrape(server)["spectrad_connection_bytes"] == 0)


def test_connections_that_are_reset_at_once_leave_nothing_behind(start_limited):
    server = start_limited(128, 128)
    for _ in range(SOCKETS):
        with socket.create_connection(tuple(server.address.split(":"))) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    assert_healthy(server)
    wait_until(lambda: scrape(server)["spectrad_connections"] == 0)


def test_a_client_that_pings_too_often_is_told_so(server):
    with BareConnection(server.address) as connection:
        while connection.farewell is None:
            assert connection.pongs < 5
            pongs = connection.pongs
            connection.ping()
            connection.run_until(lambda pongs=pongs: connection.pongs > pongs or connection.closed)
        assert connection.farewell == "too_many_pings"
