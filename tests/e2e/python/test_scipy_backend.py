"""spectrad.scipy_backend sends a transform to the server if that is faster, and breaks no other."""

import contextlib
import importlib.util
import socket
import sys
import types
from unittest import mock

import numpy as np
import pytest
import scipy.fft
import scipy.signal
import spectrad
from spectrad._retrying_call import RetryingCall

from support.pressure import METRICS
from support.python_checks import assert_scipys_tests_pass, calls_served
from support.server_process import PATIENCE_SECONDS

X = np.random.default_rng(0).standard_normal((4, 16))
# Its length is prime, which makes SciPy slow.
AWKWARD = np.random.default_rng(0).standard_normal(16411, np.float32)


def test_scipys_own_tests_pass(start_server, build_dir, tmp_path):
    if not importlib.util.find_spec("scipy.fft.tests"):
        pytest.skip("this SciPy comes without its tests; --downloads runs them")
    path = str(build_dir / "python")
    assert_scipys_tests_pass(sys.executable, start_server(METRICS), tmp_path, PYTHONPATH=path)


def test_with_always_every_fourier_transform_goes_to_the_server(start_server, connect):
    server = start_server(METRICS)
    backend = spectrad.scipy_backend(connect(server.address), always=True)
    for compute, calls in [
        (lambda: scipy.fft.rfft(X, 8, 0, "ortho"), 1),
        (lambda: scipy.fft.ihfft2(x=X.tolist(), workers=2), 1),
        (lambda: scipy.signal.fftconvolve(X, X), 3),
        (lambda: scipy.fft.dct(X), 0),
        (lambda: scipy.fft.fft(X.astype(np.longdouble)), int(np.longdouble().itemsize == 8)),
    ]:
        expected, before = compute(), calls_served(server)
        with scipy.fft.set_backend(backend):
            np.testing.assert_allclose(compute(), expected, atol=1e-12)
        assert calls_served(server) - before == calls


@pytest.fixture
def calls():
    """Notes each request that a client begins."""
    with mock.patch.object(
        RetryingCall, "compute", autospec=True, side_effect=RetryingCall.compute
    ) as calls:
        yield calls


@pytest.fixture
def clock(monkeypatch):
    """A fake clock for the back end, on which each call to the server takes `trip_seconds`."""
    clock = types.SimpleNamespace(now=1.0, trip_seconds=0.0, trips=0)
    clock.monotonic = lambda: clock.now
    send = spectrad._scipy_backend._send

    def timed(*arguments):
        clock.trips += 1
        clock.now += clock.trip_seconds
        return send(*arguments)

    monkeypatch.setattr("spectrad._scipy_backend.time", clock)
    monkeypatch.setattr("spectrad._scipy_backend._send", timed)
    monkeypatch.setattr("spectrad._scipy_backend._GRACE_SECONDS", PATIENCE_SECONDS)
    return clock


@contextlib.contextmanager
def installed(backend, how):
    try:
        if how.startswith("set_backend"):
            with scipy.fft.set_backend(backend, only="only" in how, coerce="coerce" in how):
                yield
        elif how == "register_backend":
            scipy.fft.register_backend(backend)
            yield
        else:
            scipy.fft.set_global_backend(backend, only="only" in how)
            yield
    finally:
        # SciPy has no public way to take a registered back end out.
        scipy._lib.uarray.clear_backends("numpy.scipy.fft")
        scipy.fft.set_global_backend("scipy", try_last=True)


WAYS = [
    "set_backend",
    "set_backend, only",
    "set_backend, coerce",
    "set_global_backend",
    "set_global_backend, only",
    "register_backend",
]
NOT_FOR_THE_SERVER = [
    *(
        lambda name=f"{inverse}{kind}{axes}": getattr(scipy.fft, name)(X, norm="ortho")
        for inverse in ["", "i"]
        for kind in ["dct", "dst"]
        for axes in ["", "n"]
    ),
    lambda: scipy.fft.fht(X, 0.1, 0.5),
    lambda: scipy.fft.ifht(X, 0.1, 0.5),
    lambda: scipy.fft.fft(X.astype(object)),
    lambda: scipy.fft.fft(np.arange(4).astype("m8[s]")),
    lambda: scipy.fft.irfft(X, 0),
    lambda: scipy.fft.fftn(X, axes=()),
    *([lambda: scipy.fft.rfft(X.astype(np.longdouble))] if np.longdouble().itemsize > 8 else []),
]
MISTAKES = [
    {"n": -1},
    {"n": 16411.0},
    {"axis": 1},
    {"norm": "both"},
    {"workers": 0},
    {"plan": object()},
    {"s": 3},
    {"out": None},
    {"x": AWKWARD * 1j},
    {"x": ["a"]},
    {"x": 1.0},
]


def error_of(options):
    with pytest.raises((TypeError, ValueError, IndexError, NotImplementedError)) as caught:
        scipy.fft.rfft(**{"x": AWKWARD} | options)
    return caught.type, str(caught.value), caught.value.__context__.__class__


