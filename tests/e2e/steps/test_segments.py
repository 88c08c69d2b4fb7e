"""The steps welch and spectrogram."""

import itertools

import numpy as np
import pytest
import scipy.signal

from support import tensors
from support.pipeline_reference import Value, assert_matches, evaluate
from support.steps import DETRENDS, REDUCTIONS, SCALINGS, WINDOWS, spectrogram, welch

FLOATS = ["float32", "complex64", "float64", "complex128"]
# A GPU has kernels of its own for the powers of two from 256 to 4096, so tests take both kinds.
BOTH_PATHS = pytest.mark.parametrize("length", [39, 256])


def noise(shape, name="float32"):
    return tensors.random_array(np.random.default_rng(1), shape, name)


def drifting(shape, name):
    """Noise on a slope, so that each detrend gives another answer."""
    slope = np.linspace(1, 4, shape[-1]) * (1 - 0.5j if tensors.is_complex(name) else 1)
    return (noise(shape, name) + slope).astype(name)


def all_outputs(length, **options):
    return [
        welch(length, **options),
        spectrogram(length, **options),
        spectrogram(length, keep_phase=True, **options),
    ]


@pytest.mark.parametrize("name", ["float64", "complex128"])
@pytest.mark.parametrize(("length", "fft_length"), [(39, 39), (39, 64), (32, 39), (256, 256)])
def test_the_numbers_are_those_of_scipy_s_own_functions(service, name, length, fft_length):
    signal = drifting([2, 1500], name)
    for scaling, detrend in itertools.product(["density", "spectrum"], DETRENDS):
        ours = {"overlap": 10, "fft_length": fft_length, "sample_rate": 8000, "window": "hamming"}
        ours |= {"scaling": scaling, "detrend": detrend}
        theirs = {"nperseg": length, "noverlap": 10, "nfft": fft_length, "fs": 8000}
        theirs |= {"window": "hamming", "scaling": scaling, "return_onesided": name == "float64"}
        theirs |= {"detrend": detrend != "none" and detrend}
        for average in ("mean", "median"):
            expected = scipy.signal.welch(signal, average=average, **theirs)[1]
            result = service.compute(signal, welch(length, average, **ours))
            assert_matches(result, Value.of(expected))
        for mode in ("psd", "complex"):
            expected = scipy.signal.spectrogram(signal, mode=mode, **theirs)[2].swapaxes(-1, -2)
            result = service.compute(signal, spectrogram(length, mode == "complex", **ours))
            assert_matches(result, Value.of(expected))


def test_the_defaults_are_scipy_s(service):
    signal = drifting([2000], "float64")
    step = welch()
    step.welch.ClearField("segments")
    assert_matches(service.compute(signal, step), Value.of(scipy.signal.welch(signal)[1]))


@BOTH_PATHS
@pytest.mark.parametrize("window", WINDOWS)
def test_every_window_with_every_scaling(check, window, length):
    for name, scaling in itertools.product(["float32", "complex128"], SCALINGS):
        for step in all_outputs(length, window=window, scaling=scaling, sample_rate=250):
            check(noise([2, 700], name), step)


@BOTH_PATHS
@pytest.mark.parametrize("name", FLOATS)
def test_every_detrend_with_every_reduction(check, name, length):
    for detrend, reduction, segments in itertools.product(DETRENDS, REDUCTIONS, [1, 2, 3, 4, 7]):
        step = welch(length, reduction, detrend=detrend, overlap=0)
        check(drifting([2, segments * length + 5], name), step)


@BOTH_PATHS
@pytest.mark.parametrize("name", tensors.DTYPES)
def test_every_type_of_sample(check, name, length):
    # An odd row length and an odd hop leave segments at every alignment.
    for detrend in DETRENDS:
        for step in all_outputs(length, detrend=detrend, overlap=length - 37):
            check(noise([3, 701], name), step)


