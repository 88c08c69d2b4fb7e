"""`run` gives what the function gives on ordinary arrays, or says what the server cannot do."""

import collections
import concurrent.futures
import pickle
import re

import numpy as np
import pytest
import scipy.fft
import scipy.signal
import spectrad
from numpy.lib.stride_tricks import sliding_window_view
from spectrad._lazy import graph, tracing
from spectrad._lazy.array import tensor

from support.pressure import METRICS, answered, received_bytes

from .lazy_checks import assert_explained, assert_same, noise

X = noise((3, 4, 10), "f4")
NAMES = {
    "np": np,
    "scipy": scipy,
    "spectrad": spectrad,
    "noise": noise,
    "sliding_window_view": sliding_window_view,
}
ODD = np.array([[0.0, -0.0, 1.5, -2.5], [np.inf, -np.inf, np.nan, 1e-30], [3, 3, -1, -1]])


def function_of(code):
    """Statements in `x`, of which the last is the result."""
    *statements, result = code.split("; ")
    names = dict(NAMES)
    exec("\n    ".join(["def function(x):", *statements, f"return {result}"]), names)
    return names["function"]


def assert_runs(client, service, code, x):
    function = function_of(code)
    with np.errstate(all="ignore"):
        expected = function(x.copy())
    assert_same(client.run(function, x), expected, code)
    assert_explained(service, function, x, case=code)


@pytest.mark.parametrize(
    "code",
    [
        "x",
        "x[0, 0, 0], x.sum(), x.max() - x.min(), x[1, 2, 3] * x",
        "2 - x, 2 / x, 2**x, -x, +x, x**2, x**3, abs(x) ** 0.5, x // 0.25, x % 0.25",
        "x * np.float64(2), x * np.float32(2), x * 2j, x + np.arange(10), np.ones(10, 'f4') * x",
        "(x > 0) & (x < 1), (x > 0) | (x < -1), (x > 0) ^ (x > 1), ~(x > 0), np.logical_not(x)",
        "np.arctan2(x, x[0]), np.hypot(x, 2), np.angle(x + 1j, deg=True), np.exp(1j * x)",
        "x @ noise((10, 5)), x @ noise(10, 'c8'), noise((2, 4), 'f4') @ x, x[0].dot(x[1].T)",
        "x.astype('f2') * 3, x.astype('f2').mean(), (x * 9).astype('i1'), x.astype(bool)",
        "i = (x * 1e5).astype('i4'); i.astype('u2'), i.astype('u4'), (abs(x) * 9).astype('u2')",
        "u = (x > 0).astype('u8'); np.where(x > 1, 7, u), np.maximum(u, u[0]), np.clip(u, -1, 0)",
        "x.std(-1, ddof=1), np.var(x + 1j * x[0], (0, 2)), np.median(x, (0, 1), keepdims=True)",
        "x.argmax(), x.argmin(1, keepdims=True), x.argmax(-1) * 2 + 1, x.argmax(-1) // 3 % 2",
        "x.max(1, keepdims=True), x.argmax(1), x.min(1), x.max(2), x[0, 0].argmax(), x[0, 0].max()",
        "v = x[0, 0]; v.argmax(), v.max() + 1, np.pad(np.pad(v, (1, 2)), (3, 0)), np.roll(v, 7)",
        "(x > 0).sum(-1), (x > 0).mean(), (x * 1e17).astype('i8').sum(), x.astype('i4').max(0)",
        "x[..., x[0, 0].argmax()], x.ravel()[spectrad.topk(x.ravel(), 3)[1]], x.take([1, 0], 1)",
        "x[[0, 2], :, [1, -1]], x[:, [[0], [3]], [1, 2]], x[None, ..., None, ::-3], x[:, 4:]",
        "np.pad(x, 2, constant_values=(1, 7)), np.pad(x, [(0, 0), (9, 9), (0, 25)], 'reflect')",
        "np.diff(x, prepend=0, append=x[..., :2]), np.roll(x, (1, -2), (0, 2)), np.flip(x, 1)",
        "np.expand_dims(x, (0, 2)).squeeze(), x.swapaxes(0, 2), np.broadcast_to(x, (2, 3, 4, 10))",
        "sliding_window_view(x, (2, 3), (1, 2)), sliding_window_view(x, 4, -1)[:, :, 1:-1:2]",
        "np.concatenate([x, noise((3, 4, 2))], -1), np.concatenate([x, x], None), np.stack([*x])",
        "np.ones_like(x, 'i2'), np.full_like(x, 2.5, shape=(2, 2)), x.flatten(), x.copy()",
        "np.fft.fft2(x), np.fft.irfft2(x), np.fft.rfftn(x, (5, 6), (0, 2)), np.fft.ifftn(x)",
        "scipy.fft.rfft(x=x, workers=2), scipy.fft.hfft2(x), scipy.fft.fftshift(x, -1)",
        "scipy.fft.dctn(x, 3, (2, 12)), scipy.fft.idctn(x, norm='ortho'), scipy.fft.dct(x + 1j)",
        "scipy.fft.dct(x, norm='ortho', orthogonalize=False), x * scipy.fft.dct(noise(4), n=10)",
        "spectrad.topk(x, 2, 1, largest=False), spectrad.topk(x, 4, sorted=False)",
        "spectrad.peaks(x, 3, distance=3, height=0)[:2], spectrad.peaks(x, 1, axis=1)[:2]",
        "x += 1; x *= x; x /= 2; np.subtract(x, 1, out=x); x",
        "x[:, 1] = 5; x[..., ::3] *= 2; x[[0, 2]] += x[1]; x[x < 0] = 0; x",
        "g = np.zeros_like(x, complex, shape=(3, 4, 32)); g[..., np.arange(10) * -3] = x; g",
        "g = np.zeros_like(x[0, 0]); g[spectrad.topk(x[0, 0], 2)[1]] = 1; g",
        "s = x.sum(); t = s; s += x[0, 0]; n = (x > 0).sum(); n /= 2; s, t, n",
        "np.pad(x, {-1: (2, 3), 0: 1}), np.sum(x, 1, out=None), x.nbytes, np.conj(x > 0)",
        "y = x.copy(); y[0] = 0; x, y",
        "y = x.astype('f4', copy=False); y *= 2; x",
        "y = np.astype(x, 'f4', copy=False); y *= 2; z = np.astype(x, 'f4'); z *= 2; x, z",
        "np.var(x + 1j * x[0], dtype='f4'), (x + 2j * x).std(0, 'f4'), x.var(-1, 'f8', ddof=1)",
        "np.full_like(x, np.arange(10) / 4), np.full_like(x, [[1.5], [2]], 'i2', shape=(2, 3))",
        "np.stack([x.astype('i1'), (x > 0).astype('u2'), x]), scipy.fft.dctn(x > 0, axes=())",
        "y = x**1; y += 1; z = np.positive(x); z *= 2; x, y, z",
        "h = x.astype(np.dtype('>f2')); h * 3, h + h, np.sqrt(abs(h)), h / h.max()",
        "c = np.ones(10); y = x * c; c[:] = 5; y + c",
    ],
)
@pytest.mark.filterwarnings("ignore:Casting complex values to real")
def test_an_operation_gives_what_numpy_does(client, service, code):
    assert_runs(client, service, code, X)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "code",
    [
        "x.max(1), x.min(0), x.argmax(1), x.argmin(1), np.median(x, 0), x.sum(1), x.mean(0)",
        "np.maximum(x, 0), np.minimum(x[0], x), np.clip(x, -1, 1), np.isnan(x), x == x, x < np.inf",
        "1 / x, np.sqrt(x), np.log(x), x + np.nan, 1 / (x * -0.0), np.where(x, x, -np.inf), x**0",
    ],
)
def test_zeros_infinities_and_nans_go_as_in_numpy(client, service, code, dtype):
    assert_runs(client, service, code, ODD.astype(dtype))


