"""Clients that stall, trickle, never read or vanish, and the slow or idle ones that may stay.

The server takes 20 s to cut a client off, so all cases wait together, each on its own server. A
case is a generator: it sets up its client, yields, and then checks what the server did.
"""

import contextlib
import threading

import grpc
import pytest

from support.http2 import BareConnection, stream_message
from support.peer import Peer
from support.pressure import (
    KIB,
    METRICS,
    MIB,
    answered,
    assert_downloaded,
    download,
    held_bytes,
    numbered,
    upload,
    wait_until,
    wait_until_idle,
)
from support.relay import Relay
from support.scrape import scrape
from support.server_process import PATIENCE_SECONDS
from support.service import SERVICE_NAME, Result, Service

FLAGS = [METRICS, f"--memory_budget_bytes={128 * MIB}"]
# A deadline longer than the test's timeout, so that only the server ends a call.
FOREVER = 2 * PATIENCE_SECONDS


def assert_upload_is_cut_off(server, relay, call):
    wait_until_idle(server)
    relay.up.open()
    assert call.code().name == "DEADLINE_EXCEEDED"
    assert "stalled" in call.details()


def assert_stream_is_cut_off(server, relay, stream):
    wait_until_idle(server)
    relay.up.open()
    assert stream.status == "DEADLINE_EXCEEDED"
    assert "stalled" in stream.details


def an_upload_that_stops(server, relay, per_second=0):
    with Peer(relay.address) as peer:
        relay.up.allow(4 * MIB, per_second)
        call = peer.start(upload(8 * MIB), FOREVER)
        wait_until(lambda: 3 * MIB < held_bytes(server) < 5 * MIB)
        yield
        assert_upload_is_cut_off(server, relay, call)
        assert peer.start(upload(8 * MIB)).code().name == "OK"


def an_upload_that_trickles(server, relay):
    yield from an_upload_that_stops(server, relay, per_second=KIB)


def a_stream_that_stops_in_mid_message(server, relay, per_second=0):
    with Peer(relay.address) as peer:
        stream = peer.stream(FOREVER)
        assert stream.ask(numbered(1)).output == [1]
        # Bytes of other calls on the connection must not hide that the stream has stalled.
        peer.start(numbered(2)).result()
        relay.up.allow(4 * MIB, per_second)
        stream.send(upload(8 * MIB))
        wait_until(lambda: 3 * MIB < held_bytes(server) < 5 * MIB)
        yield
        assert_stream_is_cut_off(server, relay, stream)


def a_stream_that_trickles(server, relay):
    yield from a_stream_that_stops_in_mid_message(server, relay, per_second=KIB)


def a_call_that_never_sends_its_request(server, relay):
    over = threading.Event()
    with Peer(relay.address) as peer, contextlib.ExitStack() as stack:
        stack.callback(over.set)
        method = peer.channel.stream_unary(f"/{SERVICE_NAME}/Compute")
        call = method.future(iter(over.wait, True), timeout=FOREVER)
        yield
        wait_until(call.done)
        assert_upload_is_cut_off(server, relay, call)


def a_response_that_is_never_read(server, relay):
    with Peer(relay.address) as peer:
        call = peer.start_unread(download(8 * MIB), FOREVER)
        wait_until(lambda: 8 * MIB < held_bytes(server) < 9 * MIB)
        yield
        wait_until_idle(server)
        with pytest.raises(grpc.RpcError) as error:
            list(call)
        assert error.value.code().name == "CANCELLED"
        assert "behind in reading" in error.value.details()
        assert peer.start(numbered(1)).code().name == "OK"


def a_stream_that_is_never_read(server, relay):
    with Peer(relay.address) as peer:
        stream = peer.stream(FOREVER)
        stream.send(download(4 * MIB), times=100)
        wait_until(lambda: held_bytes(server) > 40 * MIB)
        yield
        wait_until_idle(server)
        assert answered(server, "ComputeStream", "OK") < 16
        assert (stream.rest(), stream.status) == ([], "CANCELLED")
        assert "behind in reading" in stream.details


def a_client_that_vanishes_before_its_response(server, relay):
    with Service(relay.address) as service:
        # Its window is wide, so the response gets as far as the socket, and blocks that.
        service.call(download(16 * MIB))
        relay.down.shut()
        call = service.start(download(32 * MIB))
        wait_until(lambda: answered(server, "Compute") == 2)
        relay.up.shut()
        yield
        wait_until_idle(server)
        wait_until(lambda: scrape(server)["spectrad_connections"] == 0)
        call.cancel()