@pytest.mark.parametrize("always", [False, True])
@pytest.mark.parametrize("how", WAYS)
def test_what_is_not_for_the_server_goes_as_without_it(client, calls, clock, how, always):
    expected = [compute() for compute in NOT_FOR_THE_SERVER]
    errors = list(map(error_of, MISTAKES))
    with installed(spectrad.scipy_backend(client, always), how):
        for compute, wanted in zip(NOT_FOR_THE_SERVER, expected, strict=True):
            got = compute()
            assert got.dtype == wanted.dtype and np.array_equal(got, wanted)
        assert list(map(error_of, MISTAKES)) == errors
        assert calls.call_count == 0
        spectrum = scipy.fft.rfft(AWKWARD, overwrite_x=False, workers=-1)
    assert calls.call_count == 1
    np.testing.assert_allclose(spectrum, np.fft.rfft(AWKWARD.astype(float)), atol=1e-3)


@pytest.mark.parametrize("shared_memory", [False, True])
def test_only_what_gains_makes_a_trip(connect, server, clock, shared_memory):
    client = connect(server.address, shared_memory=shared_memory)
    signal = np.resize(AWKWARD, 2**17)
    for compute, trips in [
        (lambda: scipy.signal.welch(signal[:20_000])[1], 0),
        (lambda: scipy.signal.spectrogram(signal)[2], 0),
        (lambda: scipy.signal.stft(signal)[2], 0),
        (lambda: scipy.signal.fftconvolve(signal[:50_000], AWKWARD), 0),
        (lambda: scipy.signal.oaconvolve(signal, AWKWARD[:100]), 0),
        (lambda: scipy.fft.fft(signal), int(shared_memory)),
        (lambda: scipy.fft.fft2(signal.reshape(256, -1)), 0),
        (lambda: scipy.fft.fft(signal, 1009), 0),
        (lambda: scipy.fft.fft(np.resize(signal, (64, 1009))), int(shared_memory)),
        (lambda: scipy.fft.fft(AWKWARD, 2**15), 0),
        (lambda: scipy.fft.fft(AWKWARD), 1),
        (lambda: scipy.fft.irfft(signal, 2 * 65537), 1),
        (lambda: scipy.signal.hilbert(signal[:-1]), 2),
    ]:
        expected, clock.trips = compute(), 0
        with scipy.fft.set_backend(spectrad.scipy_backend(client)):
            actual = compute()
        assert clock.trips == trips and actual.dtype == expected.dtype
        np.testing.assert_allclose(actual, expected, atol=1e-5 * abs(expected).max())


def test_the_programs_other_back_end_keeps_what_is_not_sent(client):
    class Other:
        __ua_domain__ = "numpy.scipy.fft"

        def __ua_function__(self, method, args, kwargs):
            return "the other's"

    ours = spectrad.scipy_backend(client)
    with installed(ours, "set_global_backend"):
        assert scipy.fft.fft([1, 1]).tolist() == [2, 0]
    with installed(Other(), "set_global_backend"), scipy.fft.set_backend(ours):
        assert scipy.fft.fft(X) == scipy.fft.dct(X) == "the other's"


def test_trips_that_lose_time_are_made_seldom(client, clock):
    clock.trip_seconds = 1
    with scipy.fft.set_backend(spectrad.scipy_backend(client)):
        for _ in range(60):
            scipy.fft.fft(AWKWARD)
            clock.now += 1
    assert clock.trips == 3


@pytest.mark.parametrize("fault", ["absent", "silent", "closed", "too large"])
def test_scipy_computes_what_the_server_does_not(
    start_server, connect, calls, clock, caplog, monkeypatch, fault
):
    expected, clock.trip_seconds = scipy.fft.fft(AWKWARD), 1
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        if fault == "silent":
            holder.listen()
            monkeypatch.setattr("spectrad._scipy_backend._GRACE_SECONDS", 0.05)
        elif fault == "too large":
            address = start_server("--max_message_bytes=65536", "--local_socket=off").address
        client = connect(address)
        if fault == "closed":
            client.close()
        with scipy.fft.set_backend(spectrad.scipy_backend(client)):
            assert np.array_equal(scipy.fft.fft(AWKWARD), expected)
            assert np.array_equal(scipy.fft.fft(AWKWARD), expected)
        assert calls.call_count == 1
        assert [record.name for record in caplog.records] == ["spectrad"]

        insistent = spectrad.scipy_backend(client.with_timeout(0.05), always=True)
        with scipy.fft.set_backend(insistent), pytest.raises((spectrad.Error, ValueError)):
            scipy.fft.fft(AWKWARD)


def test_an_async_client_is_refused():
    with pytest.raises(TypeError, match="needs a spectrad.Client"):
        spectrad.scipy_backend(spectrad.AsyncClient())
