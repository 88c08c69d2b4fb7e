"""spectrad.signal gives what scipy.signal does: inside `run`, and as methods of the client."""

import fractions
import inspect
import warnings

import numpy as np
import pytest
import scipy.signal
import spectrad
from spectrad import signal

from support.pressure import METRICS, answered

from .lazy_checks import assert_explained, assert_same, noise, pick

SCIPYS = [name for name in signal.__all__ if name not in ("mix", "delay")]
SOS = scipy.signal.butter(4, 0.3, output="sos")
ENDS = ["edge", "reflect", "symmetric", "wrap", "antireflect", "antisymmetric", "line", "smooth"]


@pytest.mark.parametrize("name", SCIPYS)
def test_a_function_and_its_method_have_scipys_signature(name):
    def parameters(function):
        listed = inspect.signature(function).parameters.values()
        listed = [p for p in listed if p.name not in ("self", "out")]
        return [(p.name, p.kind, repr(p.default).replace("_periodic", "")) for p in listed]

    for owner in signal, spectrad.Client, spectrad.AsyncClient:
        assert parameters(getattr(owner, name)) == parameters(getattr(scipy.signal, name))


def some(rng, **choices):
    """About half of these options, each with one of its values."""
    return {name: pick(rng, *values) for name, values in choices.items() if rng.random() < 0.5}


def any_call(rng, name):
    """The signals by their parameters' names, and the other arguments."""
    dtype = pick(rng, "f4", "f8", "i2", *([] if name == "hilbert" else ["c8", "c16"]))
    shape = rng.integers(1, 4, rng.integers(1, 4)).tolist()
    axis = int(rng.integers(-len(shape), len(shape)))
    shape[axis] = n = int(rng.integers(70, 130))
    x, y = (noise(shape, dtype, rng.integers(1000)) for _ in range(2))
    taps = noise(rng.integers(1, 40), pick(rng, "f4", "f8", "c16"), n)
    up, down = rng.integers(1, 8, 2).tolist()
    length = pick(rng, 15, 16, 32)
    segments = {"axis": axis, "nperseg": length} | some(
        rng,
        fs=[8000],
        window=["hamming", ("kaiser", 4), 1 + noise(length) ** 2],
        noverlap=[0, 3, 12],
        nfft=[33, 64],
        detrend=[False, "constant", "linear"],
    )
    sides = some(rng, return_onesided=[False])
    power = segments | sides | some(rng, scaling=["spectrum"], average=["median"])

    def state(length, *outer):
        lengths = [length if i == axis % len(shape) else each for i, each in enumerate(shape)]
        return some(rng, zi=[noise((*outer, *lengths), x.dtype if dtype[0] == "c" else "f8")])

    match name:
        case "welch":
            return {"x": x}, power
        case "csd" | "coherence":
            y = pick(rng, y, y.real, y.take(range(n - 9), axis)) if name == "csd" else y
            return {"x": x, "y": y}, power if name == "csd" else segments
        case "spectrogram":
            return {"x": x}, segments | sides | some(rng, mode=["complex", "magnitude"])
        case "stft":
            ends = some(rng, boundary=["even", "odd", "constant", None], padded=[False])
            return {"x": x}, segments | sides | ends | some(rng, scaling=["psd"])
        case "istft":
            options = {"nperseg": length, "window": "hamming"}
            options |= some(rng, fs=[50], noverlap=[0, 3, 12], nfft=[64], scaling=["psd"])
            spectra = scipy.signal.stft(x, axis=axis, return_onesided=dtype[0] != "c", **options)[2]
            options |= {"freq_axis": axis % x.ndim, "input_onesided": dtype[0] != "c"}
            return {"Zxx": spectra}, options | some(rng, boundary=[False])
        case "hilbert":
            return {"x": x}, {"axis": axis} | some(rng, N=[1, 50, 51, 200])
        case "resample":
            options = some(rng, window=["hann", noise(n)], domain=["freq"], t=[np.arange(n) / 4])
            return {"x": x}, {"num": pick(rng, 1, 2, 40, 41, n, 200, 201), "axis": axis} | options
        case "resample_poly":
            options = some(rng, window=["hann", taps.real], padtype=[*ENDS, "mean", "maximum"])
            if dtype[0] == "c" and options.get("padtype") == "maximum":
                options = {"cval": 2.0}
            return {"x": x}, {"up": up, "down": down, "axis": axis} | options
        case "upfirdn":
            options = some(rng, mode=ENDS, cval=[2.0])
            return {"x": x}, {"h": taps, "up": up, "down": down, "axis": axis} | options
        case "decimate":
            options = some(rng, n=[4, 6], ftype=["fir"], zero_phase=[False])
            return {"x": x}, {"q": down + 1, "axis": axis} | options
        case "fftconvolve":
            y = y[tuple(slice(pick(rng, 1, 2, 30, None)) for _ in shape)]
            return {"in1": x, "in2": y}, some(rng, mode=["same", "valid"])
        case "sosfilt":
            return {"x": x}, {"sos": SOS.astype(pick(rng, "f4", "f8")), "axis": axis} | state(2, 2)
        case "sosfiltfilt":
            options = some(rng, padtype=["even", "constant", None], padlen=[0, 30])
            return {"x": x}, {"sos": SOS, "axis": axis} | options
        case "lfilter":
            b, a = pick(
                rng, (taps, [2.0]), (noise(1100), 1), ([1.0, 2], [2, -1]), (3, [1, -1, 0.5])
            )
            order = max(np.size(b), np.size(a)) - 1
            return {"x": x}, {"b": b, "a": a, "axis": axis} | (state(order) if order else {})


