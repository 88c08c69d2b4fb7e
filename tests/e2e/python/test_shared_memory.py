"""When the Python clients move to shared memory, and how their calls behave there."""

import asyncio
import concurrent.futures
import signal
import socket
import struct
import threading

import grpc
import numpy as np
import pytest
import spectrad
from spectrad import Steps
from spectrad.v1 import spectral_pb2 as pb
from spectrad.v1 import spectral_pb2_grpc

from support.pressure import ANY_COST, METRICS, MIB, answered, noise, wait_until
from support.python_fakes import refuse
from support.reference import assert_same_bits
from support.relay import Relay
from support.scrape import scrape
from support.security import replace
from support.server_process import PATIENCE_SECONDS

PAIR = np.float32([3, 1])
S = Steps()


def shared_bytes(server):
    return scrape(server)["spectrad_shared_bytes"]


def endless():
    """The arguments of a `compute` that takes minutes, goes whole, and needs ANY_COST."""
    steps = S.fft(2**16)
    for _ in range(28):
        steps = steps.fft()
    return np.zeros([2**20, 1], "i1"), steps.abs().reduce("max")


def busy_lanes(server):
    return scrape(server)["spectrad_busy_lanes"]


@pytest.fixture
def own_server(start_server):
    return start_server(METRICS, ANY_COST, wrap=False)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "dns:///127.0.0.1"])
def test_a_client_on_the_servers_host_asks_once_and_moves(dial, own_server, host):
    client = dial(own_server.address.replace("127.0.0.1", host))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: client.describe().shared_memory, range(20)))
    assert answered(own_server, "ShareMemory") == 1
    client.close()
    wait_until(lambda: scrape(own_server)["spectrad_local_connections"] == 0)


def test_both_kinds_of_path_lead_to_shared_memory(dial, start_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    (folder / "tokens").write_text("sesame")
    flags = f"--local_socket={folder}/local", f"--token_file={folder}/tokens", METRICS
    server = start_server(*flags, listen=f"unix:{folder}/grpc")
    client = dial(f"local:{folder}/local", token="sesame")
    assert client.describe().shared_memory and client.fft(PAIR).tolist() == [4, 2]
    assert scrape(server)["spectrad_connections"] == 0
    assert dial(f"unix:{folder}/grpc", token="sesame").describe().shared_memory

    for token, words in [(None, "needs a token"), ("barley", "not one of")]:
        with pytest.raises(PermissionError, match=words) as refusal:
            dial(f"local:{folder}/local", token=token).fft(PAIR)
        assert refusal.value.reason == "BAD_TOKEN"
    absent = dial(f"local:{folder}/absent", retry_for=0)
    for call in [lambda: absent.fft(PAIR), lambda: list(absent.stream([PAIR], S))]:
        with pytest.raises(ConnectionError, match="^no spectrad server answers at local:"):
            call()


def test_a_client_stays_on_grpc_if_either_side_says_so_or_a_proxy_is_between(
    dial, own_server, start_server
):
    assert not dial(own_server.address, shared_memory=False).describe().shared_memory
    assert answered(own_server, "ShareMemory") == 0
    assert not dial(start_server("--local_socket=off").address).describe().shared_memory
    with Relay(own_server.address) as relay:
        client = dial(relay.address)
        assert not any(client.describe().shared_memory for _ in range(20))
    assert answered(own_server, "ShareMemory") == 1


@pytest.mark.parametrize(
    ("ips", "variables", "moves"),
    [
        (["127.0.0.1"], {}, True),
        (["127.0.0.1", "127.0.0.2"], {}, False),
        (["127.0.0.1"], {"https_proxy": "http://127.0.0.1:1"}, False),
        ([], {}, False),
    ],
)
def test_a_name_counts_only_with_one_address_and_no_proxy(monkeypatch, ips, variables, moves):
    for name in ["grpc_proxy", "https_proxy", "http_proxy"]:
        monkeypatch.setenv(name, variables.get(name, ""))
    found = [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (ip, 0)) for ip in ips]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
    dialled = spectrad._grants.on_this_host(spectrad._address.parse("gpu.invalid:7"))
    assert dialled == ("127.0.0.1:7" if moves else None)


