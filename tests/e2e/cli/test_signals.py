"""spectra psd, spectrogram, peaks and convolve, against scipy.signal."""

from pathlib import Path

import numpy as np
import pytest
import scipy.fft
import scipy.signal
from scipy.io import wavfile

from support.cli import (
    FILE_ERROR,
    USAGE_ERROR,
    assert_agrees,
    columns,
    noise,
    numbers,
    saved,
    spectrogram,
    tone,
)

# Flags, and the arguments that ask the same of SciPy.
SEGMENTS = {
    "": {},
    "--rate 48e3": {"fs": 48000},
    "--length 101 --overlap 0": {"nperseg": 101, "noverlap": 0},
    "--length 50 --overlap 40 --fft-length 75": {"nperseg": 50, "noverlap": 40, "nfft": 75},
    "--detrend linear --scaling spectrum": {"detrend": "linear", "scaling": "spectrum"},
    "--detrend none": {"detrend": False},
} | {
    f"--window {window}": {"window": window}
    for window in ["hann", "hamming", "blackman", "blackmanharris", "flattop", "boxcar"]
}


def decibels(power):
    return 10 * np.log10(power)


@pytest.mark.parametrize("flags", SEGMENTS)
def test_each_segment_flag_matches_scipy(spectra, flags):
    x, options = noise(2, 1000) + np.linspace(0, 3, 1000), SEGMENTS[flags]
    np.save("x.npy", x)
    assert_agrees(saved(spectra, f"psd x.npy {flags}"), scipy.signal.welch(x, **options)[1])
    assert_agrees(saved(spectra, f"spectrogram x.npy {flags}"), spectrogram(x, **options)[2])


def test_scaling_none_is_the_power_of_the_windowed_transform(spectra):
    np.save("x.npy", noise(64))
    power = saved(spectra, "psd x.npy --scaling none --window boxcar --detrend none")
    assert_agrees(power, abs(scipy.fft.rfft(noise(64))) ** 2)


@pytest.mark.parametrize("reduction", ["median", "max", "min", "sum"])
def test_each_reduction_folds_the_segments(spectra, reduction):
    x = noise(2000).astype(np.float32)
    np.save("x.npy", x)
    if reduction == "median":
        expected = scipy.signal.welch(x, average="median")[1]
    else:
        expected = getattr(np, reduction)(spectrogram(x)[2], axis=0)
    assert_agrees(saved(spectra, f"psd x.npy --reduction {reduction}"), expected.astype("f4"))


def test_db_gives_decibels(spectra):
    np.save("x.npy", noise(1000))
    assert_agrees(saved(spectra, "psd x.npy --db"), decibels(scipy.signal.welch(noise(1000))[1]))
    expected = decibels(spectrogram(noise(1000))[2])
    assert_agrees(saved(spectra, "spectrogram x.npy --db"), expected)
    assert list(columns(spectra("psd x.npy --db"))) == ["bin", "cycles/sample", "decibels"]


def test_a_signal_shorter_than_the_default_is_one_segment(spectra):
    np.save("x.npy", noise(21))
    hertz, power = scipy.signal.welch(noise(21), nperseg=21)
    text = spectra("psd x.npy")
    assert numbers(text, "cycles/sample") == pytest.approx(hertz, abs=6e-4)
    assert_agrees(np.array(numbers(text, "power")), power)


@pytest.mark.parametrize(("flags", "rate"), [("", 8000), ("--rate 0.5", 0.5)])
def test_the_rate_of_a_wav_sets_hertz_and_density_unless_overridden(spectra, flags, rate):
    wavfile.write("x.wav", 8000, noise(200))
    hertz, power = scipy.signal.welch(noise(200), rate, nperseg=16, nfft=20)
    text = spectra(f"psd x.wav --length 16 --fft-length 20 {flags}")
    assert numbers(text, "hertz") == pytest.approx(hertz)
    assert_agrees(np.array(numbers(text, "power")), power)


@pytest.mark.parametrize("length", [10, 15])
@pytest.mark.parametrize("flags", ["", "--two-sided"], ids=["complex", "real"])
def test_frequency_rises_through_a_two_sided_spectrum(spectra, flags, length):
    x = noise(200) if flags else noise(400).view(complex)
    np.save("x.npy", x)
    arguments = f"x.npy --rate 30 --length {length} {flags}"
    hertz, _, power = spectrogram(x, length, fs=30, return_onesided=False)
    power = power[:, np.argsort(hertz)]
    text = spectra(f"psd {arguments}")
    assert numbers(text, "hertz") == pytest.approx(np.sort(hertz))
    assert_agrees(np.array(numbers(text, "power")), power.mean(axis=0))
    assert_agrees(saved(spectra, f"spectrogram {arguments}"), power)