@pytest.mark.parametrize("shape", [(0,), (3, 0), (0, 4), ()])
def test_an_empty_array_or_a_scalar_goes_as_in_numpy(client, service, shape):
    code = "x * 2, x.sum(), x[None].sum(-1), x.T, np.stack([x, x]), np.pad(x[None], 1), x > 0"
    assert_runs(client, service, code, np.ones(shape, "f4"))


def test_a_transform_of_half_precision_to_real_numbers_has_its_librarys_type(client):
    function = function_of(
        "np.fft.irfft(x), np.fft.hfft(x, 5), np.fft.irfftn(x, axes=[1]), np.fft.irfft2(x), "
        "scipy.fft.irfft(x), scipy.fft.hfft(x)"
    )
    x = X.astype("f2")
    # NumPy rounds its scale factors to half precision.
    assert_same(client.run(function, x), function(x), tolerance=2e-3)


def test_the_result_has_the_form_that_the_function_gave_it(either, server):
    Pair = collections.namedtuple("Pair", "low high")

    def function(x, y, gain, label):
        return {"pair": Pair(x.min(), x.max()), "list": [x * gain, (y + 1, label)], "size": x.size}

    result = either(server.address).run(function, X, [1.0, 2.0], 2, "name")
    assert result["pair"] == Pair(X.min(), X.max()) and type(result["pair"]) is Pair
    assert type(result["pair"].low) is np.float32 and result["size"] == 120
    scaled, (plus_one, label) = result["list"]
    assert np.array_equal(scaled, 2 * X) and plus_one.tolist() == [2, 3] and label == "name"


