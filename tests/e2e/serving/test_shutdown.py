"""What SIGTERM does to health, to accepted work and to open streams.

An unread response keeps a server draining for as long as a test needs.
"""

import os
import queue
import signal
import time

import grpc
import numpy as np
import pytest

from support.batching import busy_work
from support.peer import Peer
from support.pressure import (
    ANY_COST,
    KIB,
    METRICS,
    MIB,
    answered,
    assert_downloaded,
    download,
    endless,
    held_bytes,
    numbered,
    received_bytes,
    upload,
    wait_until,
    wait_until_busy,
)
from support.relay import Relay
from support.server_process import PATIENCE_SECONDS
from support.service import Result, Service
from support.steps import fft
from support.wire import field

HEALTH = "/grpc.health.v1.Health"
SERVING, NOT_SERVING = field(1, 1), field(1, 2)
# This is longer than any test waits, so a server that waits for all of it fails the test.
LONG_DRAIN = "--drain_timeout=1h"
GAVE_UP = "cancelling the calls that are still open"


def health_of(peer):
    return peer.channel.unary_unary(f"{HEALTH}/Check")(b"", timeout=PATIENCE_SECONDS)


def begin_drain(server):
    with Peer(server.address) as peer:
        assert health_of(peer) == SERVING
        os.kill(server.pid, signal.SIGTERM)
        wait_until(lambda: health_of(peer) == NOT_SERVING)


def assert_ends_quietly(server):
    assert server.wait() == 0
    assert GAVE_UP not in server.stderr


@pytest.fixture
def stopping(start_server):
    return start_server(METRICS, ANY_COST, LONG_DRAIN)


@pytest.fixture
def peer(stopping):
    with Peer(stopping.address) as connection:
        yield connection


def leave_unread(server, peer):
    call = peer.start_unread(download(MIB))
    wait_until(lambda: answered(server, "Compute", "OK") > 0)
    return call


def test_health_fails_and_new_calls_are_refused_until_the_last_response_is_read(stopping, peer):
    unread = leave_unread(stopping, peer)
    begin_drain(stopping)
    with Peer(stopping.address) as newcomer:
        for client in peer, newcomer:
            assert health_of(client) == NOT_SERVING
            call = client.start(numbered(1))
            assert call.code().name == "UNAVAILABLE"
            assert "stopping" in call.details()
            # Another server can be tried at once.
            assert "grpc-retry-pushback-ms" not in dict(call.trailing_metadata())
            assert client.stream().status == "UNAVAILABLE"
    (response,) = unread
    assert_downloaded(Result.of(download(MIB), response), MIB)
    assert_ends_quietly(stopping)


def test_a_watcher_of_health_is_told_and_does_not_hold_the_server(stopping, peer):
    watch = peer.channel.unary_stream(f"{HEALTH}/Watch")(b"", timeout=PATIENCE_SECONDS)
    assert next(watch) == SERVING
    os.kill(stopping.pid, signal.SIGTERM)
    assert next(watch) == NOT_SERVING
    assert watch.code().name == "UNAVAILABLE"
    assert_ends_quietly(stopping)


def test_a_late_watcher_is_told_once_and_then_made_to_back_off(stopping, peer):
    """gRPC's clients restart a watch without a pause if it had a message."""
    unread = leave_unread(stopping, peer)
    begin_drain(stopping)
    wait_until(lambda: peer.start(numbered(1)).code().name == "UNAVAILABLE")
    watch = peer.channel.unary_stream(f"{HEALTH}/Watch")
    first = watch(b"", timeout=PATIENCE_SECONDS)
    assert next(first) == NOT_SERVING
    assert first.code().name == "UNAVAILABLE"
    with pytest.raises(grpc.RpcError, match="stopping"):
        next(watch(b"", timeout=PATIENCE_SECONDS))
    assert len(list(unread)) == 1
    assert_ends_quietly(stopping)


def test_during_the_drain_delay_health_fails_but_calls_are_served(start_server):
    server = start_server("--drain_delay=1h")
    with Peer(server.address) as peer:
        watch = peer.channel.unary_stream(f"{HEALTH}/Watch")(b"", timeout=PATIENCE_SECONDS)
        assert next(watch) == SERVING
        begin_drain(server)
        assert next(watch) == NOT_SERVING
    with Service(server.address) as newcomer:
        assert newcomer.run(np.ones(4), fft()).output.tolist() == [4, 0, 0, 0]
    os.kill(server.pid, signal.SIGTERM)
    assert_ends_quietly(server)