@pytest.mark.parametrize("code", ["UNIMPLEMENTED", "UNAVAILABLE", "INTERNAL"])
def test_any_failure_to_move_leaves_a_client_on_grpc(dial, fake_server, monkeypatch, code):
    monkeypatch.setattr("spectrad._transports._FIRST_WAIT_SECONDS", PATIENCE_SECONDS)
    fake_server.share_handlers = [refuse(grpc.StatusCode[code])] * 9
    client = dial(fake_server.address, retry_for=0)
    assert [client.fft(PAIR).tolist() for _ in range(9)] == [[3, 1]] * 9
    assert fake_server.asked_to_share == 1


def test_a_client_moves_again_after_a_restart(dial, restartable):
    client = dial(restartable.address, retry_for=PATIENCE_SECONDS)
    for flags, moves in [([], True), (["--local_socket=off"], False)]:
        client.fft(PAIR)
        restartable.server.stop()
        restartable.start(*flags)
        assert client.fft(PAIR).tolist() == [4, 2]
        assert client.describe().shared_memory == moves
    restartable.server.stop()
    with pytest.raises(spectrad.Error):
        client.with_timeout(0.5).fft(PAIR)
    restartable.start()
    wait_until(lambda: client.describe().shared_memory)


@pytest.mark.parametrize("secret", [b"", b"0" * 64, None], ids=["none", "wrong", "an echo"])
def test_a_process_that_poses_as_the_server_gets_only_the_hello(connect, restartable, secret):
    client = connect(restartable.address, retry_for=PATIENCE_SECONDS)
    client.fft(PAIR)
    with grpc.insecure_channel(restartable.address, [("grpc.enable_http_proxy", 0)]) as channel:
        request = pb.ShareMemoryRequest(address=restartable.address)
        name = spectral_pb2_grpc.SpectralServiceStub(channel).ShareMemory(request).socket
    restartable.server.stop()

    def pose():
        with listener.accept()[0] as victim:
            victim.settimeout(PATIENCE_SECONDS)
            hello = victim.recv(1000)
            body = pb.LocalHello.FromString(hello[24:]).client_secret if secret is None else secret
            victim.sendall(struct.pack("<IHH", len(body), 0, 0) + hello[8:16] + body)
            return victim.recv(1000)

    with socket.socket(socket.AF_UNIX) as listener, concurrent.futures.ThreadPoolExecutor() as pool:
        listener.settimeout(PATIENCE_SECONDS)
        listener.bind(f"\0{name}")
        listener.listen()
        after_hello = pool.submit(pose)
        restartable.start()
        assert client.fft(PAIR).tolist() == [4, 2]
        assert after_hello.result() == b""


def test_a_revoked_token_is_refused_until_it_is_back(dial, start_server, tmp_path):
    (tokens := tmp_path / "tokens").write_text("sesame")
    client = dial(start_server(f"--token_file={tokens}").address, token="sesame")

    def refusal():
        try:
            client.fft(PAIR)
        except PermissionError as error:
            return error.reason

    assert refusal() is None and client.describe().shared_memory
    replace(tokens, "barley")
    wait_until(lambda: refusal() == "BAD_TOKEN")
    replace(tokens, "sesame")
    wait_until(lambda: refusal() is None and client.describe().shared_memory)


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.topk(PAIR, 9),
        lambda client: client.compute(PAIR, S.multiply(np.ones(3))),
        lambda client: client.compute(PAIR, S.fft().peaks(1)),
        lambda client: client.compute(PAIR, branches=[S.abs().abs().abs().abs().abs()] * 60),
        lambda client: client.compute(PAIR, branches=[S] * 300),
        lambda client: list(client.stream([PAIR], S.topk(9))),
    ],
)
def test_errors_are_the_same_on_both_transports(dial, server, call):
    def error_of(client):
        with pytest.raises(spectrad.Error) as caught:
            call(client)
        error = caught.value
        return type(error), error.code, error.reason

    assert error_of(dial(server.address)) == error_of(dial(server.address, shared_memory=False))


def test_a_repeated_transform_still_checks_its_arguments_and_gives_new_arrays(client):
    x = noise([4, 8])
    results = [client.fft(x * i, 4) for i in range(4)]
    assert all(each.flags.owndata and each.flags.writeable for each in results)
    np.testing.assert_allclose(results, [np.fft.fft(x * i, 4) for i in range(4)], atol=1e-4)
    for _ in range(3):
        for same_shape in [x, np.asfortranarray(x), x[::-1], x.astype(">c8")]:
            np.testing.assert_allclose(client.fft(same_shape, 8), np.fft.fft(same_shape), atol=1e-5)
        client.fft2(x, (4, 8))
        for mistake in [lambda: client.fft(x, 8.0), lambda: client.fft2(x, (4, 8.0))]:
            with pytest.raises((TypeError, ValueError)):
                mistake()


