"""Thousands of streams: what they hold while idle, when they wake, and if nobody reads them."""

import contextlib

import numpy as np
import pytest

from support.http2 import BareConnection, stream_message
from support.peer import Peer
from support.pressure import (
    KIB,
    METRICS,
    MIB,
    assert_downloaded,
    download,
    held_bytes,
    numbered,
    resident_bytes,
    upload,
    wait_until,
)
from support.scrape import scrape
from support.service import Service, compute_request
from support.steps import top_k


@pytest.fixture
def open_streams():
    """open_streams(server, count) gives connections with 500 streams each, until the test ends."""
    with contextlib.ExitStack() as stack:

        def open_them(server, count, **options):
            connections = []
            for _ in range(count // 500):
                connections.append(stack.enter_context(BareConnection(server.address, **options)))
                connections[-1].open_streams(500)
                opened = 500 * len(connections)
                wait_until(lambda opened=opened: scrape(server)["spectrad_streams"] == opened)
            return connections

        yield open_them


def test_idle_streams_leave_others_their_streams_and_their_large_requests(
    start_server, open_streams
):
    server = start_server(METRICS, "--memory_budget_bytes=2GiB")
    connections = open_streams(server, 5000)
    assert held_bytes(server) < 128 * MIB

    # An idle stream holds no more memory after it has served a request.
    for connection in connections:
        connection.send(stream_message(numbered(1)))
        connection.run_until(lambda connection=connection: len(connection.answered) == 500)
    wait_until(lambda: held_bytes(server) < 128 * MIB)

    with Peer(server.address) as peer, Service(server.address) as service:
        assert peer.stream().ask(numbered(7)).output == [7]
        assert service.call(upload(200 * MIB)).output.shape == (200 * 256, 1)
        assert scrape(server)["spectrad_streams"] == 5001
    wait_until(lambda: scrape(server)["spectrad_streams"] == 5000)


def peak_while_sending(server, connections):
    """Sends until flow control blocks every stream. Returns the server's peak resident memory."""
    peak = resident_bytes(server)
    while any(sum(each.step(timeout) for each in connections) for timeout in [0, 0.1]):
        peak = max(peak, resident_bytes(server))
    return peak


WAKINGS = {
    # 2,000 streams send 1 GiB or more, and take no response.
    "all upload at once": [upload(512 * KIB)],
    "behind a response": [numbered(1), upload(512 * KIB)],
    "into their windows": [download(128 * KIB)] * 2 + [upload(32 * KIB)] * 20,
    "only failures": [compute_request(np.ones(4 * KIB, "f4"), top_k(-1))] * 40,
}


@pytest.mark.unsanitized
@pytest.mark.parametrize("waking", WAKINGS)
def test_resident_memory_stays_near_the_budget_when_streams_send_and_never_read(
    start_server, open_streams, waking
):
    budget = 256 * MIB
    server = start_server(METRICS, f"--memory_budget_bytes={budget}", device="cpu")
    idle = resident_bytes(server)
    connections = open_streams(server, 2000, window=0)
    data = b"".join(map(stream_message, WAKINGS[waking]))
    for connection in connections:
        connection.send(data)
    peak = peak_while_sending(server, connections)
    assert peak - idle < budget + 128 * MIB

    # The server was full, and ended some of them.
    assert any(connection.ended for connection in connections)
    with Peer(server.address) as peer:
        assert peer.stream().ask(numbered(7)).output == [7]


@pytest.mark.unsanitized
def test_idle_streams_do_not_hide_the_uploads_beside_them(start_server, open_streams):
    budget = 256 * MIB
    server = start_server(METRICS, f"--memory_budget_bytes={budget}", device="cpu")
    idle = resident_bytes(server)
    connections = open_streams(server, 5000)
    data = stream_message(upload(budget // 4))
    for connection in connections:
        connection.send(data, streams=1)
    peak = peak_while_sending(server, connections)
    assert any(connection.ended for connection in connections)
    assert peak - idle < budget + 64 * MIB


def test_the_oldest_stream_gets_through_a_flood_of_its_own_connection(start_server):
    server = start_server("--memory_budget_bytes=64MiB")
    with BareConnection(server.address) as connection:
        connection.open_streams(8)
        connection.send(stream_message(upload(12 * MIB)))
        connection.run_until(lambda: len(connection.answered | connection.ended) == 8)
        assert (connection.answered, len(connection.ended)) == ({1}, 7)


def test_a_stream_holds_its_window_only_from_its_first_pause_until_it_is_idle(start_server):
    server = start_server(METRICS, "--memory_budget_bytes=4GiB")
    with Peer(server.address) as peer:
        stream = peer.stream()
        stream.send(download(32 * MIB), times=3)
        wait_until(lambda: held_bytes(server) > (2 * 32 + 8) * MIB)
        for _ in range(3):
            assert_downloaded(stream.receive(), 32 * MIB)
        wait_until(lambda: 0 < held_bytes(server) < 32 * KIB)
