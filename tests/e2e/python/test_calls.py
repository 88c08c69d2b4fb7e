"""How the Python clients call: retries, deadlines, streams, threads, TLS and tokens.

A test that takes `dial` runs on Client and on AsyncClient.
"""

import asyncio
import concurrent.futures
import contextlib
import inspect
import itertools
import pickle
import queue
import socket
import threading
import types

import grpc
import numpy as np
import pytest
import spectrad
from spectrad import Steps
from spectrad.v1 import spectral_pb2 as pb
from spectrad.v1 import spectral_pb2_grpc

from support.server_process import PATIENCE_SECONDS

PAIR = np.float32([3, 1])
ROWS = np.arange(16, dtype=np.float32).reshape(8, 2)
UNAVAILABLE = grpc.StatusCode.UNAVAILABLE
EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED


class BlockingAdapter:
    """Wraps an AsyncClient in Client's interface. Each call has an event loop of its own."""

    def __init__(self, client):
        self._client = client

    def __getattr__(self, name):
        def call(*args, **options):
            result = getattr(self._client, name)(*args, **options)
            return asyncio.run(result) if inspect.iscoroutine(result) else BlockingAdapter(result)

        return call

    def stream(self, arrays, *args, **options):
        async def source():
            pending = iter(arrays)
            while (x := await asyncio.to_thread(next, pending, None)) is not None:
                yield x

        async def advance():
            return await anext(results, None)

        inputs = arrays if isinstance(arrays, list) else source()
        results = self._client.stream(inputs, *args, **options)
        with asyncio.Runner() as runner:
            while result := runner.run(advance()):
                yield result


@pytest.fixture(params=["Client", "AsyncClient"])
def dial(request):
    with contextlib.ExitStack() as stack:

        def dial(address, timeout=PATIENCE_SECONDS, **options):
            client = getattr(spectrad, request.param)(address, timeout=timeout, **options)
            client = client if request.param == "Client" else BlockingAdapter(client)
            stack.callback(client.close)
            return client

        yield dial


class FakeServer(spectral_pb2_grpc.SpectralServiceServicer):
    """Answers each request with the next function in `handlers`, or else echoes its input.

    Describe runs the next function in `describe_handlers`, or else reports `limit`. Explain offers
    the first axis of the input, or is missing as on an older server.
    """

    def __init__(self):
        self.handlers, self.describe_handlers = [], []
        self.limit = 2**30
        self.requests, self.explanations = 0, 0
        self.has_explain = True
        self.reached, self.left = threading.Event(), threading.Event()

    def Compute(self, request, context):
        self.requests += 1
        response = self.handlers.pop(0)(context) if self.handlers else None
        return response or pb.ComputeResponse(output=request.input)

    def ComputeStream(self, requests, context):
        for request in requests:
            answer = self.Compute(request.request, context)
            wrapped = isinstance(answer, pb.ComputeStreamResponse)
            yield answer if wrapped else pb.ComputeStreamResponse(response=answer)

    def Describe(self, request, context):
        response = self.describe_handlers.pop(0)(context) if self.describe_handlers else None
        return response or pb.DescribeResponse(max_message_bytes=self.limit)

    def Explain(self, request, context):
        self.explanations += 1
        if not self.has_explain:
            context.abort(grpc.StatusCode.UNIMPLEMENTED, "")
        tensor = request.request.input
        assert not tensor.data
        dtype = np.dtype(pb.Dtype.Name(tensor.dtype).removeprefix("DTYPE_").lower())
        rows = self.limit // (tensor.shape[1] * dtype.itemsize)
        axis = {"length": tensor.shape[0], "places": [{"path": "input"}], "result_axes": [0]}
        axes = [axis | {"rows_that_fit": rows}] if tensor.shape[0] > 1 else []
        return pb.ExplainResponse(results=[{"output": tensor}], row_axes=axes)

    def hang(self, context):
        self.reached.set()
        if context.add_callback(self.left.set):
            self.left.wait(PATIENCE_SECONDS)


def refuse(code=UNAVAILABLE, pushback=None, details="not now", reason=None):
    def handler(context):
        if reason is not None:
            detail = {
                "type_url": "type.googleapis.com/spectrad.v1.Refusal",
                "value": {"reason": f"REASON_{reason}"},
            }
            trailer = pb.StatusDetails(code=code.value[0], message=details, details=[detail])
            context.set_trailing_metadata(
                [("grpc-status-details-bin", trailer.SerializeToString())]
            )
        if pushback is not None:
            context.set_trailing_metadata([("grpc-retry-pushback-ms", pushback)])
        context.abort(code, details)

    return handler


@pytest.fixture
def fake_server():
    fake_server = FakeServer()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        server = grpc.server(pool, options=[("grpc.so_reuseport", 0)])
        spectral_pb2_grpc.add_SpectralServiceServicer_to_server(fake_server, server)
        fake_server.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        yield fake_server
        server.stop(0).wait()


@pytest.fixture
def pauses(monkeypatch):
    """The seconds of each pause between attempts. A fake clock makes them instant."""
    taken = []

    async def sleep(seconds):
        taken.append(seconds)

    clock = types.SimpleNamespace(sleep=taken.append, monotonic=lambda: 1 + sum(taken))
    monkeypatch.setattr("spectrad._procedures.time", clock)
    monkeypatch.setattr("spectrad._retrying_call.time", clock)
    monkeypatch.setattr("spectrad._procedures.asyncio.sleep", sleep)
    return taken


