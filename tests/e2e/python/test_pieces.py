"""Calls of the Python client that go in pieces, and the reasons for refusals."""

import asyncio
import gc
import os
import pickle
import signal
import subprocess
import threading

import numpy as np
import pytest
import scipy.fft
import scipy.signal
import spectrad
from spectrad import Steps
from spectrad.v1 import spectral_pb2 as pb

from support import tensors
from support.pressure import METRICS, answered, numbered, wait_until
from support.python_fakes import refuse
from support.random_cases import pick
from support.random_pipelines import pipeline_case
from support.reference import assert_same_bits, describe
from support.scrape import scrape
from support.server_process import PATIENCE_SECONDS, ServerProcess
from support.service import Service

LIMIT = 2**16
RNG = np.random.default_rng(0)
S = Steps()


def assert_same(actual_results, expected_results, case=""):
    for actual, expected in zip(actual_results, expected_results, strict=True):
        for name in ["output", "indices", "positions"]:
            if getattr(expected, name) is None:
                assert getattr(actual, name) is None
            else:
                assert_same_bits(getattr(actual, name), getattr(expected, name), case)


def as_fields(value):
    """A protobuf value as the client holds it: a message is a dict, and a Tensor an array."""
    if isinstance(value, pb.Tensor):
        x = tensors.decode(value)
        return tensors.to_parts(x).reshape(x.shape) if tensors.name_of(x) == "bfloat16" else x
    if hasattr(value, "ListFields"):
        return {field.name: as_fields(each) for field, each in value.ListFields()}
    if isinstance(value, (int, float)):
        return value
    return tuple(value) if isinstance(value[0], int) else [as_fields(each) for each in value]


def as_steps(messages):
    steps = Steps()
    steps._messages = [as_fields(message) for message in messages]
    return steps


@pytest.fixture(scope="module")
def narrow_server(build_dir, device_option):
    flags = f"--device={device_option}", f"--max_message_bytes={LIMIT}"
    with ServerProcess(build_dir, flags) as process:
        yield process


@pytest.fixture
def narrow(narrow_server, connect):
    return connect(narrow_server.address, shared_memory=False)


BIG = RNG.standard_normal((3, 41, 128))
CUTS = {
    "rows of rows, cut along two axes": (BIG, S.fft(), None),
    "only the response is too large": (BIG[0, :, :8], S.fft(512), None),
    "beyond gRPC's limit on the server": (np.resize(BIG, (1100, 128)), S.reduce("sum"), None),
    "columns": (BIG, S.rfft(axis=(0, 1)), None),
    "column-major": (np.asfortranarray(BIG), S.fft(axis=0).shift(0), None),
    "an axis folds away before the rows": (BIG, S.reduce("max", 0).slice(1, 30, axis=0), None),
    "an operand with rows": (BIG, S.multiply(BIG[0], S.conj()).fft(), None),
    "an operand that broadcasts": (BIG, S.make_complex(BIG[:, :1]).fft(axis=(0, 2)), None),
    "an operand whose axes move": (BIG[0], S.multiply(BIG, S.reduce("sum", 0)), None),
    "a bank of filters": (BIG[0, 0], S.convolve(BIG), None),
    "a number as an operand": (BIG, S.multiply(0.3).rfft(), None),
    "an operand with an axis of its own": (BIG[0], S.multiply(BIG[:, :1]).fft(), None),
    "two axes, of which one is an operand's": (BIG[0, :, None], S.convolve(BIG[1]), None),
    "a reshape that keeps the rows": (BIG, S.reshape((3, 41, 8, 16)).fft(), None),
    "a reshape with -1 for the rows": (BIG[0], S.reshape((-1, 8, 16)).fft(), None),
    "a transform over two axes": (BIG.reshape(41, 16, 24), S.fft(axis=(1, 2)), None),
    "one long axis, pointwise": (BIG.ravel(), S.abs(), None),
    "branches": (BIG, S.abs(), [S.welch(nperseg=32).peaks(2), S.reduce("min", 0).topk(3)]),
    "a spectrogram": (BIG, S.spectrogram(window=np.hanning(32)), None),
}