@pytest.mark.parametrize("types", ["f4 f4", "f2 c16", "i4 f4", "i8 i2", ">f4 f4"])
def test_a_repeated_convolution_uses_its_own_arguments(connect, client, server, types):
    over_grpc = connect(server.address, shared_memory=False)
    first, second = types.split()
    for seed, mode in enumerate(["full", "same", "valid"] * 3):
        a, b = np.random.default_rng(seed).integers(-9, 9, (2, 100))
        a, b = a.astype(first), b.astype(second)
        shared = client.empty(b.shape, b.dtype)
        shared[...] = b
        for pair in [(a, b), (b, a), (a, a), (a, shared), (shared, a[::-1]), (a, client.keep(b))]:
            assert_same_bits(client.fftconvolve(*pair, mode), over_grpc.fftconvolve(*pair, mode))
    with pytest.raises(ValueError, match="mode"):
        client.fftconvolve(a, b, "whole")


def test_threads_get_their_own_results_whatever_the_sizes(client):
    def check(seed):
        x = np.full([[1, 40, 600][seed % 3], 1024], seed, np.float32)
        return np.all(client.rfft(x)[:, 0] == 1024 * seed)

    with concurrent.futures.ThreadPoolExecutor(12) as pool:
        assert all(pool.map(check, range(300)))


def test_the_message_limit_does_not_apply(dial, client, start_server):
    x = noise([2**17])
    assert_same_bits(dial(start_server("--max_message_bytes=4096").address).fft(x), client.fft(x))


def test_a_large_result_is_not_reused_while_a_view_of_it_lives(client):
    x = np.ones(40 * MIB, np.int8)
    view = client.compute(x, S).output[::MIB]
    for value in [2, 3]:
        x[:] = value
        assert np.array_equal(client.compute(x, S).output, x)
    assert np.all(view == 1)