def test_the_server_stops_by_itself_after_the_drain_delay(start_server):
    server = start_server("--drain_delay=300ms")
    os.kill(server.pid, signal.SIGTERM)
    assert_ends_quietly(server)


def test_accepted_work_is_finished(stopping, peer):
    request = busy_work(64)
    calls = [peer.start(request) for _ in range(16)]
    wait_until(lambda: received_bytes(stopping, "Compute") == len(calls) * request.ByteSize())
    os.kill(stopping.pid, signal.SIGTERM)
    for call in calls:
        assert Result.of(request, call.result()).output == pytest.approx(np.ones([64, 1]))
    assert_ends_quietly(stopping)


def test_an_upload_that_has_begun_is_finished(stopping):
    with Relay(stopping.address) as relay, Peer(relay.address) as peer:
        relay.up.hold_up_upload(2 * MIB)
        call = peer.start(upload(4 * MIB))
        wait_until(lambda: held_bytes(stopping) > MIB)
        begin_drain(stopping)
        relay.up.open()
        assert call.code().name == "OK"
        assert_ends_quietly(stopping)


def test_a_response_that_has_left_the_server_still_reaches_a_slow_client(stopping):
    with Relay(stopping.address) as relay, Service(relay.address) as service:
        service.call(download(4 * MIB))
        relay.down.allow(0, then_per_second=768 * KIB)
        call = service.start(download(MIB))
        wait_until(lambda: answered(stopping, "Compute", "OK") == 2)
        os.kill(stopping.pid, signal.SIGTERM)
        # Keep sending. If the server closed its socket early, these bytes would reset the
        # connection, and the rest of the response would be lost.
        later = []
        while not call.done():
            later.append(service.start(numbered(1)))
            time.sleep(0.1)
        assert_downloaded(Result.of(download(MIB), call.result()), MIB)
        assert_ends_quietly(stopping)


def test_a_stream_answers_what_it_has_accepted_and_then_ends(stopping, peer):
    stream = peer.stream()
    stream.send(download(MIB), times=8)
    wait_until(lambda: answered(stopping, "ComputeStream") == 8)
    begin_drain(stopping)
    results = stream.rest()
    assert len(results) == 8
    for result in results:
        assert_downloaded(result, MIB)
    assert (stream.status, stream.details) == ("UNAVAILABLE", "the server is stopping; try another")
    assert_ends_quietly(stopping)


def test_a_stream_in_full_flow_ends_without_a_gap(stopping, peer):
    stream = peer.stream()
    for n in range(5000):
        stream.send(numbered(n))
    results = [stream.receive()]
    os.kill(stopping.pid, signal.SIGTERM)
    results += stream.rest()
    assert [result.output.item() for result in results] == list(range(len(results)))
    assert stream.status == "UNAVAILABLE"
    assert_ends_quietly(stopping)


def test_idle_streams_and_silent_connections_do_not_hold_the_server(stopping, peer):
    stream = peer.stream()
    stream.ask(numbered(1))
    questions = peer.channel.stream_stream(
        "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
    )
    outbox = queue.SimpleQueue()
    outbox.put(field(7, b""))
    reflection = questions(iter(outbox.get, None), timeout=PATIENCE_SECONDS)
    next(reflection)
    with Relay(stopping.address) as relay, Peer(relay.address) as silent:
        silent.stream().ask(numbered(1))
        relay.up.shut()
        relay.down.shut()
        assert stopping.stop() == 0
    outbox.put(None)
    assert (stream.rest(), stream.status) == ([], "UNAVAILABLE")
    assert_ends_quietly(stopping)


@pytest.mark.parametrize("timeout", ["0", "200ms"])
def test_work_that_outlasts_the_drain_timeout_is_cancelled(start_server, timeout):
    server = start_server(METRICS, ANY_COST, f"--drain_timeout={timeout}")
    with Peer(server.address) as peer:
        leave_unread(server, peer)
        running = peer.start(endless())
        wait_until_busy(server)
        assert server.stop() == 0
        assert GAVE_UP in server.stderr
        assert running.code().name in ("UNAVAILABLE", "CANCELLED")


@pytest.mark.parametrize("second", [signal.SIGTERM, signal.SIGINT], ids=["term", "int"])
def test_a_second_signal_ends_the_wait(stopping, peer, second):
    stream = peer.stream()
    stream.send(endless())
    wait_until_busy(stopping)
    begin_drain(stopping)
    assert stopping.stop(second) == 0
    assert GAVE_UP in stopping.stderr
    assert stream.status in ("UNAVAILABLE", "CANCELLED")
