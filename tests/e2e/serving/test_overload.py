"""The memory budget under more load than it holds: refusals, fairness and dropped work."""

import concurrent.futures
import contextlib
import queue
import time

import grpc
import pytest

from support.batching import busy_work
from support.http2 import BareConnection
from support.peer import Flood, Peer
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
    peak_resident_bytes,
    received_bytes,
    resident_bytes,
    upload,
    wait_until,
    wait_until_busy,
    wait_until_idle,
)
from support.reference import assert_same_bits
from support.relay import Relay
from support.scrape import scrape
from support.server_process import PATIENCE_SECONDS
from support.service import Result, compute_request
from support.steps import fft
from support.wire import field

BUDGET = 64 * MIB
LARGEST = BUDGET // 4
# What is left after the shares for arriving bytes and for plans.
ADMITTED = BUDGET - LARGEST - BUDGET // 16
PUSHBACK = "grpc-retry-pushback-ms"


@pytest.fixture
def small(start_server):
    """A server with a small budget, which must all come back once the clients are gone."""
    server = start_server(METRICS, ANY_COST, f"--memory_budget_bytes={BUDGET}")
    yield server
    wait_until_idle(server)


@pytest.fixture
def connect(small):
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(Peer(small.address))


def hoard(server, peer, size):
    """Leaves responses of this size unread until a request is refused. Returns their calls."""
    calls = []
    while True:
        count, accepted = answered(server, "Compute"), answered(server, "Compute", "OK")
        call = peer.start_unread(download(size))
        wait_until(lambda count=count: answered(server, "Compute") > count)
        if answered(server, "Compute", "OK") == accepted:
            return calls
        calls.append(call)


def fill(server, connect):
    """Leaves less than 1 MiB of the budget free."""
    calls = []
    for size in 8 * MIB, 4 * MIB, 2 * MIB, MIB, 512 * KIB, 512 * KIB:
        calls += hoard(server, connect(), size)
    assert ADMITTED - MIB < held_bytes(server) <= ADMITTED
    return calls