@pytest.mark.parametrize("order", "CF")
def test_a_printed_spectrogram_gives_each_segments_middle(spectra, order):
    np.save("x.npy", np.asarray(noise(2, 14), order=order))
    hertz, seconds, power = spectrogram(noise(2, 14), 5, noverlap=1, fs=10)
    text = spectra("spectrogram x.npy --length 5 --overlap 1 --rate 10")
    assert numbers(text, "seconds") == pytest.approx(np.repeat(seconds, 6))
    assert numbers(text, "hertz") == pytest.approx(np.tile(hertz, 6))
    assert_agrees(np.array(numbers(text, "power")), power.swapaxes(0, 1).ravel())
    text = spectra("spectrogram x.npy --length 5 --overlap 1 --top 1")
    assert numbers(text, "sample") == [2, 2, 6, 6, 10, 10]


def test_top_follows_a_tune_through_a_spectrogram(spectra):
    notes = [500, 1250, 750]
    wavfile.write("x.wav", 8000, np.concatenate([tone(note, length=800) for note in notes]))
    assert numbers(spectra("spectrogram x.wav --length 800 --overlap 0 --top 1"), "hertz") == notes


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--distance 9", {"distance": 9}),
        ("--height -16.2", {"height": -16.2}),
    ],
)
def test_peaks_are_the_ten_highest_that_scipy_finds(spectra, flags, options):
    np.save("x.npy", noise(5000))
    level = decibels(scipy.signal.welch(noise(5000), 100)[1])
    bins = scipy.signal.find_peaks(level, **options)[0]
    bins = bins[np.argsort(-level[bins])][:10]
    left, middle, right = level[bins - 1], level[bins], level[bins + 1]
    vertices = bins + (left - right) / (left - 2 * middle + right) / 2
    text = spectra(f"peaks x.npy --rate 100 {flags}")
    assert numbers(text, "bin") == list(bins)
    assert numbers(text, "decibels") == pytest.approx(middle)
    assert numbers(text, "hertz") == pytest.approx(vertices * 100 / 256, abs=6e-4)


def test_peaks_place_complex_tones_between_bins_on_either_side_of_zero(spectra):
    hertz = [-123.4, 0, 310.7]
    x = np.array([4, 2, 1]) @ np.exp(2j * np.pi * np.outer(hertz, np.arange(4000)) / 1000)
    np.save("x.npy", x.astype(np.complex64))
    text = spectra("peaks x.npy --rate 1000 --detrend none -k 3")
    assert numbers(text, "hertz") == pytest.approx(hertz, abs=0.02 * 1000 / 256)


@pytest.mark.parametrize("order", "CF")
def test_unfilled_places_are_saved_but_not_printed(spectra, order):
    x = np.stack([tone(1000), np.zeros(8000), tone(500) + 2 * tone(3000)])
    np.save("x.npy", np.asarray(x, order=order))
    arguments = "peaks x.npy --rate 8000 -k 3 --height -40"
    text = spectra(arguments)
    assert columns(text)["row"] == ["0", "2", "2"]
    assert numbers(text, "hertz") == [1000, 3000, 500]

    assert "y.npy, y.indices.npy and y.positions.npy" in spectra(f"{arguments} -o y.npy")
    bins = np.array([[32, -1, -1], [-1, -1, -1], [96, 16, -1]])
    np.testing.assert_array_equal(np.load("y.indices.npy"), bins, strict=True)
    np.testing.assert_allclose(np.load("y.positions.npy"), np.where(bins < 0, np.nan, bins))
    np.testing.assert_array_equal(np.isnan(np.load("y.npy")), bins < 0)


def test_start_and_duration_pick_samples_and_times_count_from_the_recordings_start(spectra):
    np.save("x.npy", noise(2, 1000))
    arguments = "x.npy --rate 1k --start 0.3 --duration 400ms"
    expected = scipy.signal.welch(noise(2, 1000)[:, 300:700], 1000)[1]
    assert_agrees(saved(spectra, f"psd {arguments}"), expected)
    text = spectra(f"spectrogram {arguments} --top 1")
    assert numbers(text, "seconds") == pytest.approx([0.428, 0.428, 0.556, 0.556], abs=0.005)


def test_a_band_keeps_its_bins_and_their_numbers(spectra):
    x = np.array([9, 1]) @ np.exp(2j * np.pi * np.outer([10, -20], np.arange(1024)) / 256)
    x += noise(1024) / 1000
    np.save("x.npy", x)
    arguments = "x.npy --rate 256 --center 1k --band 980:1k"
    power = np.fft.fftshift(scipy.signal.welch(x, 256, return_onesided=False)[1])
    text = spectra(f"psd {arguments}")
    assert numbers(text, "bin") == list(range(108, 129))
    assert_agrees(np.array(numbers(text, "power")), power[108:129])
    for command in ("peaks -k 1", "fft --top 1 --lengths 256"):
        text = spectra(f"{command} {arguments}")
        assert numbers(text, "bin") + numbers(text, "hertz") == pytest.approx([108, 980], abs=0.01)