def test_a_numpy_scalar_is_passed_as_it_is(client):
    assert_same(client.run(lambda x, n: x[:n] * n, X, np.int64(2)), X[:2] * np.int64(2))


def test_arguments_stay_as_they_were_and_results_share_no_memory(client):
    def function(x):
        x *= 2
        return x, x.copy(), x.T

    x = X.copy()
    first, second, third = client.run(function, x)
    first[:] = 0
    assert np.array_equal(x, X) and np.array_equal(second, 2 * X) and np.array_equal(third.T, 2 * X)


def test_any_layout_byte_order_or_radio_format_is_an_argument(client):
    for x in X.T, X[:, ::-2], X.astype(">f8"), np.arange(9, dtype=">u2"), np.arange(9, dtype="u8"):
        assert_same(client.run(lambda x: (x, x / 2), x), (x, x / 2))
    assert client.run(lambda x: x * 2, spectrad.iq(np.uint8([255, 0]))).tolist() == [255 - 255j]


def test_a_changed_closure_is_never_stale(client):
    gain, window = 1, np.ones(10, "f4")

    def function(x):
        return x * window * gain

    for gain in 1, 2, 2.5:  # noqa: B007
        window += 1
        assert_same(client.run(function, X), function(X))


def test_threads_trace_at_the_same_time(client):
    def call(gain):
        return client.run(lambda x: scipy.fft.irfft(scipy.fft.rfft(x)) * gain, X)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(call, range(1, 21))), [X * gain for gain in range(1, 21)])


@pytest.mark.parametrize("shared_memory", [False, True])
def test_an_array_travels_once_a_call_and_a_kept_one_only_once(
    start_server, connect, shared_memory
):
    server = start_server(METRICS)
    client = connect(server.address, shared_memory=shared_memory)
    x, plain, unused, matrix = (noise((100, 100), seed=seed) for seed in range(4))
    kept = client.keep(matrix)

    def function(x, unused):
        return (x * plain + x) @ kept - plain, x + kept

    client.run(function, x, unused)
    calls, sent = answered(server, "Compute"), received_bytes(server, "Compute")
    assert_same(client.run(function, x, unused), function(x, unused))
    assert answered(server, "Compute") == calls + 1
    assert 2 < (received_bytes(server, "Compute") - sent) / x.nbytes < 2.05


def test_a_call_in_pieces_has_the_bits_of_a_whole_one(start_server, connect, client):
    def function(x, y):
        spectra = np.fft.rfft(x.reshape(len(x), 4, -1) - y.mean(-1)[:, None, None])
        return abs(spectra).max(-1), spectra[:, 0].T, spectrad.topk(x + y, 2)[1]

    server = start_server(METRICS, "--max_message_bytes=65536")
    x, y = noise((2, 50, 512), "f4")
    pieces = connect(server.address, shared_memory=False).run(function, x, y)
    assert all(map(np.array_equal, pieces, client.run(function, x, y)))
    assert answered(server, "Compute", "OK") > 3


