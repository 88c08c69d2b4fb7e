"""How the Python clients call: retries, deadlines, streams, threads, TLS and tokens.

A test that takes `dial` runs on Client and on AsyncClient, and one that takes `either` does so on
both transports.
"""

import asyncio
import concurrent.futures
import itertools
import pickle
import queue
import socket
import types

import grpc
import numpy as np
import pytest
import spectrad
from spectrad import Steps
from spectrad.v1 import spectral_pb2 as pb

from support.python_fakes import refuse
from support.server_process import PATIENCE_SECONDS

PAIR = np.float32([3, 1])
ROWS = np.arange(16, dtype=np.float32).reshape(8, 2)
UNAVAILABLE = grpc.StatusCode.UNAVAILABLE
EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED


@pytest.fixture
def pauses(monkeypatch):
    """The seconds of each pause between attempts. A fake clock makes them instant."""
    taken = []

    async def sleep(seconds):
        taken.append(seconds)

    clock = types.SimpleNamespace(sleep=taken.append, monotonic=lambda: 1 + sum(taken))
    for module in ["clients", "grants", "grpc_calls", "procedures", "retrying_call", "transports"]:
        monkeypatch.setattr(f"spectrad._{module}.time", clock)
    monkeypatch.setattr("spectrad._procedures.asyncio.sleep", sleep)
    return taken


