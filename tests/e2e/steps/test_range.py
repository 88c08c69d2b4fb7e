"""Results that fit their type come out right, however large or small the values on the way."""

import itertools

import numpy as np
import pytest
import scipy.signal
from spectrad.v1 import spectral_pb2 as pb

from support import reference
from support.pipeline_reference import Value, evaluate, relative_error
from support.service import compute_request
from support.steps import (
    DETRENDS,
    REDUCTIONS,
    convolve,
    elementwise,
    fft,
    multiply,
    peaks,
    reduce,
    spectrogram,
    top_k,
    welch,
)

# On a GPU: the fused kernel with small and large teams, cuFFT, and many blocks to a segment.
SEGMENT_LENGTHS = [256, 4096, 1000, 100_000]


def noise(shape, dtype="f4", seed=0):
    parts = np.random.default_rng(seed).standard_normal([2, *np.atleast_1d(shape)])
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def scaled(array, exponent):
    """The array times 2^exponent, in the same type."""
    return np.ldexp(np.ascontiguousarray(array).view(array.real.dtype), exponent).view(array.dtype)


def exponent_to_reach(end, array):
    """The exponent that scales the largest element to near its type's "top" or "bottom"."""
    info = np.finfo(array.dtype)
    largest = np.frexp(np.abs(array).max())[1]
    return int(info.maxexp - 2 - largest if end == "top" else info.minexp + 5 - largest)


def assert_scaled(output, expected, exponent, case=""):
    """`output` is `expected` times 2^exponent."""
    wide = output.astype(expected.dtype)
    tolerance = 1e-5 if output.real.dtype == "f4" else 1e-12
    assert relative_error(scaled(wide, -exponent), expected) <= tolerance, case


@pytest.mark.parametrize("end", ["top", "bottom"])
@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize(
    "shape", [[16], [1000], [4096], [4099], [2**18], [65537], [60, 70], [6, 5, 4, 3]], ids=str
)
def test_transforms_of_every_kind_and_norm(service, shape, dtype, end):
    for kind, norm in itertools.product(reference.KINDS, reference.NORMS):
        # With an offset, the sums are far larger than the samples.
        signal = noise(shape, dtype) / 8 + 1
        signal = signal.real if kind in reference.REAL_INPUT_KINDS else signal
        step = fft(kind, range(len(shape)), norm=norm)
        expected = evaluate(signal, [step]).numbers
        exponents = [exponent_to_reach(end, x) for x in (signal, expected.astype(dtype))]
        exponent = min(exponents) if end == "top" else max(exponents)
        if end == "bottom":
            # Bins that are subnormal must not be so coarse that they alone exceed the tolerance.
            exponent += 4
        output = service.compute(scaled(signal, exponent), step).output
        assert_scaled(output, expected, exponent, f"{kind} {norm}")


@pytest.mark.parametrize("length", [16, 1000, 4096])
def test_each_row_of_a_batch_has_its_own_range(service, length):
    rows, exponents = noise([4, length], "c8") / 8 + 1, [125, 0, -115, 60]
    signal = np.stack([scaled(row, e) for row, e in zip(rows, exponents, strict=True)])
    output = service.compute(signal, fft("ifft")).output
    for i, exponent in enumerate(exponents):
        assert_scaled(output[i], np.fft.ifft(rows[i].astype("c16")), exponent)
        reference.assert_same_bits(output[i], service.compute(signal[i], fft("ifft")).output)


def test_welch_of_noise_of_1e19_is_finite_wherever_it_fits(service):
    signal = noise(20_000) * np.float32(1e19)
    expected = scipy.signal.welch(signal.astype("f8"))[1]
    assert expected.max() < np.finfo("f4").max
    np.testing.assert_allclose(service.compute(signal, welch()).output, expected, rtol=1e-5)


@pytest.mark.parametrize("end", ["top", "bottom"])
@pytest.mark.parametrize("dtype", ["f4", "c8", "f8"])
@pytest.mark.parametrize("length", SEGMENT_LENGTHS)
def test_segments_with_every_output_and_trend(service, length, dtype, end):
    signal = noise(length * (40 if length < 10_000 else 2), dtype)
    outputs = [{"reduction": reduction} for reduction in REDUCTIONS]
    outputs += [{"keep_phase": False}, {"keep_phase": True}]
    for output, detrend in zip(outputs, itertools.cycle(DETRENDS)):
        step = (welch if "reduction" in output else spectrogram)(length, detrend=detrend, **output)
        expected = evaluate(signal, [step]).numbers
        degree = 1 if output.get("keep_phase") else 2
        exponent = exponent_to_reach(end, np.abs(expected).astype(signal.real.dtype)) // degree
        exponent += 3 if end == "bottom" else -1 if degree == 1 else 0
        result = service.compute(scaled(signal, exponent), step).output
        assert_scaled(result, expected, degree * exponent, f"{output} {detrend}")


@pytest.mark.parametrize("detrend", DETRENDS)
@pytest.mark.parametrize("length", SEGMENT_LENGTHS)
@pytest.mark.parametrize(
    ("dtype", "exponent", "rate_exponent"),
    [("f4", 125, 300), ("f4", -120, -300), ("f8", 1021, 1022), ("f8", -1015, -1022)],
)
def test_a_sample_rate_can_bring_any_samples_into_range(
    service, dtype, exponent, rate_exponent, length, detrend
):
    signal = noise(2 * length, dtype) / 4 + 1
    expected = evaluate(signal, [welch(length, detrend=detrend)]).numbers
    if dtype == "f8" and detrend == "none":
        exponent -= 10 * np.sign(exponent)
    step = welch(length, detrend=detrend, sample_rate=2.0**rate_exponent)
    output = service.compute(scaled(signal, exponent), step).output
    assert_scaled(output, expected, 2 * exponent - rate_exponent)


