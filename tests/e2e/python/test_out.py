"""The Python clients' `empty` and `out=`."""

import pickle

import numpy as np
import pytest
import spectrad
from spectrad import Steps

from support.pressure import METRICS, MIB, answered, noise, wait_until
from support.reference import assert_same_bits
from support.scrape import scrape

X = noise([6, 64])


def shared_copy(client, x):
    array = client.empty(x.shape, x.dtype)
    array[...] = x
    return array


CALLS = {
    "fft": lambda client, x, **out: client.fft(x, **out),
    "irfftn": lambda client, x, **out: client.irfftn(x, (3, 10), **out),
    "no axes": lambda client, x, **out: client.fftn(x, axes=(), **out),
    "compute": lambda client, x, **out: client.compute(x, Steps().topk(3), **out).output,
    "to a scalar": lambda client, x, **out: (
        client.compute(x[0], Steps().reduce("sum"), **out).output
    ),
    "no rows": lambda client, x, **out: client.fft(x[:0], **out),
    "convolve": lambda client, x, **out: client.fftconvolve(x, X[:1, :5], axes=1, **out),
    "convolve columns": lambda client, x, **out: client.fftconvolve(x, X[:2, :1], **out),
    "convolve both": lambda client, x, **out: client.fftconvolve(x, X[:2, :5], **out),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_any_array_can_take_the_result(either, server, call):
    client = either(server.address)
    expected = call(client, X)
    shape, dtype = expected.shape, expected.dtype
    outs = [
        client.empty(shape, dtype),
        client.empty((3, *shape), dtype)[1, ...],
        client.empty((*shape, 2), dtype)[..., 1],
        np.empty(shape, dtype, order="F"),
    ]
    inputs = [X, shared_copy(client, X), shared_copy(client, np.stack([-X, X]))[1]]
    for x in [*inputs, shared_copy(client, X.T).T]:
        for out in outs * 2:
            out[...] = 0
            assert call(client, x, out=out) is out
            assert_same_bits(out, expected)
        assert_same_bits(call(client, x), expected)
        assert_same_bits(x, X)


def test_a_call_on_shared_arrays_goes_whole_and_needs_no_other_buffer(dial, client, start_server):
    server = start_server(METRICS)
    sharing, x = dial(server.address), noise([2048, 1024])
    shared, out = shared_copy(sharing, x), sharing.empty(x.shape, x.dtype)
    for _ in range(2):
        assert_same_bits(sharing.fft(shared, out=out), client.fft(x))
    sharing.compute(shared[5:], Steps().conj(), out=out[:-5])
    sharing.fftconvolve(shared.ravel()[:-8], shared[0, :9], out=out.ravel())
    assert answered(server, "Compute", "OK") == 4
    assert scrape(server)["spectrad_shared_bytes"] == 2 * x.nbytes


@pytest.mark.parametrize("rows", [4, 1100])
def test_out_may_overlap_the_input(either, client, server, rows):
    other, x = either(server.address), noise([rows, 1024])
    expected = client.fft(x)
    for both in [other.empty((rows + 1, 1024), x.dtype), np.empty((rows + 1, 1024), x.dtype)]:
        for out in [both[:-1], both[1:]]:
            both[:-1] = x
            assert_same_bits(other.fft(both[:-1], out=out), expected)


def test_a_bad_out_is_named(either, server):
    client = either(server.address)
    read_only = client.empty(X.shape, X.dtype)
    for _ in range(2):
        client.fft(X, out=read_only)
    read_only.flags.writeable = False
    for out, exception, words in [
        (client.empty((64, 6), X.dtype), ValueError, r"\(64, 6\), but the result .* \(6, 64\)"),
        (client.empty(X.shape, "f8"), TypeError, "float64, but the result is of complex64"),
        (read_only, ValueError, "read-only"),
        (X.tolist(), TypeError, "not list"),
    ]:
        with pytest.raises(exception, match=words):
            client.fft(X, out=out)
    with pytest.raises(ValueError, match="branches"):
        client.compute(X, branches=[Steps()], out=X.copy())


def test_empty_takes_what_numpy_does_if_it_is_of_numbers(either, server):
    client = either(server.address)
    for shape, dtype in [
        (3, float),
        ((), "c8"),
        ([2, 0], "i2"),
        ((2, 3), spectrad.iq([np.int8(1)] * 2).dtype),
    ]:
        array, like = client.empty(shape, dtype), np.empty(shape, dtype)
        assert (type(array), array.shape, array.dtype) == (np.ndarray, like.shape, like.dtype)
        assert array.flags.writeable and array.flags.c_contiguous
    with pytest.raises(ValueError, match="negative"):
        client.empty((2, -1))
    with pytest.raises(TypeError, match="numbers"):
        client.empty(2, object)


def test_a_buffer_is_freed_when_its_last_view_dies(connect, start_server):
    server = start_server(METRICS)
    client = connect(server.address)
    view = client.empty(MIB, "u1")[5:9]
    others = [client.empty(1) for _ in range(600)]
    del others
    wait_until(lambda: scrape(server)["spectrad_shared_bytes"] == MIB)
    del view
    wait_until(lambda: scrape(server)["spectrad_shared_bytes"] == 0)


def test_shared_arrays_outlive_their_client_and_their_server(dial, connect, client, restartable):
    first = dial(restartable.address)
    x, out = shared_copy(first, X), first.empty(X.shape, X.dtype)
    expected = client.fft(X)
    restartable.server.stop()
    restartable.start()
    for user in [first, first, connect(restartable.address)]:
        out[...] = 0
        assert_same_bits(user.fft(x, out=out), expected)
    first.close()
    restartable.server.stop()
    assert_same_bits(pickle.loads(pickle.dumps(x)), X)
    assert_same_bits(out, expected)
