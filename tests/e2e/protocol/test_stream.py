"""ComputeStream: order, failures, its ends, and flow control."""

import grpc
import numpy as np
import pytest
from spectrad.v1 import spectral_pb2 as pb

from support import tensors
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
    noise,
    numbered,
    resident_bytes,
    upload,
    wait_until,
    wait_until_busy,
    wait_until_idle,
)
from support.reference import assert_same_bits
from support.service import compute_request
from support.steps import elementwise, fft, multiply, peaks, top_k, welch
from support.wire import field

WINDOW_REQUESTS = 1024
WINDOW_BYTES = 64 * MIB


@pytest.fixture
def stream(server):
    with Peer(server.address) as peer:
        yield peer.stream()


def numbers_in(results):
    return [result.output.item() for result in results]


def code_of(failure):
    return next(code.name for code in grpc.StatusCode if code.value[0] == failure.code)


def test_each_request_is_answered_before_the_next_is_sent(stream):
    assert numbers_in(stream.ask(numbered(n)) for n in range(20)) == list(range(20))


def test_more_requests_than_the_window_holds_are_answered_in_order(stream):
    count = WINDOW_REQUESTS + 500
    for n in range(count):
        stream.send(numbered(n))
    assert numbers_in(stream.receive() for _ in range(count)) == list(range(count))


def test_quick_responses_wait_behind_slow_and_large_ones(stream):
    for n in range(8):
        stream.send(busy_work(16))
        stream.send(numbered(n))
        stream.send(download(512 * KIB))
    for n in range(8):
        assert stream.receive().indices.shape == (16, 1)
        assert stream.receive().output == [n]
        assert_downloaded(stream.receive(), 512 * KIB)


def test_responses_have_the_same_bits_as_computes(stream, service):
    power = elementwise("power")
    requests = [
        compute_request(noise([1024]), fft()),
        compute_request(noise([300, 1024]), fft()),
        compute_request(noise([3, 39]).real, fft("rfft")),
        compute_request(noise([2, 4096]), welch(256), peaks(3)),
        compute_request(noise([4, 64]), multiply(noise([64], 1)), fft("ifft")),
        compute_request(noise([5, 64]), fft(), branches=[[top_k(2)], [power]]),
        compute_request(tensors.encode(noise([3, 8]), as_values=True), fft()),
        compute_request(tensors.encode(noise([3, 8]), column_major=True), fft()),
        compute_request(noise([0, 8]), fft()),
    ]
    for request in requests:
        stream.send(request, times=3)
    for expected in map(service.call, requests):
        for _ in range(3):
            assert_same_results(stream.receive(), expected)


def assert_same_results(result, expected):
    for name in "output", "indices", "positions":
        if getattr(expected, name) is None:
            assert getattr(result, name) is None
        else:
            assert_same_bits(getattr(result, name), getattr(expected, name))
    for pair in zip(result.branches, expected.branches, strict=True):
        assert_same_results(*pair)


@pytest.mark.parametrize(
    "bad",
    [
        compute_request(np.ones(4, "f4"), top_k(9)),
        compute_request(np.ones(4, "f4"), fft(lengths=[2**40])),
        pb.ComputeRequest(),
    ],
    ids=["invalid", "over a limit", "empty"],
)
def test_a_bad_request_fails_alone_and_as_it_would_in_compute(stream, service, bad):
    for request in numbered(1), bad, numbered(2):
        stream.send(request)
    stream.half_close()
    before, failure, after = stream.rest()
    assert numbers_in([before, after]) == [1, 2]
    assert stream.status == "OK"
    assert failure.message == service.assert_refuses(bad, code_of(failure))


@pytest.mark.parametrize("message", [b"", b"\xff\xff", field(1, numbered(1))[:-1], field(99, 1)])
def test_a_malformed_message_fails_alone(stream, message):
    assert code_of(stream.ask(message)) == "INVALID_ARGUMENT"
    assert stream.ask(numbered(1)).output == [1]


