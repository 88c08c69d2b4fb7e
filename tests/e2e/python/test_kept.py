"""The Python clients' `keep`."""

import concurrent.futures
import copy
import pickle

import numpy as np
import pytest
import spectrad
from spectrad import Steps

from support.pressure import METRICS, MIB, answered, noise
from support.reference import assert_same_bits
from support.replicas import NAME, NameServer
from support.scrape import scrape

S = Steps()
X = noise([3, 256])
LARGE = noise([2**16], seed=1)


def received(server):
    samples = scrape(server).items()
    return sum(value for name, value in samples if name.startswith("spectrad_received_bytes"))


USES = {
    "an input": lambda client, a: client.fft(a),
    "an input that is cropped": lambda client, a: client.fft(a, 100),
    "an input of topk": lambda client, a: client.topk(a, 3)[0],
    "an input of welch": lambda client, a: client.welch(a, nperseg=32)[1],
    "a stream's input": lambda client, a: list(client.stream([a, a], S.fft()))[1].output,
    "a factor": lambda client, a: client.compute(X, S.multiply(a, S.fft())).output,
    "twice": lambda client, a: client.compute(a, S.multiply(a).convolve(a)).output,
    "a stream's operand": lambda client, a: list(client.stream([X] * 3, S.multiply(a)))[2].output,
    "a kernel": lambda client, a: client.fftconvolve(X[0], a),
    "a window": lambda client, a: client.spectrogram(X.real, window=a)[2],
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_kept_or_sent_the_bits_are_the_same(either, server, use):
    client = either(server.address)
    for dtype in ["f4", ">f8", "i2", "u2", "u8", "?"]:
        # New values, so that the server lacks them at first.
        array = np.random.default_rng().integers(0, 100, 512).astype(dtype)[::2]
        kept, expected = client.keep(array), use(client, array)
        for _ in range(3):
            assert_same_bits(use(client, kept), expected)


def test_it_is_a_snapshot(client):
    array = np.float32([3, 1])
    kept = client.keep(array)
    array[:] = 0
    assert client.fft(kept).tolist() == [4, 2]
    assert (kept.shape, kept.dtype, repr(kept)) == ((2,), "f4", "<spectrad.Kept float32[2]>")
    with pytest.raises(ValueError):
        np.asarray(kept).flags.writeable = True
    np.array(kept)[:] = 0
    assert np.asarray(kept).tolist() == [3, 1]
    assert client.compute([1.0], S.multiply(client.keep(2.5))).output.tolist() == [2.5]
    assert client.fft(client.keep(np.ones([0, 2]))).shape == (0, 2)
    with pytest.raises(TypeError, match="numbers"):
        client.keep(["text"])


def test_it_crosses_the_wire_once_for_each_server(either, restartable):
    client = either(restartable.address)
    kept = client.keep(LARGE)
    steps = S.multiply(kept).reduce("sum")
    expected = client.compute(X[:, :1], S.multiply(LARGE).reduce("sum")).output
    for _ in range(2):
        before = received(restartable.server)
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            for result in pool.map(client.compute, [X[:, :1]] * 8, [steps] * 8):
                assert_same_bits(result.output, expected)
        for same in [pickle.loads(pickle.dumps(steps)), copy.deepcopy(steps)]:
            assert_same_bits(client.compute(X[:, :1], same).output, expected)
        assert len(list(client.stream([X[:, :1]] * 5, steps))) == 5
        client.topk(pickle.loads(pickle.dumps(kept)), 1)
        for _ in range(3):
            client.fft(kept)
        assert (received(restartable.server) - before) // LARGE.nbytes == 1
        restartable.server.stop()
        restartable.start()


def test_servers_behind_one_name_each_get_it_once(connect, start_server):
    first = start_server(METRICS, listen="127.0.0.2:0")
    port = first.address.rpartition(":")[2]
    servers = [first, start_server(METRICS, listen=f"127.0.0.3:{port}")]
    with NameServer() as dns:
        dns.hosts = ["127.0.0.2", "127.0.0.3"]
        client = connect(f"dns://{dns.address}/{NAME}:{port}")
        kept = client.keep(LARGE)
        for _ in range(40):
            assert client.topk(kept, 1)[1] == abs(LARGE).argmax()
    assert sum(map(received, servers)) // LARGE.nbytes <= 4


def test_the_pieces_of_a_call_bring_it_once(either, client, start_server):
    server = start_server(METRICS)
    other, x = either(server.address), noise([64, len(LARGE)])
    steps = S.multiply(other.keep(LARGE))
    expected = client.compute(x, S.multiply(LARGE)).output
    assert_same_bits(other.compute(x, steps).output, expected)
    assert answered(server, "Compute", "NOT_FOUND") == 1 < answered(server, "Compute", "OK")
    before = received(server)
    assert_same_bits(other.compute(x, steps).output, expected)
    assert received(server) - before < x.nbytes + LARGE.nbytes


def test_it_comes_back_after_an_eviction(either, start_server):
    server = start_server("--memory_budget_bytes=64MiB", METRICS)
    client = either(server.address)
    arrays = [np.full(MIB, i, np.int8) for i in range(12)]
    kept = [client.keep(array) for array in arrays]
    for _ in range(2):
        assert [client.topk(each, 1)[0] for each in kept] == list(range(12))
    assert received(server) >= 20 * MIB > 2 * scrape(server)["spectrad_kept_bytes"] > 0


def test_one_that_must_be_cut_travels_as_plain_bytes(connect, client, start_server):
    server = start_server("--max_message_bytes=65536", METRICS)
    narrow, x = connect(server.address, shared_memory=False), LARGE.reshape(64, -1)
    assert_same_bits(narrow.fft(narrow.keep(x)), client.fft(x))
    assert scrape(server)["spectrad_kept_bytes"] == 0
    assert isinstance(narrow.keep(x), spectrad.Kept)