@pytest.mark.parametrize("size", [1e-22, 1e19])
def test_power_beyond_single_precision_is_computed_in_double(spectra, size):
    x = (noise(2, 600) * [[1], [size]]).astype("f4")
    np.save("x.npy", x)
    expected = scipy.signal.welch(x.astype(float))[1]
    np.testing.assert_allclose(saved(spectra, "psd x.npy"), expected, rtol=1e-9)


@pytest.mark.parametrize("command", ["peaks", "fft"])
def test_the_first_sample_that_is_not_finite_is_reported(spectra, command):
    x = noise(2, 600).astype("c8")
    x[0, 500], x[1, 300] = np.inf, complex(0, np.nan)
    np.save("x.npy", x)
    assert "sample 300 of row 1 is NaN" in spectra(f"{command} x.npy", code=FILE_ERROR)


def test_a_spectrum_without_peaks_says_so(spectra):
    np.save("x.npy", noise(8))
    assert spectra("peaks x.npy --height 100").splitlines()[1:] == ["no peaks"]


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("taps", [4, 7, 15])
def test_convolve_matches_scipy_and_times_each_sample(spectra, mode, taps):
    x, kernel = noise(12), noise(2, taps)[1]
    wavfile.write("x.wav", 100, x)
    np.save("kernel.npy", kernel)
    text = spectra(f"convolve x.wav kernel.npy --mode {mode}")
    values = np.array(numbers(text, "value"))
    assert_agrees(values, scipy.signal.convolve(x, kernel, mode))
    samples = np.rint(np.array(numbers(text, "seconds")) * 100).astype(int)
    assert_agrees(values, np.convolve(x, kernel)[samples])


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_correlate_matches_scipy_and_gives_the_lag_of_a_copy(spectra, mode):
    kernel = noise(12).view(complex)
    x = np.pad(kernel, (5, 9))
    np.save("x.npy", x)
    np.save("kernel.npy", kernel)
    arguments = f"convolve x.npy kernel.npy --correlate --mode {mode}"
    assert_agrees(saved(spectra, arguments), scipy.signal.correlate(x, kernel, mode))
    assert "seconds" not in columns(spectra(arguments))
    text = spectra(f"{arguments} --rate 1000")
    best = np.argmax(numbers(text, "magnitude"))
    assert (numbers(text, "lag")[best], numbers(text, "seconds")[best]) == (5, 0.005)


@pytest.mark.parametrize("order", "CF")
def test_a_bank_of_kernels_broadcasts_over_a_signal(spectra, order):
    np.save("x.npy", noise(500))
    np.save("bank.npy", np.asarray(noise(3, 9), order=order))
    expected = np.stack([np.convolve(noise(500), kernel) for kernel in noise(3, 9)])
    assert_agrees(saved(spectra, "convolve x.npy bank.npy"), expected)


def test_files_of_different_rates_are_convolved_only_when_a_rate_is_given(spectra):
    wavfile.write("x.wav", 8000, noise(3))
    wavfile.write("kernel.wav", 44100, noise(2))
    assert "kernel.wav at 44100 Hz" in spectra("convolve x.wav kernel.wav", code=USAGE_ERROR)
    assert numbers(spectra("convolve x.wav kernel.wav --rate 2"), "seconds") == [0, 0.5, 1, 1.5]


@pytest.mark.parametrize(
    "arguments",
    ["psd gone", "spectrogram gone", "peaks gone", "convolve gone x.npy", "convolve x.npy gone"],
)
def test_a_missing_file_is_a_file_error(spectra, arguments):
    np.save("x.npy", noise(8))
    assert "gone: No such file" in spectra(arguments, code=FILE_ERROR)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("psd x.npy --length 0", "--length"),
        ("psd x.npy --length 301", "301"),
        ("psd x.npy --overlap 256", "overlap"),
        ("psd x.npy --fft-length 0", "--fft-length"),
        ("psd x.npy --fft-length 100", "100"),
        ("psd x.npy --window kaiser", "kaiser"),
        ("psd x.npy --rate 0", "--rate"),
        ("psd x.npy --rate inf", "--rate"),
        ("psd empty.npy", "length"),
        ("spectrogram x.npy --reduction max", "--reduction"),
        ("spectrogram x.npy --top 130", "130"),
        ("peaks x.npy -k -1", "-k"),
        ("peaks x.npy --distance 0", "--distance"),
        ("peaks x.npy --height nan", "--height"),
        ("convolve x.npy", "KERNEL"),
        ("convolve x.npy x.npy --mode circular", "circular"),
    ],
)
def test_a_usage_error_names_what_is_wrong_and_saves_nothing(spectra, arguments, named):
    np.save("x.npy", noise(300))
    np.save("empty.npy", noise(0))
    assert named in spectra(f"{arguments} -o y.npy", code=USAGE_ERROR)
    assert not Path("y.npy").exists()
