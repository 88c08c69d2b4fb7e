"""Chains of steps in the Python client."""

import numpy as np
import pytest
import scipy.fft
import scipy.signal
import spectrad
from spectrad import Steps

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((2, 3, 32))
Z = X + 1j * Y
S = Steps()

MEANINGS = {
    "none": (X, S, X),
    "fft": (X, S.fft(8, 0, "ortho"), scipy.fft.fft(X, 8, 0, "ortho")),
    "ifft": (Z, S.ifft(axis=(0, 1)), scipy.fft.ifft2(Z)),
    "rfft": (X, S.rfft((4, 8), (0, 1)), scipy.fft.rfft2(X, (4, 8))),
    "irfft": (Z, S.irfft(), scipy.fft.irfft(Z)),
    "hfft": (Z, S.hfft(), scipy.fft.hfft(Z)),
    "ihfft": (X, S.ihfft(), scipy.fft.ihfft(X)),
    "conj, imag": (Z, S.conj().imag(), -Y),
    "real, abs": (Z, S.real().abs(), abs(X)),
    "angle": (Z, S.angle(), np.angle(Z)),
    "power, decibels": (Z, S.power().decibels(), 20 * np.log10(abs(Z))),
    "unit": (Z, S.unit(), Z / abs(Z)),
    "multiply": (X, S.multiply(Z[0], S.conj()).multiply(2), 2 * X * Z[0].conj()),
    "make_complex": (X, S.make_complex(Y), Z),
    "convolve": (X[0], S.convolve(Z[0], mode="same"), np.convolve(X[0], Z[0], "same")),
    "correlate": (X[0], S.convolve(Z[0], correlate=True), np.correlate(X[0], Z[0], "full")),
    "shift": (X, S.shift((0, 1)), np.fft.fftshift(X)),
    "shift back": (X, S.shift(0, inverse=True), np.fft.ifftshift(X, 0)),
    "slice": (X, S.slice(step=-2).slice(0, 2, axis=0), X[:2, ::-2]),
    "reshape": (np.asfortranarray(X), S.reshape((-1, 4)), X.reshape(-1, 4)),
    "reduce": (X, S.reduce("median", 0).reduce("max"), np.median(X, 0).max()),
    "reduce several": (X, S.reduce("sum", (0, 1), keepdims=True), X.sum(keepdims=True)),
    "convolve columns": (X, S.convolve([1, -1], mode="valid", axis=0), np.diff(X, axis=0)),
    "peaks of columns": (
        np.float32([[0, 0], [2, 3], [1, 1]]),
        S.peaks(1, axis=0),
        np.float32([[2, 3]]),
    ),
    "after topk": (X, S.topk(2).reduce("mean"), np.sort(X)[:, -2:].mean(-1)),
    "topk": (X, S.topk(2, largest=False), np.sort(X)[:, :2]),
    "welch": (X, S.welch(5, nperseg=8), scipy.signal.welch(X, 5, nperseg=8)[1]),
    "spectrogram": (
        X,
        S.spectrogram(window="boxcar", nperseg=32, detrend=False, scaling=None, keep_phase=True),
        scipy.fft.rfft(X)[:, None],
    ),
}


@pytest.mark.parametrize(("x", "steps", "expected"), MEANINGS.values(), ids=MEANINGS)
def test_a_step_means_what_it_does_in_numpy(client, x, steps, expected):
    output = client.compute(x, steps).output
    assert output.shape == expected.shape
    np.testing.assert_allclose(output, expected, atol=1e-11)


def test_branches_give_a_result_each(client):
    x = np.float32([0, 1, 0, 3, 1, 0, 2, 0])
    same, top, peaks = client.compute(-x, S.abs(), branches=[S, S.topk(1), S.peaks(3, height=2)])
    assert np.array_equal(same.output, x) and same.indices is None
    assert top.indices.tolist() == [3] and top.positions is None
    assert peaks.indices.tolist() == [3, 6, -1]
    np.testing.assert_allclose(peaks.positions, [3.1, 6, np.nan], rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        *({"distance": d} for d in [None, 1, 2.0, 2.01, 3.5, np.float32(4.5), np.array(2.5), 1e9]),
        *({"height": h} for h in [np.float32(1), (1, None), [0.5, np.inf], (None, None)]),
    ],
    ids=str,
)
def test_peaks_takes_what_find_peaks_takes(client, options):
    x = X.ravel()
    indices = client.compute(x, S.peaks(len(x), **options)).indices
    assert sorted(indices[indices >= 0]) == scipy.signal.find_peaks(x, **options)[0].tolist()


def test_a_chain_is_not_changed_by_later_steps_or_by_its_operands(client):
    factor = np.ones(2)
    steps = S.multiply(factor)
    steps.abs()
    factor[:] = 0
    assert client.compute([-1.0, 2.0], steps).output.tolist() == [-1, 2]


def test_iq_travels_unconverted(client):
    samples = spectrad.iq(np.int8([1, 0, -3, 4]))
    output = client.compute(samples, S.topk(1)).output
    assert output.dtype == samples.dtype and output.tolist() == [(-3, 4)]


@pytest.mark.parametrize(
    ("mistake", "exception", "words"),
    [
        (lambda c: c.compute(X, S.topk(33)), ValueError, "33"),
        (lambda c: c.compute(X, S.fft(axis=2)), spectrad.Error, "axes"),
        (lambda c: c.compute(X, [S.fft()]), TypeError, "Steps"),
        (lambda c: c.compute(X, branches=[]), ValueError, "at least one"),
        (lambda c: c.stream([X], branches=[]), ValueError, "at least one"),
        (lambda c: c.compute(X, branches=S.fft()), TypeError, "list"),
        (lambda c: S.peaks(1, distance=0.5), ValueError, "distance"),
        (lambda c: S.peaks(1, distance=np.nan), ValueError, "distance"),
        (lambda c: S.peaks(1, height=(0, 1)), NotImplementedError, "upper bound"),
        (lambda c: S.peaks(1, height=X[0]), NotImplementedError, "one height"),
        (lambda c: S.welch(fs=[1, 2]), TypeError, "fs"),
        (lambda c: S.welch(fs=1j), TypeError, "fs"),
        (lambda c: S.welch(nperseg=np.inf), ValueError, "nperseg"),
        (lambda c: S.welch(scaling=["density"]), ValueError, "scaling"),
        (lambda c: S.welch(noverlap=-1), NotImplementedError, "noverlap"),
        (lambda c: S.welch(detrend=abs), NotImplementedError, "function"),
        (lambda c: c.compute(1.0, S), ValueError, "scalar"),
        (lambda c: c.compute(["a"], S), TypeError, "numbers"),
        (lambda c: c.compute(np.uint64([2**63]), S), ValueError, "uint64"),
        (lambda c: S.shift(()), ValueError, "at least one"),
        (lambda c: S.reduce("mode"), ValueError, "median"),
        (lambda c: spectrad.iq(np.ones(4)), TypeError, "int16"),
        (lambda c: spectrad.iq(np.ones(3, "i2")), ValueError, "pairs"),
    ],
)
def test_a_mistake_is_named(client, mistake, exception, words):
    with pytest.raises(exception, match=words):
        mistake(client)
