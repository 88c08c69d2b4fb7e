"""Makes inputs for the spectra command, and reads and checks its outputs."""

import io

import numpy as np
import scipy.fft
import scipy.signal

USAGE_ERROR, FILE_ERROR, SERVER_ERROR = 2, 3, 4


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def tone(hertz, rate=8000, length=8000):
    return np.sin(2 * np.pi * hertz * np.arange(length) / rate)


def columns(text):
    """A printed table, as a list of cells for each heading."""
    table = text.split("\n\n")[0]
    heading, *lines = (line.split() for line in table.splitlines() if line.startswith(" "))
    return {name: [line[i] for line in lines] for i, name in enumerate(heading)}


def numbers(text, heading):
    return [float(cell) for cell in columns(text)[heading]]


def contents(write, *arguments):
    file = io.BytesIO()
    write(file, *arguments)
    return file.getvalue()


def as_read(spectra, name, length):
    """The array that spectra reads from a file. An unsorted top-k of all elements returns it."""
    spectra(f"topk {name} -k {length} --unsorted -o read.npy")
    return np.load("read.npy")


def saved(spectra, arguments):
    spectra(f"{arguments} -o y.npy")
    return np.load("y.npy")


def spectrogram(x, nperseg=256, **options):
    """Frequencies, times and [..., segments, bins], with the defaults of scipy.signal.welch."""
    options = {"window": "hann", "nperseg": nperseg, "noverlap": nperseg // 2} | options
    hertz, seconds, power = scipy.signal.spectrogram(x, **options)
    return hertz, seconds, power.swapaxes(-1, -2)


def assert_agrees(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    tolerance = 1e-12 if np.finfo(expected.dtype).bits == 64 else 1e-5
    assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)