@pytest.mark.parametrize("exponent", [-1000, -140, 140, 1000])
@pytest.mark.parametrize("length", [256, 70_000])
def test_taps_of_any_size_give_the_same_density(service, length, exponent):
    signal, taps = noise(3 * length), np.hanning(length)
    expected = evaluate(signal, [welch(taps=taps)]).numbers
    assert_scaled(service.compute(signal, welch(taps=scaled(taps, exponent))).output, expected, 0)


@pytest.mark.parametrize("length", [256, 4096, 1000])
def test_segments_of_very_different_sizes_are_each_accurate(service, length):
    segments = noise([90, length])
    exponents = np.resize([0, 50, 50, -50, 40], 90)[:, None]
    signal = np.ldexp(segments, exponents).ravel()
    output = service.compute(signal, spectrogram(length, overlap=0)).output
    expected = evaluate(segments.ravel(), [spectrogram(length, overlap=0)]).numbers
    assert_scaled(np.ldexp(output, -2 * exponents), expected, 0)
    for reduction in REDUCTIONS:
        step = welch(length, reduction, overlap=0)
        assert_scaled(service.compute(signal, step).output, evaluate(signal, [step]).numbers, 0)


@pytest.mark.parametrize("length", [256, 1000])
def test_a_huge_sample_that_the_window_hides_changes_nothing(check, length):
    signal = noise(length)
    signal[0] = 1e35
    check(signal, welch(length, detrend="none"))


@pytest.mark.parametrize(("n", "m"), [(300, 20), (300, 100), (20_000, 100), (70_000, 70_000)])
@pytest.mark.parametrize("dtype", ["f4", "c8", "f8"])
def test_convolutions_of_large_and_small_factors(service, dtype, n, m):
    signal, kernel = noise(n, dtype) / 8 + 1, noise(m, dtype, 1) / 8 + 1
    expected = scipy.signal.fftconvolve(Value.of(signal).numbers, Value.of(kernel).numbers)
    most = np.finfo(dtype).maxexp - 4
    for end, first in [
        ("top", most),
        ("top", most // 2),
        ("bottom", -most // 2),
        ("bottom", 12 - most),
    ]:
        total = exponent_to_reach(end, expected.astype(dtype)) + (8 if end == "bottom" else 0)
        step = convolve(scaled(kernel, total - first))
        assert_scaled(service.compute(scaled(signal, first), step).output, expected, total, first)
    balanced = service.compute(scaled(signal, most), convolve(scaled(kernel, 12 - most)))
    assert_scaled(balanced.output, expected, 12)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_terms_that_overflow_may_cancel(service, dtype):
    top = np.finfo(dtype).max / 2
    sums = service.compute(
        np.full(600, top, dtype), convolve(np.array([4, -3], dtype), mode="valid")
    )
    np.testing.assert_allclose(sums.output, top, rtol=1e-6)
    factor = np.sqrt(top) * 1.5 * np.exp([1j * np.pi / 8]).astype(np.result_type(dtype, "c8"))
    factor *= 1.05
    product = service.compute(factor, multiply(factor)).output
    np.testing.assert_allclose(product / top, (factor / np.sqrt(top)) ** 2, rtol=1e-6)


@pytest.mark.parametrize("n", [4, 1000, 40_000])
@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_sums_and_means_at_both_ends_of_the_range(service, dtype, n):
    info = np.finfo(dtype)
    top = 2.0 ** (info.maxexp - 1)
    mean = service.compute(np.full([n, 2], top, dtype), reduce("mean", 0)).output
    np.testing.assert_allclose(mean / top, 1, rtol=1e-15)
    cancelling = np.repeat(np.array([top, -top, top], dtype), [n, n, 1])
    assert service.compute(cancelling, reduce("sum")).output == top
    tiny = np.full(n, info.smallest_subnormal, dtype)
    assert service.compute(tiny, reduce("sum")).output == n * info.smallest_subnormal


def test_a_sum_that_does_not_fit_is_infinite(service):
    assert service.compute(np.full(100, -1e308), reduce("sum")).output == -np.inf


@pytest.mark.parametrize("exponent", [125, -140])
def test_magnitudes_need_no_squares(service, exponent):
    z = scaled(np.complex64([3 + 4j, 4 + 4j]), exponent)
    assert service.compute(z, elementwise("abs")).output[0] == np.ldexp(5.0, exponent)
    np.testing.assert_allclose(service.compute(z, elementwise("unit")).output[0], 0.6 + 0.8j, 1e-6)
    assert service.compute(z, top_k(1)).indices.tolist() == [1]


def test_a_peak_between_huge_values_has_its_position(service):
    result = service.compute(np.array([-1.5e308, 1.5e308, 0.5e308]), peaks(1))
    np.testing.assert_allclose(result.positions, [1.25])


@pytest.mark.parametrize(
    ("name", "fits", "too_large"),
    [
        ("FLOAT32", 3.4028235e38, 1e39),
        ("COMPLEX64", -3.4028235e38, -3.4028236e38),
        ("FLOAT16", 65519.9, 65520),
        ("BFLOAT16", 3.39e38, 3.4e38),
    ],
)
def test_a_value_that_would_become_infinite_is_refused(service, name, fits, too_large):
    def request(*values):
        return compute_request(pb.Tensor(dtype=f"DTYPE_{name}", values=values), top_k(1))

    assert np.isfinite(Value.of(service.call(request(fits, fits)).output).numbers).all()
    service.call(request(np.inf, np.nan))
    words = "input.values[1]", name.lower()
    service.assert_refuses(request(0, too_large), "INVALID_ARGUMENT", *words)