def test_a_message_far_over_the_limit_ends_the_stream(start_server):
    server = start_server(METRICS, f"--max_message_bytes={MIB}")
    with Peer(server.address) as peer:
        stream = peer.stream()
        assert "--max_message_bytes" in stream.ask(upload(MIB + 4 * KIB)).message
        stream.send(upload(2 * MIB))
        stream.send(numbered(1))
        assert stream.rest() == []
        assert stream.status == "RESOURCE_EXHAUSTED"
        wait_until_idle(server)
        assert peer.stream().ask(numbered(1)).output == [1]


@pytest.mark.parametrize("count", [0, 1, 100])
def test_a_half_close_ends_the_stream_once_all_is_answered(stream, count):
    stream.send(download(128 * KIB), times=count)
    stream.half_close()
    assert len(stream.rest()) == count
    assert stream.status == "OK"


def test_later_requests_run_beside_an_unfinished_one_and_a_cancel_drops_them_all(start_server):
    server = start_server(METRICS, ANY_COST)
    with Peer(server.address) as peer:
        stream, other = peer.stream(), peer.stream()
        stream.send(endless())
        stream.send(numbered(1), times=50)
        wait_until(lambda: answered(server, "ComputeStream", "OK") == 50)
        stream.cancel()
        wait_until(lambda: answered(server, "ComputeStream", "CANCELLED") == 1)
        assert other.ask(numbered(2)).output == [2]
        other.half_close()
        wait_until_idle(server)


def test_a_closed_connection_drops_its_streams_work(start_server):
    server = start_server(METRICS, ANY_COST)
    with Peer(server.address) as peer:
        peer.stream().send(endless())
        wait_until_busy(server)
    wait_until_idle(server)


def wait_until_blocked(server, peer, at_least):
    """How many of a stream's requests are answered by the time that it stops reading."""
    wait_until(lambda: answered(server, "ComputeStream") >= at_least)
    while True:
        count = answered(server, "ComputeStream")
        for n in range(20):
            peer.start(numbered(n)).result()
        if answered(server, "ComputeStream") == count:
            return count


@pytest.mark.parametrize(
    ("size", "window"), [(8 * KIB, WINDOW_REQUESTS), (2 * MIB, WINDOW_BYTES // (2 * MIB))]
)
def test_a_stream_whose_client_does_not_read_stops_at_its_window(start_server, size, window):
    server = start_server(METRICS, f"--memory_budget_bytes={1024 * MIB}")
    with Peer(server.address) as peer:
        stream = peer.stream()
        stream.send(download(size), times=window * 3 // 2)
        # The transport buffers a few small responses, which the server then counts as sent.
        assert wait_until_blocked(server, peer, window) <= window + 512 * KIB // size
        assert held_bytes(server) <= WINDOW_BYTES + 4 * MIB

        stream.half_close()
        for _ in range(window * 3 // 2):
            assert_downloaded(stream.receive(), size)
        assert (stream.rest(), stream.status) == ([], "OK")
        wait_until_idle(server)


@pytest.mark.unsanitized
def test_requests_that_a_stream_has_not_read_stay_in_the_client(start_server):
    server = start_server(METRICS, f"--memory_budget_bytes={1024 * MIB}")
    request = compute_request(noise([128, 1024]), fft())
    with Peer(server.address) as peer:
        peer.start(request).result()
        before = resident_bytes(server)
        peer.stream().send(request, times=1024)
        wait_until_blocked(server, peer, WINDOW_BYTES // (2 * MIB))
        assert resident_bytes(server) - before < 3 * WINDOW_BYTES


def test_a_stream_that_outgrows_its_share_of_the_budget_slows_down_and_loses_nothing(start_server):
    server = start_server(METRICS, f"--memory_budget_bytes={16 * MIB}")
    with Peer(server.address) as peer:
        stream = peer.stream()
        for _ in range(6):
            stream.send(download(4 * MIB))
            stream.send(download(MIB), times=2)
        wait_until(lambda: answered(server, "ComputeStream") >= 3)
        for size in [4 * MIB, MIB, MIB] * 6:
            assert_downloaded(stream.receive(), size)