def with_retries(peer, request):
    """Compute, as a client that obeys pushback calls it."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (call := peer.start(request)).code() == grpc.StatusCode.UNAVAILABLE:
        assert time.monotonic() < deadline, call.details()
        time.sleep(int(dict(call.trailing_metadata())[PUSHBACK]) / 1000)
    return Result.of(request, call.result())


def test_a_full_server_refuses_with_pushback_and_recovers(small, connect):
    unread = fill(small, connect)
    peer = connect()
    pushbacks = set()
    for _ in range(10):
        call = peer.start(download(MIB))
        assert call.code().name == "UNAVAILABLE"
        assert "full" in call.details()
        pushbacks.add(int(dict(call.trailing_metadata())[PUSHBACK]))
    assert 50 <= min(pushbacks) < max(pushbacks) <= 250

    for call in unread:
        assert len(list(call)) == 1
    wait_until_idle(small)
    assert_downloaded(Result.of(download(MIB), peer.start(download(MIB)).result()), MIB)


def test_a_full_server_fails_a_streams_request_but_not_the_stream(small, connect):
    stream = connect().stream()
    assert stream.ask(numbered(1)).output == [1]
    unread = [call for _ in range(3) for call in hoard(small, connect(), 8 * MIB)]
    assert stream.ask(download(8 * MIB)).code == grpc.StatusCode.UNAVAILABLE.value[0]
    for call in unread:
        call.cancel()
    wait_until(lambda: held_bytes(small) < MIB)
    assert_downloaded(stream.ask(download(8 * MIB)), 8 * MIB)


def test_a_caller_that_holds_its_share_is_refused_while_others_are_served(small, connect):
    greedy = connect()
    hoard(small, greedy, 2 * MIB)
    assert ADMITTED / 2 < held_bytes(small) < ADMITTED / 2 + 3 * MIB
    assert greedy.start(numbered(1)).code().name == "UNAVAILABLE"
    stream = greedy.stream()
    assert stream.status == "UNAVAILABLE"
    assert PUSHBACK in stream.trailers
    assert connect().start(download(LARGEST)).code().name == "OK"


def test_streams_may_be_cancelled_as_they_are_refused(small):
    with Relay(small.address) as relay, Peer(relay.address) as greedy:
        hoard(small, greedy, 12 * MIB)
        for _ in range(10):
            # The server sees the start of each stream and its end at once.
            relay.up.shut()
            streams = [greedy.stream() for _ in range(20)]
            time.sleep(0.01)
            for stream in streams:
                stream.cancel()
            relay.up.open()
            assert greedy.stream().status == "UNAVAILABLE"


def test_work_that_never_ends_does_not_keep_a_quiet_connection_from_the_lanes(small, connect):
    flooding = connect()
    flooding.start(endless())
    wait_until_busy(small)
    quiet = connect()
    for request in numbered(1), download(MIB), busy_work(4):
        assert quiet.start(request).code().name == "OK"


@pytest.mark.parametrize("flooding", [download, upload])
def test_a_flooding_connection_does_not_starve_a_quiet_one(small, connect, flooding):
    quiet = connect()
    with Flood(small.address, flooding(4 * MIB), connections=1, calls_each=24) as flood:
        wait_until(lambda: len(flood.statuses) > 24)
        for request in [numbered(1), upload(2 * MIB), download(2 * MIB)] * 8:
            call = quiet.start(request)
            assert call.code().name == "OK", call.details()
        wait_until(lambda: "OK" in flood.statuses)


def test_streams_that_nobody_reads_do_not_shut_out_a_quiet_connection(small, connect):
    flooding = connect()
    streams = [flooding.stream() for _ in range(12)]
    for stream in streams:
        stream.ask(numbered(1))
    for stream in streams:
        stream.send(download(MIB))
    wait_until(lambda: answered(small, "ComputeStream") == 2 * len(streams))
    hoard(small, flooding, 2 * MIB)
    # Each of these arrives whole, and waits for its stream's earlier response to be read.
    for stream in streams:
        before = received_bytes(small, "ComputeStream")
        stream.send(upload(3 * MIB))
        wait_until(lambda before=before: received_bytes(small, "ComputeStream") > before)
    call = connect().start(upload(12 * MIB))
    assert call.code().name == "OK", call.details()

    # A request that was dropped to make room fails in order, and its stream goes on.
    failures = 0
    for stream in streams:
        stream.half_close()
        first, second = stream.rest()
        assert_downloaded(first, MIB)
        assert stream.status == "OK"
        if not isinstance(second, Result):
            assert second.code == grpc.StatusCode.UNAVAILABLE.value[0]
            failures += 1
    assert failures > 0


def test_as_many_idle_streams_as_fit_leave_room_for_requests(small, connect):
    stream = connect().stream()
    assert stream.ask(numbered(1)).output == [1]
    with contextlib.ExitStack() as stack:
        for _ in range(4):
            bare = stack.enter_context(BareConnection(small.address))
            bare.open_streams(1000)
            bare.run_until(lambda bare=bare: bare.ended)
        wait_until(
            lambda: scrape(small)["spectrad_streams"] + answered(small, "ComputeStream") == 4002
        )
        wait_until(lambda: ADMITTED * 0.7 < held_bytes(small) <= ADMITTED * 0.75)
        refused = connect().stream()
        assert refused.status == "UNAVAILABLE"
        assert "no room for another stream" in refused.details
        assert_downloaded(stream.ask(download(8 * MIB)), 8 * MIB)
    wait_until(lambda: scrape(small)["spectrad_streams"] == 1)
    assert connect().stream().ask(numbered(1)).output == [1]


@pytest.mark.unsanitized
@pytest.mark.parametrize(("size", "calls_each"), [(512 * KIB, 24), (8 * MIB, 6)])
def test_resident_memory_stays_near_the_budget_under_a_flood(small, connect, size, calls_each):
    request = compute_request(noise([size // 8192, 1024]), fft())
    connect().start(request).result()
    idle = resident_bytes(small)
    with Flood(small.address, request, connections=8, calls_each=calls_each) as flood:
        peak = peak_resident_bytes(
            small, lambda: len(flood.statuses) * size > 12 * BUDGET and "OK" in flood.statuses
        )
    # On a GPU, the plans for larger batches load code beside the budget.
    assert peak - idle < BUDGET + (256 if small.device == "cpu" else 512) * MIB


@pytest.mark.unsanitized
def test_resident_memory_stays_near_the_budget_when_many_streams_upload(small, connect):
    peer = connect()
    peer.start(upload(LARGEST)).result()
    idle = resident_bytes(small)
    streams = [peer.stream() for _ in range(32)]
    message = field(1, upload(LARGEST))
    for stream in streams:
        stream.send(message)
        stream.half_close()
    peak = peak_resident_bytes(
        small, lambda: any(stream.ended for stream in streams) and held_bytes(small) == 0
    )
    assert peak - idle < BUDGET + 128 * MIB


def test_a_large_request_waits_for_memory_but_not_for_long(small, connect):
    peer, request = connect(), download(LARGEST)
    # The server waits only two seconds, and a busy machine can delay the test that long. So retry.
    for attempt in range(5):
        unread = fill(small, connect)
        if attempt == 0:
            assert peer.start(request).code().name == "UNAVAILABLE"
        before = received_bytes(small, "Compute")
        large = peer.start(request)
        wait_until(lambda before=before: received_bytes(small, "Compute") > before)
        for call in unread:
            call.cancel()
        if large.code().name == "OK":
            return
        wait_until_idle(small)
    pytest.fail("the request never got the memory that came free")


def test_the_largest_requests_get_through_a_steady_flow_of_small_ones(small, connect):
    request = compute_request(noise([LARGEST // 8192, 1024]), fft())
    peer = connect()
    with Flood(small.address, download(MIB), connections=4, calls_each=8) as flood:
        wait_until(lambda: "OK" in flood.statuses)
        for _ in range(2):
            assert with_retries(peer, request).output.nbytes == LARGEST


def test_uploads_and_streams_that_overfill_the_budget_all_get_through(small, connect):
    def call(peer, size):
        request = compute_request(noise([size // 8192, 1024]), fft())
        for _ in range(2):
            assert with_retries(peer, request).output.nbytes == size

    def stream(peer, size):
        request = compute_request(noise([size // 8192, 1024]), fft())
        deadline = time.monotonic() + PATIENCE_SECONDS
        left = 3
        while left:
            assert time.monotonic() < deadline
            attempt = peer.stream()
            attempt.send(request, times=left)
            attempt.half_close()
            left -= sum(isinstance(answer, Result) for answer in attempt.rest())
            assert attempt.status in ("OK", "UNAVAILABLE"), attempt.details
            time.sleep(0.1 if left else 0)

    shared = connect()
    clients = [
        (client, peer, size)
        for client in (call, stream)
        for size in (MIB, 6 * MIB, LARGEST)
        for peer in (shared, connect())
    ]
    with concurrent.futures.ThreadPoolExecutor(len(clients)) as pool:
        for future in [pool.submit(*client) for client in clients]:
            future.result()
    # The connections are still open.
    wait_until_idle(small)


def test_a_cancelled_request_stops_between_its_pieces(small, connect):
    call = connect().start(endless())
    wait_until_busy(small)
    call.cancel()
    wait_until_idle(small)
    assert answered(small, "Compute", "CANCELLED") == 1


def test_an_expired_request_stops_between_its_pieces(small, connect):
    peer = connect()
    timeout = 0.2
    while received_bytes(small, "Compute") == 0:
        # A job that a backlog would make late is refused before its deadline.
        assert peer.start(endless(), timeout).code().name in ("DEADLINE_EXCEEDED", "UNAVAILABLE")
        timeout *= 2
    wait_until_idle(small)
    assert answered(small, "Compute", "OK") == 0


def test_a_request_that_is_cancelled_while_it_waits_never_runs(small, connect):
    stream = connect().stream()
    # The first two take the caller's share, so the third waits for them to be read.
    stream.send(download(12 * MIB), times=2)
    wait_until(lambda: answered(small, "ComputeStream") == 2)
    before = received_bytes(small, "ComputeStream")
    stream.send(numbered(1))
    wait_until(lambda: received_bytes(small, "ComputeStream") > before)
    stream.cancel()
    wait_until_idle(small)
    assert answered(small, "ComputeStream", "CANCELLED") == 1
    assert scrape(small)["spectrad_compute_seconds_count"] == 2


def test_cancelled_and_expired_requests_never_harm_their_batch(small, connect):
    peer = connect()
    requests = [compute_request(noise([256], seed), fft()) for seed in range(12)]
    expected = [Result.of(r, peer.start(r).result()).output for r in requests]
    doomed = compute_request(noise([2, 256]) * float("nan"), fft())
    batched = False
    for attempt in range(60):
        busy = [peer.start(busy_work(8 << min(attempt, 10))) for _ in range(4)]
        calls, cancelled = [], []
        for n, request in enumerate(requests):
            cancelled.append(peer.start(doomed))
            calls.append(peer.start(request))
            peer.start(doomed, timeout=0.001 * (n + 1))
        for call in cancelled:
            call.cancel()
        for request, call, output in zip(requests, calls, expected, strict=True):
            result = Result.of(request, call.result())
            assert_same_bits(result.output, output)
            batched |= result.execution.batch_requests > 1
        for call in busy:
            call.result()
        if batched and answered(small, "Compute") > answered(small, "Compute", "OK"):
            return
    pytest.fail("no request was dropped from among batched ones")


@pytest.mark.parametrize("method", ["Check", "Watch"])
def test_health_keeps_no_call_open_that_sends_more_than_its_request(connect, method):
    health = connect().channel.stream_stream(f"/grpc.health.v1.Health/{method}")
    call = health(iter([b"", bytes(32 * KIB)]), timeout=PATIENCE_SECONDS)
    assert call.code().name == "INVALID_ARGUMENT"
    assert "more than one" in call.details()


def test_an_idle_reflection_stream_holds_as_little_as_any_stream(small, connect):
    questions = queue.SimpleQueue()
    reflection = connect().channel.stream_stream(
        "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
    )
    call = reflection(iter(questions.get, None), timeout=PATIENCE_SECONDS)
    wait_until(lambda: 0 < held_bytes(small) < 32 * KIB)
    assert scrape(small)["spectrad_streams"] == 1
    questions.put(None)
    assert list(call) == []