@pytest.mark.parametrize("by_path", [False, True])
def test_calls_succeed_when_shared_memory_is_short(
    dial, client, start_server, tmp_path_factory, by_path
):
    path = tmp_path_factory.mktemp("s") / "socket"
    server = start_server("--memory_budget_bytes=32MiB", f"--local_socket={path}", METRICS)
    small = dial(f"local:{path}" if by_path else server.address)
    x = noise([1024, 1024])
    assert_same_bits(small.fft(x), client.fft(x))

    hoard = []
    for size in [MIB, MIB // 16]:
        while (array := small.empty(size, "u1")).base is not None:
            hoard.append(array)
    assert shared_bytes(server) >= 4 * MIB
    assert_same_bits(small.fft(x[:200]), client.fft(x[:200]))
    row = x[:16].ravel()
    if by_path:
        with pytest.raises(ConnectionError) as refusal:
            small.with_timeout(0.5).fft(row)
        assert refusal.value.reason == "SERVER_BUSY"
        hoard.clear()
    assert_same_bits(small.fft(row), client.fft(row))


def test_an_idle_client_gives_its_buffers_back(connect, own_server, monkeypatch):
    monkeypatch.setattr("spectrad._spares._KEEP_SECONDS", 0.2)
    client = connect(own_server.address)
    client.compute(np.ones(24 * MIB, "i1"), S.shift())
    client.fft(PAIR)
    wait_until(lambda: shared_bytes(own_server) == 0)
    assert client.compute(np.ones(24 * MIB, "i1"), S.shift()).output.all()


@pytest.mark.parametrize("how", ["timeout", "stream", "close", "interrupt", "task"])
def test_a_call_that_is_given_up_stops_on_the_server(connect, own_server, how):
    client, (x, steps) = connect(own_server.address), endless()

    def once_busy(action):
        threading.Thread(
            target=lambda: wait_until(lambda: busy_lanes(own_server)) or action()
        ).start()

    async def cancel_task():
        async with spectrad.AsyncClient(own_server.address) as other:
            task = asyncio.create_task(other.compute(x, steps))
            await asyncio.to_thread(wait_until, lambda: busy_lanes(own_server))
            task.cancel()
            await asyncio.to_thread(wait_until, lambda: not busy_lanes(own_server))
            assert task.cancelled() and (await other.fft(PAIR)).tolist() == [4, 2]

    if how == "task":
        asyncio.run(cancel_task())
    elif how == "close":
        once_busy(client.close)
        with pytest.raises(spectrad.Error, match="closed") as caught:
            client.compute(x, steps)
        assert caught.value.code == "CANCELLED"
    elif how == "interrupt":
        # A program that was started in the background ignores SIGINT.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        once_busy(lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            client.compute(x, steps)
    else:
        hasty = client.with_timeout(0.3)
        with pytest.raises(TimeoutError, match=own_server.address):
            hasty.compute(x, steps) if how == "timeout" else list(hasty.stream([x], steps))
    wait_until(lambda: not busy_lanes(own_server))
    if how != "close":
        assert client.fft(PAIR).tolist() == [4, 2]


def test_a_call_that_timed_out_spoils_no_later_one(dial, own_server):
    client = dial(own_server.address)
    arrays = [np.full(2**15, i, np.float32) for i in range(9)]
    client.rfft(arrays[0])
    with concurrent.futures.ThreadPoolExecutor() as pool:
        with own_server.frozen():
            for x in arrays[1:4]:
                with pytest.raises(TimeoutError):
                    client.with_timeout(0.02).rfft(x)
            later = [pool.submit(client.rfft, x) for x in arrays[4:]]
        assert [call.result()[0] for call in later] == [x.sum() for x in arrays[4:]]


@pytest.mark.parametrize("how", ["timeout", "close"])
def test_a_call_with_out_returns_only_once_the_server_has_let_go(dial, own_server, how):
    client = dial(own_server.address)
    x, out = client.empty(2, "f4"), client.empty(2, "c8")
    x[:] = PAIR
    client.fft(x, out=out)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        with own_server.frozen():
            hasty = client.with_timeout(0.05) if how == "timeout" else client
            call = pool.submit(hasty.fft, x, out=out)
            wait_until(lambda: unanswered(client))
            if how == "close":
                client.close()
            assert not concurrent.futures.wait([call], 0.3).done
        # A call that the server finishes before it sees the cancel may also succeed.
        assert isinstance(call.exception(), TimeoutError) or how == "close"


def unanswered(client):
    return getattr(client, "_client", client)._transports.local.session._unanswered


def test_a_call_with_out_ends_when_the_server_dies(dial, start_server):
    server = start_server(METRICS, ANY_COST, exit_status=-signal.SIGKILL, wrap=False)
    client, (x, steps) = dial(server.address, retry_for=0), endless()
    out = client.empty(len(x), "f4")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        call = pool.submit(client.compute, x, steps, out=out)
        wait_until(lambda: busy_lanes(server))
        server.stop(signal.SIGKILL)
        assert isinstance(call.exception(), ConnectionError)
    out[:] = 7
    assert out.sum() == 7 * len(x)


def test_a_stopping_server_finishes_what_it_has_taken(dial, own_server):
    client = dial(own_server.address, retry_for=0)
    x = np.ones([200, 1], "i1")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        call = pool.submit(client.compute, x, S.fft(2**17).ifft().fft().abs().reduce("max"))
        wait_until(lambda: call.done() or busy_lanes(own_server))
        assert own_server.stop() == 0
        np.testing.assert_allclose(call.result().output, 1, rtol=1e-4)
    with pytest.raises(ConnectionError, match="no spectrad server answers"):
        client.fft(PAIR)


def test_a_stream_counts_as_one_and_outlasts_a_restart(dial, restartable):
    client = dial(restartable.address, retry_for=PATIENCE_SECONDS)
    arrays = [np.full([2, 2**15][i % 2], i, np.float32) for i in range(300)]
    results = client.stream(arrays, S.reduce("max"))
    first = [next(results).output for _ in range(10)]
    assert answered(restartable.server, "ComputeStream", "OK") >= 10
    assert scrape(restartable.server)["spectrad_streams"] == 0
    restartable.server.stop()
    restartable.start()
    assert first + [result.output for result in results] == list(range(300))


def test_interrupts_at_any_moment_leave_a_client_working(connect, server):
    client, armed, interrupts = connect(server.address), [], 0

    def interrupt(*_):
        if armed:
            armed.clear()
            raise KeyboardInterrupt

    for _ in range(2):
        client.fft(PAIR)
    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        for i in range(2000):
            try:
                armed.append(True)
                signal.setitimer(signal.ITIMER_REAL, 1e-6 * (1 + i % 100))
                client.fft(PAIR * i)
                armed.clear()
            except KeyboardInterrupt:
                interrupts += 1
            assert client.fft(PAIR * -i)[0] == -4 * i
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert interrupts > 0
