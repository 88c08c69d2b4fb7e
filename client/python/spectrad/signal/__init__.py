"""scipy.signal's functions for `run` and `follow`, and two more for live signals.

On a lazy array each becomes steps for the server. On ordinary arrays it calls SciPy, so a function
that uses them can be checked in this process. Each is also a method of the clients.

    def envelope(x):
        return signal.resample_poly(abs(signal.hilbert(x)), 1, 8)

    result = client.run(envelope, x)
"""

from spectrad.signal._convolution import fftconvolve
from spectrad.signal._filters import delay, lfilter, mix, sosfilt, sosfiltfilt
from spectrad.signal._istft import istft
from spectrad.signal._rates import decimate, resample_poly, upfirdn
from spectrad.signal._spectra import coherence, csd, spectrogram, stft, welch
from spectrad.signal._whole import hilbert, resample

__all__ = [
    "coherence",
    "csd",
    "decimate",
    "delay",
    "fftconvolve",
    "hilbert",
    "istft",
    "lfilter",
    "mix",
    "resample",
    "resample_poly",
    "sosfilt",
    "sosfiltfilt",
    "spectrogram",
    "stft",
    "upfirdn",
    "welch",
]
