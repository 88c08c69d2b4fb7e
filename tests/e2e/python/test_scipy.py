"""The Python client's methods give what SciPy's functions of the same names give, or raise."""

import inspect
import itertools
import warnings

import numpy as np
import pytest
import scipy.fft
import scipy.signal
import spectrad

KINDS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
TRANSFORMS = [kind + axes for axes in ["", "2", "n"] for kind in KINDS]
DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def any_array(rng, shape, dtype=None):
    """Random elements, of any type unless one is given, in any layout and byte order."""
    dtype = np.dtype(dtype or pick(rng, *DTYPES))
    x = rng.uniform(0 if dtype.kind in "bu" else -50, 50, shape)
    x = x + 1j * rng.uniform(-50, 50, shape) if dtype.kind == "c" else x
    # SciPy refuses big-endian float16.
    order = "<" if dtype == "f2" else pick(rng, *"<<>")
    x = np.asarray(x > 25 if dtype.kind == "b" else x).astype(dtype.newbyteorder(order))
    if x.ndim == 0:
        return x
    unaligned = np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(shape)
    strided = np.repeat(x, 2, axis=-1)[..., ::2]
    return pick(rng, x, np.asfortranarray(x), x[::-1], unaligned, strided)


def outcome(function, *args, **options):
    """The function's arrays or exception, and whether it warned the user."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*args, **options)
        except (ValueError, TypeError, IndexError) as error:
            return error, None
    warned = any(warning.category is UserWarning for warning in caught)
    return result if isinstance(result, tuple) else (result,), warned


def assert_agree(ours, scipys, *args, **options):
    """Returns whether the arguments were valid."""
    case = f"{[f'{np.asarray(x).dtype}{np.shape(x)}' for x in args]} {options}"
    expected, expected_warning = outcome(scipys, *args, **options)
    actual, warning = outcome(ours, *args, **options)
    if isinstance(expected, Exception):
        assert isinstance(actual, type(expected)), f"{case}: {expected!r}"
        return False
    assert not isinstance(actual, Exception), case
    assert warning == expected_warning, case
    single = any(np.asarray(x).dtype.str[1:] in ("f2", "f4", "c8") for x in (*args, *expected))
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), case
        error = np.linalg.norm(np.ravel(got).astype(complex) - np.ravel(wanted))
        size = np.linalg.norm(np.ravel(wanted).astype(complex))
        assert error <= (2e-5 if single else 1e-11) * max(size, 1e-3), case
    return True


@pytest.mark.parametrize("name", [*TRANSFORMS, "welch", "spectrogram", "fftconvolve"])
def test_a_method_has_scipys_signature(name):
    def parameters(function):
        listed = inspect.signature(function).parameters.values()
        listed = [p for p in listed if (p.name, p.kind) != ("out", p.KEYWORD_ONLY)]
        return [(p.name, p.kind, repr(p.default).replace("_periodic", "")) for p in listed]

    scipys = getattr(scipy.fft if name in TRANSFORMS else scipy.signal, name)
    for owner in [spectrad.Client, spectrad.AsyncClient]:
        assert parameters(getattr(owner, name))[1:] == parameters(scipys)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_agrees_with_scipy(client, name):
    rng = np.random.default_rng(TRANSFORMS.index(name))
    valid = 0
    for _ in range(60):
        x = any_array(rng, [pick(rng, 0, 1, *[3, 4, 8] * 3) for _ in range(pick(rng, 1, 2, 3, 3))])
        options = {"norm": pick(rng, None, "backward", "ortho", "forward")}
        if name in KINDS:
            options |= {
                "n": pick(rng, None, None, -3, 1, 3, 8),
                "axis": pick(rng, -1, -1, 0, 1, -3),
            }
        else:
            options["s"] = pick(rng, None, None, None, (3, 8), (-1, 4), 4, (0, 3))
            if rng.random() < 0.6:
                options["axes"] = pick(rng, None, (0, 1), (-1, 0), [2, 0], 0, (1, -1))
        valid += assert_agree(getattr(client, name), getattr(scipy.fft, name), x, **options)
    assert valid >= 8


@pytest.mark.parametrize(
    ("name", "x", "options"),
    [
        ("fft", [1, 2, 3], {"norm": "both"}),
        ("fft", [1, 2, 3], {"n": 2.0}),
        ("fft", [1, 2, 3], {"n": -1}),
        ("fft", [1, 2, 3], {"n": np.int8(4), "workers": -1, "overwrite_x": True}),
        ("fft", [1, 2, 3], {"workers": 0}),
        ("fft", [1, 2, 3], {"axis": 0.0}),
        ("fft", 3.0, {}),
        ("fft", ["a", "b"], {}),
        ("fft", np.array([1, 2.5], object), {}),
        ("fft", np.zeros(0), {"n": 4}),
        ("fftn", np.ones((2, 2)), {"axes": ()}),
        ("fftn", np.ones((2, 2)), {"s": (2.0, 2.0)}),
        ("rfftn", np.ones((2, 2)), {"axes": ()}),
        ("irfft", np.ones(1), {}),
        ("irfft2", np.ones((2, 1)), {}),
    ],
)
def test_odd_arguments_go_as_in_scipy(client, name, x, options):
    assert_agree(getattr(client, name), getattr(scipy.fft, name), x, **options)


def spellings(value):
    """A value, and others that a program might pass in its place."""
    yield from [value, np.array(value), np.array(value)[()], np.array([value])]
    if isinstance(value, bool):
        yield from [int(value), None, ""]
    elif isinstance(value, int):
        yield from [float(value), value * 1.01, np.float32(value), np.array(float(value))]
        yield from [np.int16(value), str(value), [value]]
    elif isinstance(value, tuple):
        yield from [list(value), tuple(map(np.array, value))]


SEGMENT_ARGUMENTS = {
    "fs": [64],
    "window": ["hamming", ("tukey", 0.3), ("kaiser", 4.0)],
    "nperseg": [32],
    "noverlap": [3, -3],
    "nfft": [300],
    "detrend": ["linear", "l", False],
    "return_onesided": [True, False],
    "scaling": ["spectrum"],
    "axis": [0, -1],
}
TRANSFORM_ARGUMENTS = {"norm": ["ortho"], "overwrite_x": [False], "workers": [1, -1]}
ARGUMENTS = {
    **{kind: TRANSFORM_ARGUMENTS | {"n": [8, 300], "axis": [0, -1]} for kind in KINDS},
    **{f"{kind}n": TRANSFORM_ARGUMENTS | {"s": [8, (4, 6)], "axes": [0, (1, 0)]} for kind in KINDS},
    "welch": SEGMENT_ARGUMENTS | {"average": ["median"]},
    "spectrogram": SEGMENT_ARGUMENTS | {"mode": ["magnitude"]},
    "fftconvolve": {"mode": ["same", "valid"], "axes": [0, (1, 0)]},
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_every_spelling_of_an_argument_that_scipy_takes_works(client, name):
    x = np.random.default_rng(0).standard_normal((4, 6) if name in TRANSFORMS else (260, 257))
    arrays = (x[:5, :4], x[-5:, :4]) if name == "fftconvolve" else (x,)
    scipys = getattr(scipy.fft if name in TRANSFORMS else scipy.signal, name)
    for key, values in ARGUMENTS[name].items():
        taken = 0
        for value in itertools.chain(*map(spellings, values)):
            expected, _ = outcome(scipys, *arrays, **{key: value})
            if isinstance(expected, Exception):
                continue
            taken += 1
            actual, _ = outcome(getattr(client, name), *arrays, **{key: value})
            case = f"{key}={value!r}"
            assert not isinstance(actual, Exception), case
            for got, wanted in zip(actual, expected, strict=True):
                np.testing.assert_allclose(got, wanted.astype(got.dtype), 1e-6, 1e-12, err_msg=case)
        assert taken, key


@pytest.mark.parametrize("name", ["welch", "spectrogram"])
@pytest.mark.parametrize("fs", [np.array([8000.0]), np.array([[8000]], np.uint16)], ids=repr)
def test_fs_may_be_an_array_of_one_element(client, name, fs):
    x = np.random.default_rng(0).standard_normal(600)
    scipys = getattr(scipy.signal, name)
    assert assert_agree(lambda x: getattr(client, name)(x, fs), lambda x: scipys(x, 8000), x)


@pytest.mark.parametrize("name", ["welch", "spectrogram"])
@pytest.mark.parametrize("dtype", ["i2", "f4", "c16"])
@pytest.mark.parametrize("axis", [0, -1])
def test_a_function_as_detrend_sees_what_it_would_in_scipy(client, name, dtype, axis):
    x = any_array(np.random.default_rng(0), (40, 50), dtype)
    functions = getattr(client, name), getattr(scipy.signal, name)
    for detrend in [scipy.signal.detrend, lambda part: part - part.mean()]:
        for noverlap in [None, -3]:
            options = {"nperseg": 16, "noverlap": noverlap, "detrend": detrend, "axis": axis}
            assert assert_agree(*functions, x, **options)


def test_results_are_ordinary_arrays_and_inputs_stay_as_they_were(client):
    x = np.asfortranarray(np.arange(12.0).reshape(3, 4) * 1j)
    before = x.copy()
    flags = client.fft(x, overwrite_x=True).flags
    assert flags.writeable and flags.aligned and flags.c_contiguous and flags.owndata
    assert np.array_equal(x, before)


def test_the_layout_does_not_change_a_bit(client):
    x = np.random.default_rng(0).random((8, 7, 13), np.float32)
    assert np.array_equal(client.fftn(x), client.fftn(np.asfortranarray(x)))


@pytest.mark.parametrize("name", ["welch", "spectrogram"])
def test_a_spectral_estimate_agrees_with_scipy(client, name):
    rng = np.random.default_rng(len(name))
    named = ["hann", "hamming", "blackman", "blackmanharris", "flattop", "boxcar", "bartlett"]
    tukeys = ["tukey", *(("tukey", share) for share in [0, 0.3, 1, 2])]
    valid = 0
    for _ in range(150):
        shape = [pick(rng, 1, 2, 3) for _ in range(pick(rng, 1, 2, 3))]
        axis = int(rng.integers(-len(shape), len(shape)))
        shape[axis] = pick(rng, 40, 300, 701)
        choices = {
            "fs": [48000, 0.5],
            "window": [*named, *tukeys, ("kaiser", 4), "none such", rng.random(32)],
            "nperseg": [32, 32, 33, 0],
            "noverlap": [0, 7, 32, -5],
            "nfft": [32, 65, 256],
            "detrend": ["constant", "linear", False, "cubic"],
            "return_onesided": [False],
            "scaling": ["spectrum", "spectrum", "loud"],
        }
        if name == "welch":
            choices["average"] = ["median"]
        else:
            choices["mode"] = ["complex", "magnitude", "complex", "magnitude", "hue"]
        options = {key: pick(rng, *among) for key, among in choices.items() if rng.random() < 0.45}
        # SciPy would detrend float16 in half precision.
        x = any_array(rng, shape, pick(rng, *(dtype for dtype in DTYPES if dtype != "f2")))
        functions = getattr(client, name), getattr(scipy.signal, name)
        valid += assert_agree(*functions, x, axis=axis, **options)
    assert valid >= 50


@pytest.mark.parametrize("name", ["welch", "spectrogram"])
@pytest.mark.parametrize("shape", [(1,), (2,), (0, 300), (3, 1)])
def test_the_shortest_signals_go_as_in_scipy(client, name, shape):
    x = np.random.default_rng(0).random(shape)
    assert assert_agree(getattr(client, name), getattr(scipy.signal, name), x, detrend=False)


@pytest.mark.parametrize("mode", ["angle", "phase"])
@pytest.mark.parametrize("axis", [0, -1])
def test_a_spectrogram_of_phases_agrees_with_scipy(client, mode, axis):
    x = np.random.default_rng(0).standard_normal((40, 50))
    options = {"mode": mode, "axis": axis, "nperseg": 16}
    assert assert_agree(client.spectrogram, scipy.signal.spectrogram, x, **options)


def test_the_warning_for_a_short_signal_names_the_callers_line(client):
    with pytest.warns(UserWarning, match="only 9 samples") as caught:
        client.welch(np.ones(9))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("part", ["i1", "u1", "<i2", ">i2"])
def test_welch_takes_integer_iq(client, part):
    parts = np.random.default_rng(0).integers(0, 100, (2, 600, 2)).astype(part)
    signal = ((parts - (127.5 if part == "u1" else 0)) @ [1, 1j]).astype(np.complex64)
    expected = scipy.signal.welch(signal, detrend=False)
    for samples in [parts, parts.reshape(2, -1)]:
        assert np.shares_memory(spectrad.iq(samples), parts)
        frequencies, power = client.welch(spectrad.iq(samples), detrend=False)
        assert power.dtype == np.float32
        assert np.array_equal(frequencies, expected[0])
        np.testing.assert_allclose(power, expected[1], rtol=1e-3)


@pytest.mark.parametrize("part", ["u1", "i1", "i2"])
def test_fftconvolve_takes_integer_iq_with_one_tap(client, part):
    parts = np.arange(8).astype(part)
    signal = (parts - (127.5 if part == "u1" else 0.0)).view(complex)
    tap = np.array([2j], np.complex64)
    for result in [
        client.fftconvolve(spectrad.iq(parts), tap),
        client.fftconvolve(tap, spectrad.iq(parts)),
    ]:
        assert result.dtype == np.complex64
        assert np.array_equal(result, 2j * signal)


def test_fftconvolve_agrees_with_scipy(client):
    rng = np.random.default_rng(0)
    valid = 0
    for _ in range(250):
        ndim = pick(rng, 0, 1, 1, 2, 2, 2, 3, 3)
        ranks = ndim, ndim + (rng.random() < 0.03)
        a, b = (any_array(rng, [pick(rng, 1, 2, 5, 5, 5) for _ in range(n)]) for n in ranks)
        options = {
            "mode": pick(rng, "full", "same", "valid"),
            "axes": pick(rng, None, None, None, -1, 0, (0, 1), (-1, 0), ()) if ndim else None,
        }
        valid += assert_agree(client.fftconvolve, scipy.signal.fftconvolve, a, b, **options)
    assert valid >= 120
    assert assert_agree(client.fftconvolve, scipy.signal.fftconvolve, [], [1.0])


@pytest.mark.parametrize("dtype", ["f4", "c8"])
@pytest.mark.parametrize(("first", "second"), [(1e17, 1e17), (1e36, 1e-3), (1e-36, 1e30)])
def test_fftconvolve_of_several_axes_is_finite_where_its_result_fits(client, dtype, first, second):
    ones = np.ones([2, 64, 64])
    sizes = np.array([first, 1])[:, None, None]
    output = client.fftconvolve(
        (ones * sizes).astype(dtype), (ones * second).astype(dtype), axes=(1, 2)
    )
    expected = scipy.signal.fftconvolve(ones, ones, axes=(1, 2))
    np.testing.assert_allclose(output / sizes / second, expected, atol=0.01)


def test_fftconvolve_of_mixed_precisions_is_double_throughout(client):
    rng = np.random.default_rng(0)
    a, b = rng.random((5, 5), np.float32), rng.random((2, 2))
    exact = scipy.signal.convolve2d(a.astype(float), b)
    np.testing.assert_allclose(client.fftconvolve(a, b), exact, atol=1e-13)


@pytest.mark.parametrize(
    ("name", "options", "exception"),
    [
        ("fft", {"plan": object()}, NotImplementedError),
        ("irfft", {"n": 0}, ValueError),
        ("welch", {"window": np.ones(8, complex)}, NotImplementedError),
        ("welch", {"window": np.ones(301)}, ValueError),
        ("welch", {"average": "max"}, ValueError),
        ("spectrogram", {"fs": 0}, ValueError),
    ],
)
def test_what_cannot_be_honoured_raises(client, name, options, exception):
    with pytest.raises(exception):
        getattr(client, name)(np.ones(300), **options)


@pytest.mark.skipif(np.longdouble().itemsize == 8, reason="long double is double here")
def test_long_doubles_are_not_rounded_silently(client):
    with pytest.raises(TypeError, match="convert the array"):
        client.fft(np.ones(4, np.longdouble))


@pytest.mark.parametrize("dtype", DTYPES)
def test_topk_agrees_with_a_stable_sort(client, dtype):
    rng = np.random.default_rng(0)
    for axis, largest, by_rank in [(-1, True, True), (0, False, True), (1, True, False)]:
        x = any_array(rng, (6, 9), dtype)
        keys = np.abs(x.astype(complex)) if x.dtype.kind == "c" else x.astype(float)
        order = np.argsort(-keys if largest else keys, axis, kind="stable").take(range(4), axis)
        order = order if by_rank else np.sort(order, axis)
        values, indices = client.topk(x, 4, axis, largest, by_rank)
        assert values.dtype == dtype
        assert np.array_equal(indices, order)
        assert np.array_equal(values, np.take_along_axis(x, order, axis))


def test_topk_ranks_the_whole_range_of_uint64(client):
    values, indices = client.topk(np.array([2**63, 1, 2**64 - 1, 2**63 - 1], ">u8"), 3)
    assert (values.tolist(), indices.tolist()) == ([2**64 - 1, 2**63, 2**63 - 1], [2, 0, 3])