@pytest.mark.parametrize(
    ("code", "exception", "words"),
    [
        ("x if x.sum() > 0 else -x", TypeError, "a branch needs the values.*np.where"),
        ("max(x.sum(), 0)", TypeError, "a branch"),
        ("float(x.sum())", TypeError, "a Python number"),
        ("np.asarray(x)", TypeError, "making a NumPy array"),
        ("g = np.zeros(x.shape); g[:] = x; g", TypeError, "zeros_like"),
        ("g = np.zeros(x.shape); g += x; g", NotImplementedError, "add into an ordinary array"),
        ("np.arange(200)[x.argmax()]", TypeError, "needs the values"),
        ("x[: x.argmax()]", TypeError, "an integer needs the values"),
        ("scipy.signal.welch(x)", TypeError, "spectrad.signal"),
        ("np.sort(x)", NotImplementedError, "numpy.sort"),
        ("np.linalg.norm(x)", NotImplementedError, "numpy.linalg.norm"),
        ("np.tanh(x)", NotImplementedError, "tanh"),
        ("np.add.reduce(x)", NotImplementedError, "add.reduce"),
        ("np.add(x, 1, where=x > 0)", NotImplementedError, "add with where="),
        ("x.shape = (-1,); x", AttributeError, "'shape'"),
        ("x.dtype = np.int32; x", AttributeError, "'dtype'"),
        ("np.full_like(x, x.max())", NotImplementedError, "full_like with a lazy value"),
        ("x.cumsum()", NotImplementedError, "ndarray.cumsum"),
        ("x.max(initial=0)", NotImplementedError, "numpy.max.*initial"),
        ("np.fft.fft(x, out=x)", NotImplementedError, "numpy.fft.*out"),
        ("np.pad(x, 1, 'mean')", NotImplementedError, "numpy.pad with mode 'mean'"),
        ("np.pad(x, 1, 'reflect', reflect_type='odd')", NotImplementedError, "reflect_type"),
        ("x.reshape(-1, order='F')", NotImplementedError, "order='F'"),
        ("scipy.fft.dst(x)", NotImplementedError, "scipy.fft.dst"),
        ("scipy.fft.dct(x, 1)", NotImplementedError, "DCT of type 1"),
        ("x[x > 0]", NotImplementedError, "a lazy mask.*np.where"),
        ("np.where(x > 0)", NotImplementedError, "numpy.where of a condition alone"),
        ("x.astype('i2') + 1", NotImplementedError, "add in int16.*astype"),
        ("np.maximum(x * 1j, 0)", NotImplementedError, "maximum of complex"),
        ("x * 1j > 0", NotImplementedError, "greater of complex"),
        ("x @ x.swapaxes(1, 2)", NotImplementedError, "two stacks of matrices"),
        ("row = x[0]; x += 1; row", NotImplementedError, "through a view"),
        ("one = x[0, 0, 0, ...]; x[0] = 5; one", NotImplementedError, "through a view"),
        ("np.pad(x, 1, constant_values=x.min())", NotImplementedError, "pad with lazy constant"),
        ("x.var(dtype=int)", NotImplementedError, "mean in int64"),
        ("np.fft.irfft(x, out=x)", NotImplementedError, "numpy.irfft.*out"),
        ("x[0][1] = 5; x", NotImplementedError, "through a view"),
        ("x.astype(object)", TypeError, "no object"),
        ("x + np.ones(3)", ValueError, "broadcast"),
        ("x @ np.ones((3, 3))", ValueError, r"\(3, 4, 10\) and \(3, 3\)"),
        ("x.reshape(7, -1)", ValueError, "cannot take the shape"),
        ("x.sum(3)", ValueError, "axis is 3"),
        ("x[3]", IndexError, "index 3 is outside axis 0"),
        ("x[0, 0, 0, 0]", IndexError, "too many indices"),
        ("x[[0.5]]", IndexError, "must be integers"),
        ("x[:0].max()", ValueError, "max needs an element"),
        ("spectrad.topk(x, 11)", ValueError, "k is 11"),
        ("(row for row in x)", TypeError, "returned a generator"),
    ],
)
def test_what_cannot_be_done_raises_and_names_itself(connect, code, exception, words):
    # The client is closed, so any call that reached a transport would fail in another way.
    client = connect("local:/nonexistent")
    client.close()
    with pytest.raises(exception, match=words) as caught:
        client.run(function_of(code), X)
    # A pool of workers sends it to their parent.
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_lazy_array_from_an_earlier_call_is_refused(client):
    leaked = []
    client.run(lambda x: leaked.append(x + 1) or x, X)
    with pytest.raises(ValueError, match="from an earlier call"):
        client.run(lambda x: x + leaked[0], X)


def picked(x, indices):
    doubled = x * 2
    chosen = doubled[..., indices]
    return chosen + 1


@pytest.mark.parametrize("is_computed", [False, True])
def test_an_error_from_the_server_points_to_the_users_line(either, server, is_computed):
    with pytest.raises(spectrad.Error) as caught:
        either(server.address).run(lambda x, i: picked(x, i * 1 if is_computed else i), X, [0, 10])
    number = picked.__code__.co_firstlineno + 2
    place = f'File "{__file__}", line {number}, in picked\n    chosen = doubled[..., indices]'
    assert str(caught.value).endswith(place) and re.search("ind(ex|ices)", str(caught.value))
    assert caught.value.code == "INVALID_ARGUMENT"


@pytest.mark.parametrize(
    "code",
    [
        "y = x * 2",
        "y = 2 - x",
        "y = x; y += 1",
        "y = np.sqrt(x)",
        "y = np.std(x)",
        "y = x.mean()",
        "y = x.astype('f8')",
        "y = x[1:]",
        "y = x; y[0] = 1",
        "y = scipy.fft.dct(x)",
        "y = spectrad.topk(x, 2)[0]",
        "y = spectrad.peaks(x, 2)[0]",
        "y = spectrad.signal.hilbert(x)",
    ],
)
def test_each_step_knows_the_line_that_made_it(code):
    function = function_of(f"x.sum(); {code}; x.sum(); y")
    request = graph.Request([tracing.trace(function, [tensor(X)]).node])
    steps = request.message["steps"]
    places = {request.origin_of(f"steps[{i}]") for i, it in enumerate(steps) if "load" not in it}
    assert places == {f'\n  File "<string>", line {3 + code.count(";")}, in function'}


def test_a_function_may_have_up_to_256_steps(client):
    def function(x, count):
        for _ in range(count):
            x = x + 1
        return x

    assert client.run(function, [0.0], 256).tolist() == [256]
    with pytest.raises(spectrad.Error, match="256"):
        client.run(function, [0.0], 257)