@pytest.fixture
def vacant_address():
    """An address that refuses connections, and that no other process can take."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


def test_a_call_of_each_kind_works(dial, server):
    client = dial(server.address)
    assert client.describe().devices == (server.device,)
    assert client.rfft(PAIR).tolist() == [4, 2]
    assert client.topk(PAIR, 1)[1].tolist() == [0]
    assert client.welch(PAIR, nperseg=2)[0].tolist() == [0, 0.5]
    assert client.compute(PAIR, Steps().reduce("sum")).output == 4


def test_messages_may_exceed_4_mb(dial, server):
    x = np.arange(1_200_000, dtype=np.float32)
    assert np.array_equal(dial(server.address).compute(x, Steps()).output, x)


@pytest.mark.parametrize("threads", ["quick", "busy", "gone"])
def test_a_copy_that_is_shared_among_threads_is_whole(client, monkeypatch, threads):
    x = np.random.default_rng(0).standard_normal([7, 1429], np.float32)
    free = threading.Event()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr("spectrad._copies._SHARE_BYTES", 1000)
        monkeypatch.setattr("spectrad._copies._MOST_SHARES", 3)
        monkeypatch.setattr("spectrad._copies._threads", lambda pid: pool)
        if threads == "busy":
            pool.submit(free.wait, PATIENCE_SECONDS)
        elif threads == "gone":
            pool.shutdown()
        output = client.compute(x, Steps().multiply(x)).output
        assert output.flags.owndata and np.array_equal(output, x * x)
        output[:] = 0
        free.set()
    assert not output.any()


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


def test_a_call_outlasts_a_restart(start_server, connect):
    with socket.socket() as holder:
        # Keeps the port from others while the server is away.
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        first = start_server(listen=address)
        client = connect(address, retry_for=PATIENCE_SECONDS)
        client.fft(PAIR)
        first.stop()
        with concurrent.futures.ThreadPoolExecutor() as pool:
            call = pool.submit(client.fft, PAIR)
            start_server(listen=address)
            assert call.result().tolist() == [4, 2]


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


def test_threads_share_a_client(dial, server):
    client = dial(server.address)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        sums = pool.map(lambda i: client.fft(PAIR * i)[0], range(64))
        assert list(sums) == [4 * i for i in range(64)]


def test_tasks_share_a_client(server):
    async def main():
        async with spectrad.AsyncClient(server.address) as client:
            return await asyncio.gather(*(client.fft(PAIR * i) for i in range(64)))

    assert [spectrum[0] for spectrum in asyncio.run(main())] == [4 * i for i in range(64)]


def test_a_stream_keeps_its_order_though_the_source_reuses_a_buffer(dial, server):
    def source():
        buffer = np.empty(2, np.float32)
        for i in range(200):
            buffer[:] = i
            yield buffer

    results = dial(server.address).stream(source(), Steps().reduce("sum"))
    assert [result.output for result in results] == [2 * i for i in range(200)]


def test_a_stream_answers_before_its_source_goes_on(dial, server):
    gate = queue.SimpleQueue()
    source = (PAIR for _ in iter(lambda: gate.get(timeout=PATIENCE_SECONDS), False))
    results = dial(server.address).stream(source, Steps())
    for _ in range(3):
        gate.put(True)
        assert next(results).output.tolist() == [3, 1]
    gate.put(False)
    assert list(results) == []


def test_a_stream_reads_an_endless_source_only_so_far_ahead(dial, server):
    counter = itertools.count()
    results = dial(server.address).stream((PAIR for _ in counter), Steps())
    assert len(list(itertools.islice(results, 100))) == 100
    results.close()
    assert next(counter) <= 100 + 64 + 2


@pytest.mark.parametrize("fault", [np.ones(0), "text"], ids=["on the server", "in the client"])
def test_a_stream_fails_in_turn(dial, server, fault):
    results = dial(server.address).stream([PAIR, fault, PAIR], Steps().fft())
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


def test_tls_and_a_token(dial, guarded_server):
    address, authority, tls = guarded_server
    client = dial(address, tls=tls, token="sesame\n")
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
            dial(address, retry_for=0, **options).fft(PAIR)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"address": "localhost"}, "HOST:PORT"),
        ({"address": "http://localhost:1"}, "HOST:PORT"),
        ({"address": "localhost:65536"}, "HOST:PORT"),
        ({"address": "dns://127.0.0.1:53"}, "HOST:PORT"),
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


def test_a_closed_client_says_so(dial, server):
    client = dial(server.address)
    client.close()
    with pytest.raises(ValueError, match="closed"):
        client.fft(PAIR)


def test_a_stream_takes_branches(dial, server):
    branches = (Steps().reduce(name) for name in ["max", "min"])
    answers = dial(server.address).stream([PAIR, -2 * PAIR], Steps().abs(), branches=branches)
    assert [[result.output for result in answer] for answer in answers] == [[3, 1], [6, 2]]
    ((only,),) = dial(server.address).stream([PAIR], branches=[Steps().topk(1)])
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