@pytest.fixture
def vacant_address():
    """An address that refuses connections, and that no other process can take."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


def test_a_call_of_each_kind_works(either, server):
    client = either(server.address)
    assert client.describe().devices == (server.device,)
    assert client.rfft(PAIR).tolist() == [4, 2]
    assert client.topk(PAIR, 1)[1].tolist() == [0]
    assert client.welch(PAIR, nperseg=2)[0].tolist() == [0, 0.5]
    assert client.compute(PAIR, Steps().reduce("sum")).output == 4


def test_messages_may_exceed_4_mb(either, server):
    x = np.arange(1_200_000, dtype=np.float32)
    assert np.array_equal(either(server.address).compute(x, Steps()).output, x)


def test_pauses_grow_until_the_server_answers(dial, fake_server, pauses):
    fake_server.handlers = [refuse()] * 7
    assert dial(fake_server.address).fft(PAIR).tolist() == [3, 1]
    assert pauses == pytest.approx([0.05, 0.1, 0.2, 0.4, 0.8, 1, 1], rel=0.21)


def test_the_servers_pushback_sets_the_pause(dial, fake_server, pauses):
    fake_server.handlers = [refuse(pushback="1234"), refuse(pushback="0")]
    dial(fake_server.address).fft(PAIR)
    assert pauses == [1.234, 0]


@pytest.mark.parametrize(
    ("handler", "options", "attempts"),
    [
        (refuse(pushback="-1"), {}, 1),
        (refuse(pushback="2000"), {}, 3),
        (refuse(pushback="0"), {"retry_for": 0}, 1),
        (refuse(pushback="40000"), {"retry_for": np.inf, "timeout": 100}, 3),
        (refuse(grpc.StatusCode.INTERNAL), {}, 1),
    ],
)
def test_retries_end(dial, fake_server, pauses, handler, options, attempts):
    fake_server.handlers = [handler] * 9
    with pytest.raises(spectrad.Error, match="not now"):
        dial(fake_server.address, **options).fft(PAIR)
    assert fake_server.requests == attempts


@pytest.mark.parametrize(
    ("code", "details"),
    # As gRPC reports the ways in which HAProxy ends a call whose server has died.
    [
        ("CANCELLED", "Received RST_STREAM with error code 8"),
        ("INTERNAL", "Received RST_STREAM with error code 0"),
        ("UNKNOWN", "Stream removed (Data frame with END_STREAM flag received)"),
    ],
)
def test_a_call_that_is_cut_off_is_retried_for_only_so_long(
    dial, fake_server, pauses, code, details
):
    cut = refuse(grpc.StatusCode[code], details=details)
    client = dial(fake_server.address)
    fake_server.handlers = [cut] * 2
    assert client.fft(PAIR).tolist() == [3, 1]
    fake_server.handlers = [cut] * 2
    assert len(list(client.stream([PAIR] * 3, Steps()))) == 3
    fake_server.handlers = [cut] * 99
    with pytest.raises(ConnectionError, match="cut off") as error:
        client.fft(PAIR)
    assert error.value.code == "UNAVAILABLE"


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("reason", ["size", "token"])
@pytest.mark.parametrize(
    "first_answers",
    [[], [refuse()] * 3, [lambda _: pb.DescribeResponse(max_message_bytes=2**30)] * 3],
    ids=["with no retry left", "after the proxy had no server", "after another server answered"],
)
def test_a_refusal_behind_a_cut_off_is_found(
    dial, fake_server, pauses, streamed, reason, first_answers
):
    rows = np.float32([[3, 1], [4, 1]])
    client = dial(fake_server.address, retry_for=5 if first_answers else 0)
    cut = refuse(grpc.StatusCode.CANCELLED)

    def call():
        (result,) = client.stream([rows], Steps()) if streamed else [client.compute(rows, Steps())]
        return result.output

    if reason == "size":
        fake_server.handlers = [cut] * (len(first_answers) + 1)
        fake_server.describe_handlers, fake_server.limit = list(first_answers), rows[0].nbytes
        assert np.array_equal(call(), rows)
        assert fake_server.requests == len(first_answers) + 1 + len(rows)
    else:
        fake_server.handlers = [cut] * 99
        fake_server.describe_handlers = [*first_answers, refuse(grpc.StatusCode.UNAUTHENTICATED)]
        with pytest.raises(PermissionError):
            call()


@pytest.mark.parametrize("reason", [None, "MESSAGE_LIMIT", "MEMORY_LIMIT"])
def test_a_call_that_is_too_large_is_cut_whatever_the_words(dial, fake_server, reason):
    fake_server.handlers = [refuse(EXHAUSTED, reason=reason)]
    assert np.array_equal(dial(fake_server.address).compute(ROWS, Steps()).output, ROWS)
    assert fake_server.requests == 3


@pytest.mark.parametrize("reason", ["COST_LIMIT", "FIXED_LIMIT", "UNSPECIFIED"])
def test_no_other_refusal_causes_a_cut(dial, fake_server, reason):
    fake_server.handlers = [refuse(EXHAUSTED, details="--max_message_bytes", reason=reason)]
    with pytest.raises(spectrad.Error) as error:
        dial(fake_server.address).compute(ROWS, Steps())
    assert (error.value.reason, fake_server.explanations) == (reason, 0)


def test_a_server_without_explain_leaves_the_refusal_as_it_was(dial, fake_server):
    fake_server.handlers, fake_server.has_explain = [refuse(EXHAUSTED)], False
    with pytest.raises(spectrad.Error, match=r"^not now$") as error:
        dial(fake_server.address).compute(ROWS, Steps())
    assert (error.value.code, error.value.reason) == ("RESOURCE_EXHAUSTED", None)


def test_an_explanation_is_kept_for_a_minute(dial, fake_server, pauses):
    fake_server.handlers, fake_server.limit = [refuse(EXHAUSTED)], ROWS[:2].nbytes
    client = dial(fake_server.address)

    def counts(x=ROWS):
        assert np.array_equal(client.compute(x, Steps()).output, x)
        counted = fake_server.requests, fake_server.explanations
        fake_server.requests = fake_server.explanations = 0
        return counted

    assert counts() == (5, 1)
    assert counts() == (4, 0)
    assert counts(ROWS.reshape(4, 4)) == (4, 1)
    assert counts(ROWS[:2]) == (1, 0)
    pauses.append(61)
    assert counts() == (4, 1)


def test_pieces_from_a_stale_explanation_are_cut_again(dial, fake_server):
    client = dial(fake_server.address)
    for rows in [4, 1]:
        fake_server.handlers, fake_server.limit = [refuse(EXHAUSTED)], ROWS[:rows].nbytes
        fake_server.requests = 0
        assert np.array_equal(client.compute(ROWS, Steps()).output, ROWS)
        assert fake_server.requests == 1 + len(ROWS) // rows


def test_closing_a_client_ends_its_call_for_good(dial, fake_server):
    fake_server.handlers = [fake_server.hang]
    client = dial(fake_server.address)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        call = pool.submit(client.fft, PAIR)
        assert fake_server.reached.wait(PATIENCE_SECONDS)
        client.close()
        assert call.exception().code == "CANCELLED"
    assert fake_server.requests == 1


def test_an_absent_server_is_named(dial, vacant_address, pauses):
    client = dial(vacant_address)
    for call in [lambda: client.fft(PAIR), lambda: list(client.stream([PAIR], Steps()))]:
        with pytest.raises(ConnectionError, match=f"^no spectrad server .* {vacant_address}") as e:
            call()
    copy = pickle.loads(pickle.dumps(e.value))
    assert (copy.code, str(copy)) == ("UNAVAILABLE", str(e.value))


@pytest.mark.parametrize("streamed", [False, True])
def test_a_timeout_ends_a_call(dial, fake_server, streamed):
    fake_server.handlers = [fake_server.hang]
    hasty = dial(fake_server.address).with_timeout(0.05)
    with pytest.raises(TimeoutError, match=fake_server.address) as error:
        list(hasty.stream([PAIR], Steps())) if streamed else hasty.fft(PAIR)
    assert error.value.code == "DEADLINE_EXCEEDED"


def test_cancelling_a_task_cancels_its_call(fake_server):
    async def main():
        async with spectrad.AsyncClient(fake_server.address) as client:
            task = asyncio.create_task(client.fft(PAIR))
            assert await asyncio.to_thread(fake_server.reached.wait, PATIENCE_SECONDS)
            task.cancel()
            assert await asyncio.to_thread(fake_server.left.wait, PATIENCE_SECONDS)

    fake_server.handlers = [fake_server.hang]
    asyncio.run(main())


@pytest.mark.parametrize(
    "response",
    [
        pb.ComputeResponse(execution={"device": "cpu"}),
        pb.ComputeResponse(output={"dtype": "DTYPE_FLOAT32", "shape": [3], "data": bytes(8)}),
        pb.ComputeResponse(output={"dtype": 99, "shape": [1], "data": bytes(8)}),
    ],
)
def test_a_malformed_response_is_an_error(connect, fake_server, response):
    fake_server.handlers = [lambda _: response]
    with pytest.raises(spectrad.Error, match="malformed"):
        connect(fake_server.address).fft(PAIR)


def test_threads_share_a_client(either, server):
    client = either(server.address)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        sums = pool.map(lambda i: client.fft(PAIR * i)[0], range(64))
        assert list(sums) == [4 * i for i in range(64)]


@pytest.mark.parametrize(
    ("shared_memory", "tasks", "length"),
    [(False, 64, 2), (True, 1500, 4096), (True, 100, 2**15)],
    ids=["over gRPC", "more than the socket holds", "more than there are buffers"],
)
def test_tasks_share_a_client(server, shared_memory, tasks, length):
    async def main():
        async with spectrad.AsyncClient(server.address, shared_memory=shared_memory) as client:
            arrays = (np.full(length, i, np.float32) for i in range(tasks))
            return await asyncio.gather(*map(client.fft, arrays))

    assert [spectrum[0] for spectrum in asyncio.run(main())] == [length * i for i in range(tasks)]


def test_a_call_outlasts_a_restart(either, restartable):
    client = either(restartable.address, retry_for=PATIENCE_SECONDS)
    client.fft(PAIR)
    restartable.server.stop()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        call = pool.submit(client.fft, PAIR)
        restartable.start()
        assert call.result().tolist() == [4, 2]


def test_a_stream_keeps_its_order_though_the_source_reuses_a_buffer(either, server):
    def source():
        buffer = np.empty(2, np.float32)
        for i in range(200):
            buffer[:] = i
            yield buffer

    results = either(server.address).stream(source(), Steps().reduce("sum"))
    assert [result.output for result in results] == [2 * i for i in range(200)]


def test_a_stream_answers_before_its_source_goes_on(either, server):
    gate = queue.SimpleQueue()
    source = (PAIR for _ in iter(lambda: gate.get(timeout=PATIENCE_SECONDS), False))
    results = either(server.address).stream(source, Steps())
    for _ in range(3):
        gate.put(True)
        assert next(results).output.tolist() == [3, 1]
    gate.put(False)
    assert list(results) == []


def test_a_stream_reads_an_endless_source_only_so_far_ahead(either, server):
    counter = itertools.count()
    results = either(server.address).stream((PAIR for _ in counter), Steps())
    assert len(list(itertools.islice(results, 100))) == 100
    results.close()
    assert next(counter) <= 100 + 64 + 2


@pytest.mark.parametrize("fault", [np.ones(0), "text"], ids=["on the server", "in the client"])
def test_a_stream_fails_in_turn(either, server, fault):
    results = either(server.address).stream([PAIR, fault, PAIR], Steps().fft())
    assert next(results).output.tolist() == [4, 2]
    with pytest.raises((ValueError, TypeError)):
        next(results)
    assert list(results) == []


def test_a_stream_outlasts_refusals_and_breaks(dial, fake_server, pauses):
    full = pb.ComputeStreamResponse(failure={"code": UNAVAILABLE.value[0], "message": "full"})
    fake_server.handlers = [lambda _: None, refuse(pushback="7")]
    client = dial(fake_server.address)
    results = client.stream([PAIR * i for i in range(100)], Steps())
    assert [result.output[1] for result in results] == list(range(100))
    assert pauses == [0.007]
    fake_server.handlers = [lambda _: full]
    assert len(list(client.stream([PAIR] * 3, Steps()))) == 3


def test_tls_and_a_token(either, guarded_server):
    address, authority, tls = guarded_server
    client = either(address, tls=tls, token="sesame\n")
    assert client.fft(PAIR).tolist() == [4, 2]
    assert len(list(client.stream([PAIR], Steps()))) == 1
    for options, exception, words in [
        ({"tls": tls}, PermissionError, "token="),
        ({"tls": tls, "token": "barley"}, PermissionError, "token"),
        ({}, ConnectionError, "needs TLS"),
        ({"tls": spectrad.Tls()}, ConnectionError, "TLS with .* failed"),
        ({"tls": spectrad.Tls(ca_file=authority.cert)}, ConnectionError, address),
    ]:
        with pytest.raises(exception, match=words):
            either(address, retry_for=0, **options).fft(PAIR)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"address": "localhost"}, "HOST:PORT"),
        ({"address": "http://localhost:1"}, "HOST:PORT"),
        ({"address": "localhost:65536"}, "HOST:PORT"),
        ({"address": "dns://127.0.0.1:53"}, "HOST:PORT"),
        ({"address": "local:/run/s", "shared_memory": False}, "shared_memory must be True"),
        ({"address": "local:/run/s", "tls": spectrad.Tls()}, "no TLS"),
        ({"timeout": 0}, "timeout"),
        ({"retry_for": -1}, "retry_for"),
        ({"token": "open sesame"}, "^the token must be one word of printable ASCII$"),
        ({"tls": spectrad.Tls(cert_file=__file__)}, "both"),
        ({"tls": spectrad.Tls(ca_file=__file__)}, "PEM"),
    ],
)
def test_a_bad_option_is_named(options, words):
    with pytest.raises(ValueError, match=words):
        spectrad.Client(**options)


def test_a_closed_client_says_so(either, server):
    client = either(server.address)
    client.close()
    with pytest.raises(ValueError, match="closed"):
        client.fft(PAIR)


def test_a_stream_takes_branches(either, server):
    branches = (Steps().reduce(name) for name in ["max", "min"])
    answers = either(server.address).stream([PAIR, -2 * PAIR], Steps().abs(), branches=branches)
    assert [[result.output for result in answer] for answer in answers] == [[3, 1], [6, 2]]
    ((only,),) = either(server.address).stream([PAIR], branches=[Steps().topk(1)])
    assert only.indices.tolist() == [0] and only.execution.device == server.device


def test_a_result_says_how_it_ran(dial, fake_server):
    def ran(batch):
        execution = {"device": f"cuda:{batch}", "batch_requests": batch}
        execution |= {"queue_micros": 10 * batch, "compute_micros": 100 * batch}
        output = {"dtype": "DTYPE_INT8", "shape": [1, 1], "data": b"x"}
        return lambda _: pb.ComputeResponse(output=output, execution=execution)

    def execution(device, batch, queue, compute):
        return spectrad.Execution(
            device=device, batch_requests=batch, queue_micros=queue, compute_micros=compute
        )

    client, rows = dial(fake_server.address), np.ones((3, 1), np.int8)
    fake_server.handlers = [ran(2), ran(3)]
    assert client.compute(rows, Steps()).execution == execution("cuda:2", 2, 20, 200)
    assert next(client.stream([rows], Steps())).execution == execution("cuda:3", 3, 30, 300)

    fake_server.handlers, fake_server.limit = [ran(1), ran(4), ran(2)], 1
    client.describe()
    assert client.compute(rows, Steps()).execution == execution("cuda:1", 4, 70, 700)