@pytest.mark.filterwarnings("ignore:.*complex.*:UserWarning")
@pytest.mark.parametrize("name", SCIPYS)
def test_random_calls_agree_with_scipy_and_with_explain(client, service, name):
    rng = np.random.default_rng(SCIPYS.index(name))
    for _ in range(25):
        signals, options = any_call(rng, name)
        case = f"{[f'{x.dtype}{x.shape}' for x in signals.values()]} {options}"

        def function(*arrays, names=tuple(signals), options=options):
            return getattr(signal, name)(**dict(zip(names, arrays, strict=True)), **options)

        expected = getattr(scipy.signal, name)(**signals, **options)
        is_single = any(np.asarray(x).dtype in ("f4", "c8", "i2") for x in signals.values())
        # SciPy's own results in single precision are no nearer than this to the exact ones.
        tolerance = 1e-4 if is_single else 1e-11
        assert_same(client.run(function, *signals.values()), expected, case, tolerance)
        assert_same(getattr(client, name)(**signals, **options), expected, case, tolerance)
        assert_explained(service, function, *signals.values(), case=case)


def test_each_method_takes_one_trip(start_server, dial):
    server = start_server(METRICS)
    client, rng = dial(server.address), np.random.default_rng(0)
    with warnings.catch_warnings(action="ignore"):
        for name in sorted(set(SCIPYS) - {"fftconvolve"}):
            signals, options = any_call(rng, name)
            getattr(client, name)(**signals, **options)
    client.fftconvolve(noise((9, 9)), noise((3, 3)))
    client.mix(noise(9), 0.25)
    client.delay(noise(9))
    assert answered(server, "Compute") == len(signal.__all__)


def test_on_ordinary_and_kept_arrays_a_function_is_scipys(client):
    x = noise(100)
    assert np.array_equal(signal.sosfilt(client.keep(SOS), x), scipy.signal.sosfilt(SOS, x))
    assert np.array_equal(signal.hilbert(x=x), scipy.signal.hilbert(x))


def test_coefficients_may_be_arguments_of_run(client):
    def function(x, sos, taps):
        return signal.sosfilt(sos, signal.lfilter(taps, 1, x)), signal.upfirdn(taps * 2, x, 2)

    arrays = noise(100), SOS, noise(5)
    assert_same(client.run(function, *arrays), function(*arrays))


@pytest.mark.parametrize("a", [[3], [3, 1]])
def test_single_precision_coefficients_leave_a_double_signal_its_precision(client, a):
    b, a, x = np.float32([1, 2]), np.float32(a), noise(50)
    assert_same(client.lfilter(b, a, x), scipy.signal.lfilter(b.astype(float), a.astype(float), x))


@pytest.mark.parametrize("order", [1, 3])
def test_decimating_by_a_system_gives_scipys_type(client, order):
    system, x = scipy.signal.dlti(*scipy.signal.butter(order, 0.2)), noise(100, "f4")
    expected = scipy.signal.decimate(x, 3, ftype=system)
    assert_same(client.decimate(x, 3, ftype=system), expected, tolerance=1e-5)