def a_slow_upload(server, relay):
    with Peer(relay.address) as peer:
        relay.up.allow(0, then_per_second=64 * KIB)
        call = peer.start(upload(8 * MIB), FOREVER)
        yield
        relay.up.open()
        assert call.code().name == "OK", call.details()


def a_slow_stream(server, relay):
    with Peer(relay.address) as peer:
        relay.up.allow(0, then_per_second=64 * KIB)
        stream = peer.stream(FOREVER)
        stream.send(upload(8 * MIB))
        yield
        relay.up.open()
        assert stream.receive().output.shape == (2048, 1)


def a_slow_reader(server, relay):
    with Service(relay.address) as service:
        relay.down.allow(0, then_per_second=256 * KIB)
        call = service.start(download(32 * MIB))
        yield
        relay.down.open()
        assert_downloaded(Result.of(download(32 * MIB), call.result()), 32 * MIB)


def idle_streams(server, relay):
    with Peer(relay.address) as peer:
        unused, used = peer.stream(FOREVER), peer.stream(FOREVER)
        used.ask(upload(4 * MIB))
        # Other calls' uploads, finished or not, must not make an idle stream look stalled.
        peer.start(upload(4 * MIB)).result()
        relay.up.hold_up_upload(2 * MIB)
        abandoned = peer.start(upload(4 * MIB))
        wait_until(lambda: held_bytes(server) > 1.5 * MIB)
        abandoned.cancel()
        relay.up.open()
        yield
        for stream in unused, used:
            assert stream.ask(numbered(1)).output == [1]


def idle_streams_whose_headers_add_up(server, relay):
    with BareConnection(relay.address) as connection:
        connection.open_streams(1000)
        yield
        connection.send(stream_message(numbered(1)))
        connection.run_until(lambda: len(connection.answered | connection.ended) == 1000)
        assert not connection.ended


LEFT_ALONE = [
    idle_streams,
    idle_streams_whose_headers_add_up,
    a_slow_upload,
    a_slow_stream,
    a_slow_reader,
]
CUT_OFF = [
    an_upload_that_stops,
    an_upload_that_trickles,
    a_stream_that_stops_in_mid_message,
    a_stream_that_trickles,
    a_call_that_never_sends_its_request,
    a_response_that_is_never_read,
    a_stream_that_is_never_read,
    a_client_that_vanishes_before_its_response,
]


def test_stalled_clients_are_cut_off_and_slow_or_idle_ones_are_not(start_server, subtests):
    with contextlib.ExitStack() as stack:
        running = {}
        for case in LEFT_ALONE + CUT_OFF:
            server = start_server(*FLAGS, device="cpu", wrap=False)
            relay = stack.enter_context(Relay(server.address))
            running[case] = stack.enter_context(contextlib.closing(case(server, relay)))
            next(running[case])
        # The LEFT_ALONE cases start first and are checked last, so they outlast the timeout.
        for case in CUT_OFF + LEFT_ALONE:
            with subtests.test(case.__name__):
                next(running[case], None)


@pytest.mark.parametrize("streaming", [False, True], ids=["unary", "stream"])
def test_a_broken_connection_gives_its_memory_back(start_server, streaming):
    server = start_server(*FLAGS)
    with Relay(server.address) as relay, Peer(relay.address) as peer:
        send = peer.stream().send if streaming else peer.start_unread
        send(download(8 * MIB))
        wait_until(lambda: held_bytes(server) > 8 * MIB)
        relay.up.hold_up_upload(4 * MIB)
        send(upload(8 * MIB))
        wait_until(lambda: held_bytes(server) > 11 * MIB)
        relay.reset()
        wait_until_idle(server)
        wait_until(lambda: scrape(server)["spectrad_connections"] == 0)


def test_stalled_uploads_hold_only_the_share_for_arriving_bytes(start_server):
    server = start_server(*FLAGS)
    with contextlib.ExitStack() as stack:
        calls, relays = [], []
        for _ in range(8):
            relays.append(stack.enter_context(Relay(server.address)))
            relays[-1].up.allow(12 * MIB)
            calls.append(stack.enter_context(Peer(relays[-1].address)).start(upload(16 * MIB)))
        # A quarter of the budget and 8 MiB have room for three of them.
        wait_until(lambda: answered(server, "Compute", "UNAVAILABLE") >= 5)
        assert held_bytes(server) < 48 * MIB

        # Once they have paused, they give way to an upload that moves.
        peer = stack.enter_context(Peer(server.address))
        wait_until(lambda: peer.start(upload(32 * MIB)).code() == grpc.StatusCode.OK)
        assert answered(server, "Compute", "DEADLINE_EXCEEDED") == 0