@pytest.mark.parametrize(("x", "steps", "branches"), CUTS.values(), ids=CUTS)
def test_a_large_call_has_the_bits_that_it_would_whole(client, narrow, x, steps, branches):
    assert_same(*(c.compute(x, steps, branches=branches or [S]) for c in [narrow, client]))


def test_random_pipelines_have_the_same_bits_whole_and_in_pieces(client, start_server, connect):
    limits = [128, 512, 2048]
    limited = [
        connect(start_server(f"--max_message_bytes={n}").address, shared_memory=False)
        for n in limits
    ]
    rng = np.random.default_rng(0)
    cut = 0
    for _ in range(300):
        x, trunk, branches = pipeline_case(
            rng, pick(rng, ["float32", "complex64", "float64", "int16"])
        )
        arguments = {"steps": as_steps(trunk), "branches": [*map(as_steps, branches)] or [S]}
        case = describe(x, *trunk) + str(branches)
        whole = client.compute(x, **arguments)
        for limit, other in zip(limits, limited, strict=True):
            try:
                assert_same(other.compute(x, **arguments), whole, case)
                cut += max(x.nbytes, whole[0].output.nbytes) > limit
            except spectrad.Error as error:
                assert error.reason == "MESSAGE_LIMIT", case
    assert cut >= 60


def test_random_pipelines_have_the_same_bits_on_both_transports(client, server, connect):
    over_grpc = connect(server.address, shared_memory=False)
    rng = np.random.default_rng(1)
    for _ in range(200):
        x, trunk, branches = pipeline_case(rng, pick(rng, ["float32", "complex128", "int16"]))
        arguments = {"steps": as_steps(trunk), "branches": [*map(as_steps, branches)] or [S]}
        case = describe(x, *trunk) + str(branches)
        assert_same(client.compute(x, **arguments), over_grpc.compute(x, **arguments), case)


@pytest.mark.parametrize(("x", "steps", "branches"), CUTS.values(), ids=CUTS)
def test_pieces_that_overlap_have_the_bits_of_the_whole(
    client, server, either, monkeypatch, x, steps, branches
):
    whole = client.compute(x, steps, branches=branches or [S])
    for transport in ["grpc", "local"]:
        monkeypatch.setattr(f"spectrad._{transport}_calls._OVERLAP_FROM_BYTES", 1000)
        monkeypatch.setattr(f"spectrad._{transport}_calls._PIECE_BYTES", 20_000)
    assert_same(either(server.address).compute(x, steps, branches=branches or [S]), whole)


def test_a_large_array_goes_in_pieces_and_one_long_row_whole(start_server, either, monkeypatch):
    for transport in "grpc", "local":
        monkeypatch.setattr(f"spectrad._{transport}_calls._OVERLAP_FROM_BYTES", 8 << 20)
        monkeypatch.setattr(f"spectrad._{transport}_calls._PIECE_BYTES", 4 << 20)
    server = start_server(METRICS)
    client = either(server.address)
    x = RNG.standard_normal((1024, 4096), np.float32)
    assert np.array_equal(client.compute(x, S.shift()).output, np.fft.fftshift(x, -1))
    assert answered(server, "Compute", "OK") == 8
    assert np.array_equal(client.compute(x.ravel(), S.shift()).output, np.fft.fftshift(x.ravel()))
    assert answered(server, "Compute", "OK") == 9