def test_an_odd_extension_of_integers_does_not_overflow(client):
    x = np.arange(100, dtype="u1") * 2
    x[::7] = 255
    assert_same(client.sosfiltfilt(SOS, x), scipy.signal.sosfiltfilt(SOS, x.astype(float)))


def test_an_empty_signal_leaves_the_state_as_it_was(client):
    _, state = client.lfilter([1.0, 2], [1, 0.5], np.zeros((3, 0)), zi=[[7.0]])
    assert_same(state, np.full((3, 1), 7.0))


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_mix_multiplies_by_an_exact_tone(client, dtype):
    x, hertz, rate = noise((3000, 2), dtype), np.array([[1234567.891, -0.125]]), 2.4e6
    exact = [fractions.Fraction(each) / fractions.Fraction(rate) for each in hertz[0]]
    turns = np.array([[float(each * i % 1) for each in exact] for i in range(len(x))])
    expected = (x * np.exp(2j * np.pi * turns)).astype(np.result_type(x, 1j))
    for mix in signal.mix, client.mix:
        assert_same(mix(x, hertz, rate, axis=0), expected)
        assert_same(mix(x[:, 1], -0.125, rate), expected[:, 1])
        assert_same(mix(x[:, 0], hertz.T, rate)[0], expected[:, 0])


def test_delay_puts_zeros_first_and_keeps_the_type(client):
    x = np.int16([[1, 2, 3], [4, 5, 6]])
    for delay in signal.delay, client.delay:
        assert_same(delay(x), np.int16([[0, 1, 2], [0, 4, 5]]))
        assert_same(delay(x, axis=0), np.int16([[0, 0, 0], [1, 2, 3]]))
        assert_same([delay(x, 0), delay(x, 7)], [x, 0 * x])


@pytest.mark.parametrize(
    ("code", "exception", "words"),
    [
        ("lfilter([1], [1, 0.1, 0.1, 0.1], x)", NotImplementedError, "order 3: use sosfilt"),
        ("lfilter([1], [1, 0.5j], x)", NotImplementedError, "complex coefficients"),
        ("lfilter([1], [0, 1], x)", ValueError, r"a\[0\] must not be 0"),
        ("lfilter(x[:3] * 2, 1, x)", NotImplementedError, "computed `b`"),
        ("lfilter([1, 2], 1, x, zi=[0, 0])", ValueError, "zi has shape"),
        ("sosfilt(np.ones((2, 5)), x)", ValueError, "sos has shape"),
        ("sosfilt(SOS, x, zi=np.zeros(2))", ValueError, "zi has shape"),
        ("sosfiltfilt(SOS, x[:15])", ValueError, "more than padlen, 15"),
        ("welch(x, detrend=lambda s: s)", NotImplementedError, "a function as detrend"),
        ("stft(x, window=np.ones(256) * 1j)", NotImplementedError, "only real windows"),
        ("stft(x, boundary='wrap')", ValueError, "boundary is 'wrap'"),
        ("istft(x.reshape(3, -1), noverlap=4)", ValueError, "noverlap is 4"),
        ("csd(x, x * 2, average='max')", ValueError, "average is 'max'"),
        ("hilbert(x * 1j)", ValueError, "must be real"),
        ("resample(x, 0)", ValueError, "num is 0"),
        ("resample_poly(x, 1.5, 2)", ValueError, "up is 1.5"),
        ("upfirdn([], x)", ValueError, "h has shape"),
        ("upfirdn([1], x, mode='mirror')", ValueError, "mode is 'mirror'"),
        ("decimate(x, 2, ftype='cic')", ValueError, "ftype is 'cic'"),
        ("mix(x, 1j)", TypeError, "frequency must be real"),
        ("mix(x, [1, 2])", ValueError, "length 1 on axis -1"),
        ("mix(x, 1, fs=0)", ValueError, "fs is 0"),
        ("delay(x, -1)", ValueError, "must not be negative"),
    ],
)
def test_an_argument_that_cannot_be_honoured_raises(client, code, exception, words):
    with pytest.raises(exception, match=words):
        client.run(lambda x: eval(f"signal.{code}", globals(), {"x": x}), noise(300))
