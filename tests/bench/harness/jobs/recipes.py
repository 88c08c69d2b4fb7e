"""The functions of docs/recipes.md at full size, and two filters.

A recipe is given the number that divides its size, and makes its input and constants. It returns
a function that takes one of `libraries`, and gives the call to time.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft  # type: ignore[import-untyped]
import scipy.signal  # type: ignore[import-untyped]
from numpy.lib.stride_tricks import sliding_window_view

from harness.jobs.contenders import Call
from harness.jobs.libraries import WithNumpy as Library
from harness.serve.calls import Array, noise

Recipe = Callable[[Library], Call]


def log_mel(shrink: int, clips: int = 8) -> Recipe:
    x = noise("float32", [clips, 480_000 // shrink], seed=0)
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), 82)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    corners = sliding_window_view(edges, 3)
    bands = [np.interp(np.arange(201) * 40, each, [0, 2 / np.ptp(each), 0]) for each in corners]

    def make(lib: Library) -> Call:
        xp, mel = lib.xp, lib.keep(np.array(bands, "f4").T)
        hann = lib.keep(np.hanning(401)[:-1].astype("f4"))

        def function(clips: Any) -> Any:
            frames = lib.frames(xp.pad(clips, [(0, 0), (200, 200)], "reflect"), 400, 160)
            power = xp.abs(lib.fft.rfft(frames[:, :-1] * hann)) ** 2
            logs = xp.log10(xp.maximum(power @ mel, 1e-10))
            return (xp.maximum(logs, logs.max(axis=(1, 2), keepdims=True) - 8) + 4) / 4

        return lib.caller(function, x)

    return make


def _denoise(shrink: int) -> Recipe:
    x = noise("float32", [60 * 48_000 // shrink], seed=0)

    def make(lib: Library) -> Call:
        def function(x: Any) -> Any:
            spectra = lib.stft(x, 1024)
            power = lib.xp.abs(spectra) ** 2
            floor = lib.xp.median(power, axis=-1, keepdims=True)
            mask = lib.xp.clip(1 - 6 * floor / (power + 1e-20), 0.05, 1)
            return lib.istft(spectra * mask, 1024)[: len(x)]

        return lib.caller(function, x)

    return make


def _fm(shrink: int) -> Recipe:
    rate = 2_400_000
    t = np.arange(samples := rate // shrink) / rate
    air = 100 * np.exp(1j * (2 * np.pi * 300e3 * t + 50 * np.sin(2 * np.pi * 1000 * t)))
    block = (air.view(float) + 128 + 10 * noise("float64", [2 * samples], seed=0)).astype("u1")
    decay = np.exp(-1 / (48_000 * 75e-6))

    def make(lib: Library) -> Call:
        xp, signal, mix = lib.xp, lib.signal, lib.mixer(-300e3, rate, samples)
        channel_taps = lib.keep(scipy.signal.firwin(101, 100e3, fs=rate).astype("f4"))
        audio_taps = lib.keep(scipy.signal.firwin(81, 15e3, fs=rate / 10).astype("f4"))
        de_emphasis = lib.keep(np.array([[1 - decay, 0, 0, 1, -decay, 0]], "f4"))
        hann = lib.keep(np.hanning(1025)[:-1].astype("f4"))

        def function(x: Any) -> Any:
            channel = signal.upfirdn(channel_taps, mix(x), 1, 10)
            swing = xp.angle(channel * xp.conj(lib.delay(channel)))
            audio = signal.sosfilt(de_emphasis, signal.upfirdn(audio_taps, swing, 1, 5))
            power = signal.spectrogram(x, rate, hann, 1024, 0, None, False, False)[2]
            return audio, 10 * xp.log10(xp.fft.fftshift(power.mean(axis=-1)))

        call = lib.follower(function, block)

        def comparable() -> Any:
            # The first angle is that of zero, whose sign is arbitrary, and only peers have a tail.
            audio, line = call()
            return audio[100 : samples // 50], line

        return comparable

    return make


def _channelizer(shrink: int) -> Recipe:
    x = noise("complex64", [2**23 // shrink], seed=0)
    prototype = np.sinc(np.arange(-511.5, 512) / 64) * np.hamming(1024) / 64

    def make(lib: Library) -> Call:
        phases = lib.keep(prototype.reshape(16, 64)[:, ::-1].astype("f4"))

        def function(x: Any) -> Any:
            return lib.fft.fft(lib.signal.fftconvolve(x.reshape(-1, 64), phases, "valid", axes=0))

        return lib.caller(function, x)

    return make


def _radar(shrink: int) -> Recipe:
    antennas, pulses = max(16 // shrink, 1), 128 // max(shrink // 16, 1)
    cube = noise("complex64", [antennas, pulses, 9000], seed=0)
    pulse = np.exp(1j * np.pi * np.arange(-500, 500) ** 2 / 1000)
    for i in range(1, 9):
        doppler = np.exp(2j * np.pi * 3 * i * np.arange(pulses) / pulses)
        cube[..., 900 * i : 900 * i + 1000] += (0.02 + 0.005 * i) * np.outer(doppler, pulse)

    def make(lib: Library) -> Call:
        xp, fft = lib.xp, lib.fft
        matched = lib.keep(np.fft.fft(pulse, 9000).conj().astype("c8"))
        taper = lib.keep(np.hanning(pulses)[:, None].astype("f4"))
        ring = lib.keep(np.array([[1] * 16 + [0] * 9 + [1] * 16], "f4") / 32)

        def function(cube: Any) -> Any:
            ranges = fft.ifft(fft.fft(cube) * matched)[..., :8001]
            power = (xp.abs(fft.fft(ranges * taper, axis=1)) ** 2).sum(axis=0)
            ratio = power / lib.signal.fftconvolve(power, ring, "same", axes=1)
            is_top = (power > xp.roll(power, 1, axis=0)) & (power > xp.roll(power, -1, axis=0))
            return lib.topk(xp.where(is_top & (ratio > 10), ratio, 0).ravel(), 8)

        return lib.caller(function, cube)

    return make


def _gps(shrink: int) -> Recipe:
    x, count = noise("complex64", [4000], seed=0), max(32 // shrink, 2)
    codes = np.sign(noise("float32", [count, 1023], seed=1))[:, np.arange(4000) * 1023 // 4000]

    def make(lib: Library) -> Call:
        replicas = lib.keep(scipy.fft.fft(codes).conj()[:, None])
        mix = lib.mixer(np.linspace(10_000, -10_000, 81)[:, None], 4e6, 4000)

        def function(x: Any) -> Any:
            matches = lib.fft.ifft(lib.fft.fft(mix(x)) * replicas)
            power = (lib.xp.abs(matches) ** 2).reshape(count, -1)
            return power.max(axis=-1) / power.mean(axis=-1), power.argmax(axis=-1)

        return lib.caller(function, x)

    return make


def _templates(shrink: int) -> Recipe:
    rate, n = 4096, 2**19 // min(shrink, 8)
    strain = 1e-21 * noise("float64", [n], seed=0)
    spectra = noise("complex64", [128 // shrink, n // 2 + 1], seed=1)

    def make(lib: Library) -> Call:
        xp, fade = lib.xp, lib.keep(scipy.signal.windows.tukey(n, 2 * rate / n))
        nearest = lib.keep(np.round(np.arange(n // 2 + 1) * 2 * rate / n).astype("i4"))
        hann, band = lib.keep(np.hanning(2 * rate + 1)[:-1]), lib.keep(np.arange(rate + 1) >= 40)

        def function(strain: Any, bank: Any) -> Any:
            floor = lib.signal.welch(strain, rate, hann, 2 * rate, average="median")[1]
            whitener = (band / xp.sqrt(floor))[nearest]
            white = (lib.fft.rfft(strain * fade) * whitener).astype("c8")
            templates = bank * (whitener / whitener.max()).astype("f4")
            matches = xp.abs(lib.fft.ifft(white * xp.conj(templates), n))
            scale = xp.sqrt(4 * n / rate / (xp.abs(templates) ** 2).sum(axis=-1))
            return matches.max(axis=-1) * scale, matches.argmax(axis=-1)

        return lib.caller(function, strain, lib.keep(spectra))

    return make


def _plane_waves(shrink: int) -> Recipe:
    grid, space = (72, 72, 72), (1, 2, 3)
    squares = np.fft.fftfreq(72, 1 / 72) ** 2
    inside = np.flatnonzero(squares[:, None, None] + squares[:, None] + squares <= 18**2)
    x = noise("complex128", [64 // shrink, len(inside)], seed=0)

    def make(lib: Library) -> Call:
        sphere, potential = lib.keep(inside), lib.keep(noise("float64", grid, seed=1))

        def function(bands: Any) -> Any:
            full = lib.xp.zeros_like(bands, shape=(len(bands), 72**3))
            full[:, sphere] = bands
            waves = lib.fft.ifftn(full.reshape(-1, *grid), axes=space, overwrite_x=True)
            waves *= potential
            applied = lib.fft.fftn(waves, axes=space, overwrite_x=True)
            return applied.reshape(len(bands), -1)[:, sphere]

        return lib.caller(function, x)

    return make


def _long_signal(shrink: int) -> Array:
    return noise("float32", [2**24 // shrink], seed=0)


def _resample_poly(shrink: int) -> Recipe:
    x, taps = _long_signal(shrink), scipy.signal.firwin(8821, 1 / 441, window=("kaiser", 5.0))

    def make(lib: Library) -> Call:
        kept = lib.keep(taps.astype("f4"))
        return lib.caller(lambda x: lib.signal.resample_poly(x, 160, 441, window=kept), x)

    return make


def _sosfilt(shrink: int) -> Recipe:
    x, sections = _long_signal(shrink), scipy.signal.butter(8, 0.2, output="sos")

    def make(lib: Library) -> Call:
        kept = lib.keep(sections.astype("f4"))
        return lib.caller(lambda x: lib.signal.sosfilt(kept, x), x)

    return make


# By their names for --recipes: what each is at full size, and its maker.
RECIPES: dict[str, tuple[str, Callable[[int], Recipe]]] = {
    "log_mel": ("log-mel of 8 clips of 30 s", log_mel),
    "denoise": ("denoising 60 s at 48 kHz", _denoise),
    "fm": ("FM, a block of 1 s at 2.4 MS/s", _fm),
    "channelizer": ("64 channels of 16 taps, 2^23 samples", _channelizer),
    "radar": ("range-Doppler and CFAR, [16, 128, 9000]", _radar),
    "gps": ("32 GPS codes at 81 Doppler shifts", _gps),
    "templates": ("128 templates of 2^19 points", _templates),
    "plane_waves": ("64 bands on a grid of 72^3", _plane_waves),
}
FILTERS: dict[str, tuple[str, Callable[[int], Recipe]]] = {
    "resample_poly": ("resample_poly at 160/441, 2^24 samples", _resample_poly),
    "sosfilt": ("sosfilt of order 8, 2^24 samples", _sosfilt),
}