@pytest.mark.parametrize("fft_length", [100, 127, 128, 256, 512, 1001, 1024, 2048, 4096, 8192])
@pytest.mark.parametrize("name", FLOATS)
def test_each_transform_length_full_and_padded_on_one_side_and_two(check, name, fft_length):
    signal = drifting([2, 3 * fft_length + 1], name)
    for length, detrend in [(fft_length, "constant"), (fft_length // 2 + 7, "linear")]:
        for two_sided in [False] if tensors.is_complex(name) else [False, True]:
            options = {"fft_length": fft_length, "detrend": detrend, "two_sided": two_sided}
            for step in [*all_outputs(length, **options), welch(length, "max", **options)]:
                check(signal, step)


@pytest.mark.parametrize("length", [1, 2, 3, 4])
@pytest.mark.parametrize("window", WINDOWS)
def test_the_shortest_segments(check, window, length):
    for fft_length in (None, 256):
        for step in all_outputs(length, window=window, detrend="none", fft_length=fft_length):
            check(noise([9]), step)


@pytest.mark.parametrize("detrend", ["constant", "linear"])
def test_detrending_one_sample_leaves_nothing(service, detrend):
    result = service.compute(noise([9]), welch(1, detrend=detrend))
    np.testing.assert_allclose(result.output, [0], atol=1e-12)


@BOTH_PATHS
def test_any_overlap_drops_the_samples_after_the_last_whole_segment(check, length):
    for overlap, extra in itertools.product([0, 1, None, length - 1], [0, 1, length - 1, length]):
        check(noise([length + extra]), spectrogram(length, overlap=overlap))


@BOTH_PATHS
@pytest.mark.parametrize("taps_name", ["float16", "float32", "float64", "uint8", "int32"])
def test_taps_are_a_window_in_the_signal_s_precision(check, taps_name, length):
    taps = (100 * scipy.signal.get_window(("kaiser", 5), length) + np.arange(length) % 5).astype(
        taps_name
    )
    for name, scaling in itertools.product(["complex_int16", "float64"], SCALINGS):
        for step in all_outputs(None, taps=taps, scaling=scaling, sample_rate=3):
            check(noise([2, 700], name), step)
    as_values = tensors.encode(taps, as_values=True)
    check(noise([2, 700]), welch(length, taps=as_values, fft_length=512))


def test_taps_with_a_negative_sum_keep_their_sign(check):
    check(noise([64]), spectrogram(keep_phase=True, taps=-np.ones(16, "f4"), scaling="spectrum"))


@BOTH_PATHS
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_thousands_of_segments(check, reduction, length):
    check(noise([2, 30011], "complex_int16"), welch(length, reduction, overlap=length - 7))


@BOTH_PATHS
def test_thousands_of_segments_keep_their_order(check, length):
    check(noise([2, 30011]), spectrogram(length, overlap=length - 7))


@BOTH_PATHS
def test_thousands_of_rows_keep_their_order(check, length):
    check(noise([3001, 2 * length], "int8"), welch(length))


def test_segments_longer_than_a_tile(check):
    for reduction in ("mean", "median"):
        check(noise([2**19], "int16"), welch(2**18, reduction, detrend="linear"))


@BOTH_PATHS
def test_a_mean_over_very_many_segments_keeps_single_precision_accuracy(service, length):
    # The segments are all the same, so that the roundings of a running sum would not cancel.
    signal = np.resize(np.float32([0.1, 0.7, -0.4]), length + 3 * 200000)
    step = welch(length, overlap=length - 3)
    assert_matches(service.compute(signal, step), evaluate(signal[:length], [step]))


@BOTH_PATHS
@pytest.mark.parametrize("detrend", ["constant", "linear"])
def test_a_small_signal_on_a_large_offset_survives_detrending(check, detrend, length):
    signal = (100 + 3 * noise([5000])).astype("u1")
    check(signal, welch(length, detrend=detrend))


@BOTH_PATHS
def test_a_nan_spoils_its_own_segments_and_rows_only(check, length):
    signal = noise([3, 4 * length + 3])
    signal[1, 2 * length + 5] = np.nan
    signal[2, -1] = np.nan  # After the last whole segment.
    result = check(signal, spectrogram(length, overlap=0))
    assert np.argwhere(np.isnan(result.output).any(-1)).tolist() == [[1, 2]]
    for reduction in REDUCTIONS:
        check(signal, welch(length, reduction, overlap=0))


@BOTH_PATHS
def test_column_major_and_typed_in_signals(check, length):
    for step in all_outputs(length):
        check(noise([2, 3, 600], "complex_uint8"), step, column_major=True)
        check(noise([2, 600], "int16"), step, as_values=True)


def test_no_rows_give_no_spectra(check):
    for step in all_outputs(16):
        check(noise([2, 0, 100]), step)


@pytest.mark.parametrize("reduction", ["mean", "max"])
@pytest.mark.parametrize("length", [1001, 1024])
def test_folding_a_long_signal_needs_little_memory_beyond_it(start_service, reduction, length):
    # The segments' spectra would take 128 MiB.
    service = start_service(f"--memory_budget_bytes={32 * 2**20}")
    period = noise([64], "complex_int8")
    signal = np.tile(period, 2**14)
    step = welch(length, reduction, overlap=length - 64)
    assert_matches(service.compute(signal, step), evaluate(signal[:length], [step]))


def counts(n, dtype, ramp):
    """Noise of one count on an offset, or on a ramp, that takes most of 16 bits."""
    random = np.random.default_rng(5)
    trend = np.linspace(-30_000, 30_000, n) if ramp else np.full(n, 30_000.3)
    if dtype == "complex_int16":
        parts = np.rint(trend[:, None] * [1, -1] + random.standard_normal([n, 2]))
        return tensors.from_parts(parts.astype("i2").ravel(), dtype)
    if dtype == "float32_unrounded":
        return (trend * 2 + random.standard_normal(n)).astype("f4")
    offset = 30_000 if dtype == "float32" else 0
    return np.rint(trend + offset + random.standard_normal(n)).astype(dtype)


@pytest.mark.parametrize("dtype", ["int16", "complex_int16", "float32", "float32_unrounded"])
@pytest.mark.parametrize("length", [64, 256, 1000, 1024, 4096, 100_000])
@pytest.mark.parametrize(
    ("detrend", "ramp"), [("constant", False), ("linear", False), ("linear", True)]
)
def test_detrending_keeps_its_accuracy_under_a_large_offset(check, dtype, length, detrend, ramp):
    signal = counts(3 * length, dtype, ramp)
    for options in {}, {"window": "boxcar", "fft_length": 1 << length.bit_length()}:
        check(signal, spectrogram(length, keep_phase=True, detrend=detrend, **options))
    step = welch(length, detrend=detrend)
    # What is left of a trend gathers in the first bins, so each of them must be right too.
    lowest = evaluate(signal, [step]).numbers[:3]
    np.testing.assert_allclose(check(signal, step).output[:3], lowest, rtol=1e-5)