@pytest.fixture
def no_collection_pauses():
    """A stopping server waits half a second for the next piece, and a collection can take that."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_collection_pauses")
def test_a_server_that_is_stopping_lets_a_call_in_pieces_finish(start_server, either, monkeypatch):
    for transport in "grpc", "local":
        monkeypatch.setattr(f"spectrad._{transport}_calls._OVERLAP_FROM_BYTES", 1)
        monkeypatch.setattr(f"spectrad._{transport}_calls._PIECE_BYTES", 80_000)
    server = start_server()
    client, make_piece = either(server.address, retry_for=0), spectrad._pieces.Cut.piece

    def is_draining():
        with Service(server.address) as service:
            return service.start(numbered(1)).exception() is not None

    def piece(cut, start, *others):
        if start == cut.starts[20]:
            os.kill(server.pid, signal.SIGTERM)
            wait_until(is_draining)
        return make_piece(cut, start, *others)

    monkeypatch.setattr("spectrad._pieces.Cut.piece", piece)
    # The last piece is shorter, and so needs an explanation and a buffer of its own.
    x = RNG.standard_normal((1003, 1000), np.float32)
    assert np.array_equal(client.compute(x, S.shift()).output, np.fft.fftshift(x, -1))
    with pytest.raises(spectrad.Error) as caught:
        client.compute(x, S.shift())
    assert caught.value.code == "UNAVAILABLE" and server.wait() == 0


def test_over_grpc_pieces_go_side_by_side_on_connections_of_their_own(dial, fake_server):
    all_there = threading.Barrier(8, timeout=PATIENCE_SECONDS)
    fake_server.handlers = [lambda _: all_there.wait() and None] * 8
    x = RNG.standard_normal((2048, 4096), np.float32)
    assert np.array_equal(dial(fake_server.address).compute(x, S).output, x)
    assert len(fake_server.peers) == 8


@pytest.mark.parametrize("has_threads", [True, False])
def test_cancelling_a_task_cancels_each_of_its_pieces(fake_server, monkeypatch, has_threads):
    if not has_threads:
        monkeypatch.setattr("spectrad._threads._ENOUGH_THREADS", 0)
        monkeypatch.setattr("spectrad._threads._idle", [])
    all_there = threading.Barrier(9, timeout=PATIENCE_SECONDS)
    left = []

    def hang(context):
        context.add_callback((ended := threading.Event()).set)
        all_there.wait()
        left.append(ended.wait(PATIENCE_SECONDS))

    async def main(x):
        async with spectrad.AsyncClient(fake_server.address, shared_memory=False) as client:
            task = asyncio.create_task(client.compute(x, S))
            await asyncio.to_thread(all_there.wait)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            await asyncio.to_thread(wait_until, lambda: len(left) == 8)
            assert all(left) and fake_server.requests == 8
            assert np.array_equal((await client.compute(x, S)).output, x)

    fake_server.handlers = [hang] * 8
    asyncio.run(main(RNG.standard_normal((2048, 4096), np.float32)))


def test_over_grpc_a_full_server_gets_fewer_connections(dial, fake_server):
    client = dial(fake_server.address, retry_for=0)
    x = RNG.standard_normal((2048, 4096), np.float32)
    client.compute(x[:1], S)
    (first,) = fake_server.peers
    refused = []
    all_refused = threading.Event()

    def only_the_first(context):
        if context.peer() == first:
            all_refused.wait(PATIENCE_SECONDS)
            return
        refused.append(context.peer())
        if len(refused) == 7:
            all_refused.set()
        refuse(reason="SERVER_BUSY")(context)

    fake_server.handlers = [only_the_first] * 99
    for _ in range(2):
        assert np.array_equal(client.compute(x, S).output, x)
    assert len(refused) in (7, 8)


def test_scipys_functions_are_cut_too(narrow):
    np.testing.assert_allclose(narrow.rfft(BIG, axis=1), scipy.fft.rfft(BIG, axis=1), atol=1e-11)
    np.testing.assert_allclose(
        narrow.welch(BIG, nperseg=32, axis=1)[1], scipy.signal.welch(BIG, nperseg=32, axis=1)[1]
    )
    arguments = BIG, BIG[:1, :3, :3], "same", (1, 2)
    np.testing.assert_allclose(
        narrow.fftconvolve(*arguments), scipy.signal.fftconvolve(*arguments), atol=1e-11
    )


@pytest.mark.parametrize(
    "flags", [[], [f"--max_message_bytes={LIMIT}"]], ids=["whole", "too large"]
)
def test_the_cost_limit_holds_for_the_whole_call(start_server, either, flags):
    cheap = either(start_server("--max_request_cost=100000", *flags).address)
    cheap.fft(BIG[0, :4])
    for call in [lambda: cheap.fft(BIG), lambda: list(cheap.stream([BIG], S.fft()))]:
        with pytest.raises(spectrad.Error, match="--max_request_cost") as refusal:
            call()
        error = pickle.loads(pickle.dumps(refusal.value))
        assert (error.code, error.reason) == ("RESOURCE_EXHAUSTED", "COST_LIMIT")
        assert error.size > error.limit == 100000


def test_a_call_that_needs_too_much_memory_is_cut(client, start_server, either):
    small = either(start_server("--memory_budget_bytes=2MiB", "--max_message_bytes=1MiB").address)
    x = np.resize(BIG, (512, 256))
    assert_same_bits(small.compute(x, S.conj()).output, client.compute(x, S.conj()).output)


def test_a_large_operand_for_a_few_rows_fits_a_small_budget(client, start_server, either):
    small = either(start_server("--memory_budget_bytes=16MB", "--max_message_bytes=8MB").address)
    x, operand = np.float32(BIG[0, :8, :1]), np.resize(np.float32(BIG), 300_000)
    steps = S.multiply(operand).reduce("sum")
    assert_same_bits(small.compute(x, steps).output, client.compute(x, steps).output)


def test_an_invalid_request_has_its_reason_whatever_its_size(narrow):
    for x in [BIG[0, 0], BIG]:
        with pytest.raises(ValueError) as refusal:
            narrow.compute(x, S.topk(999))
        with pytest.raises(ValueError) as failure:
            list(narrow.stream([x], S.topk(999)))
        assert refusal.value.reason == failure.value.reason == "INVALID_REQUEST"


def test_a_client_that_has_cut_a_call_still_pickles(narrow):
    spectrum = narrow.fft(BIG)
    with pickle.loads(pickle.dumps(narrow)) as copy:
        assert_same_bits(copy.fft(BIG), spectrum)


def test_the_cpp_client_makes_the_same_pieces(build_dir, start_server, connect, tmp_path):
    server = start_server(f"--max_message_bytes={LIMIT}", "--local_socket=off", METRICS)

    def pieces():
        counts = scrape(server)
        names = [f'spectrad_requests_total{{code="OK",method="{m}"}}' for m in ["Fft", "Compute"]]
        return sum(counts.get(name, 0) for name in names)

    spectrum = connect(server.address).fft(BIG + 0j)
    by_python = pieces()
    np.save(tmp_path / "x.npy", BIG + 0j)
    command = [
        build_dir / "bin/spectra",
        "fft",
        "x.npy",
        "-o",
        "y.npy",
        f"--server={server.address}",
    ]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=PATIENCE_SECONDS)
    assert pieces() == 2 * by_python > 2
    assert_same_bits(np.load(tmp_path / "y.npy"), spectrum)


@pytest.mark.parametrize(
    "steps",
    [S.fft(axis=(0, 1, 2)), S.reshape(-1), S.fft(2**14), S.shift((0, 1)).multiply(BIG[0, 0]).fft()],
    ids=repr,
)
def test_what_has_no_small_rows_is_refused_with_the_limit(narrow, steps):
    with pytest.raises(spectrad.Error, match="--max_message_bytes") as refusal:
        narrow.compute(BIG, steps)
    assert (refusal.value.code, refusal.value.reason) == ("RESOURCE_EXHAUSTED", "MESSAGE_LIMIT")
    assert refusal.value.size > refusal.value.limit == LIMIT


def test_a_stream_cuts_what_is_too_large_and_keeps_its_order(narrow):
    arrays = [BIG[0, 0], BIG, BIG[0, 1], BIG[0], np.resize(BIG, (700, 128)), BIG[0, 2]]
    for x, result in zip(arrays, narrow.stream(arrays, S.fft()), strict=True):
        np.testing.assert_allclose(result.output, scipy.fft.fft(x), atol=1e-11)
    answers = narrow.stream(arrays, branches=[S.abs(), S.reduce("max")])
    for x, (magnitudes, largest) in zip(arrays, answers, strict=True):
        assert np.array_equal(magnitudes.output, abs(x))
        assert np.array_equal(largest.output, x.max(-1))
