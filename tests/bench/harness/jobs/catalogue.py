"""The jobs, each written for spectrad, for SciPy and for CuPy.

A job's three functions do what can be done once, such as putting a constant operand on the device,
and return the function that is timed. That takes the input, and returns the result. Ours also
takes `out=`, if the job says so. The axes that SciPy returns beside a spectrum are dropped.
"""

import dataclasses
import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft  # type: ignore[import-untyped]
import scipy.signal  # type: ignore[import-untyped]

from harness import callers, timing
from harness.serve.calls import Array, noise

Work = Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class Job:
    name: str
    dtype: str
    shape: tuple[int, ...]
    # Is given the client.
    with_spectrad: Callable[[Any], Work]
    with_scipy: Callable[[], Work]
    # Is given the module. Its work is from arrays on the device to arrays on the device.
    with_cupy: Callable[[Any], Work]
    # False if the result is so small that a caller would not bother.
    takes_out: bool = True

    def __str__(self) -> str:
        return f"{self.name} of {self.dtype}{list(self.shape)}"

    def input(self) -> Array:
        return noise(self.dtype, self.shape, seed=0)


def _cupy_signal() -> Any:
    return importlib.import_module("cupyx.scipy.signal")


def _hann(length: int) -> Any:
    return scipy.signal.get_window("hann", length).astype(np.float32)


def _transform(name: str, dtype: str, *shape: int) -> Job:
    return Job(
        name,
        dtype,
        shape,
        lambda client: getattr(client, name),
        lambda: getattr(scipy.fft, name),
        lambda cupy: getattr(cupy.fft, name),
    )


def _potential() -> Job:
    """To real space, times the potential, and back."""
    grid, space = (72, 72, 72), (-3, -2, -1)
    potential = functools.partial(noise, "float64", grid, seed=1)

    def with_spectrad(client: Any) -> Work:
        kept = client.keep(potential())
        steps = callers.package().Steps().ifft(axis=space).multiply(kept).fft(axis=space)
        return lambda x, **out: client.compute(x, steps, **out).output

    def with_library(fft: Any, factor: Any) -> Work:
        def work(x: Any) -> Any:
            waves = fft.ifftn(x, axes=space)
            waves *= factor
            return fft.fftn(waves, axes=space, overwrite_x=True)

        return work

    return Job(
        "potential",
        "complex128",
        (32, *grid),
        with_spectrad,
        lambda: with_library(scipy.fft, potential()),
        lambda cupy: with_library(
            importlib.import_module("cupyx.scipy.fft"), cupy.asarray(potential())
        ),
    )


def _convolution() -> Job:
    taps = noise("float32", [4097], seed=1)
    return Job(
        "fftconvolve, 4,097 taps,",
        "float32",
        (2**22,),
        lambda client: functools.partial(client.fftconvolve, in2=taps),
        lambda: functools.partial(scipy.signal.fftconvolve, in2=taps),
        lambda cupy: functools.partial(_cupy_signal().fftconvolve, in2=cupy.asarray(taps)),
    )


def _spectrogram() -> Job:
    """Of 60 s at 48 kHz."""
    options = {"fs": 48_000, "nperseg": 1024, "noverlap": 512}

    def with_library(library: Any, window: Any) -> Work:
        return lambda x: library.spectrogram(x, window=window, **options)[2].T

    def with_spectrad(client: Any) -> Work:
        plain = with_library(client, "hann")
        steps = callers.package().Steps().spectrogram(window="hann", **options)
        return lambda x, **out: client.compute(x, steps, **out).output if out else plain(x)

    return Job(
        "spectrogram",
        "float32",
        (60 * 48_000,),
        with_spectrad,
        lambda: with_library(scipy.signal, _hann(1024)),
        lambda cupy: with_library(_cupy_signal(), cupy.asarray(_hann(1024))),
    )


def _welch() -> Job:
    def with_library(library: Any, window: Any) -> Work:
        return lambda x: library.welch(x, window=window, nperseg=4096, return_onesided=False)[1]

    return Job(
        "welch",
        "complex64",
        (2**20,),
        lambda client: with_library(client, "hann"),
        lambda: with_library(scipy.signal, _hann(4096)),
        lambda cupy: with_library(_cupy_signal(), cupy.asarray(_hann(4096))),
        takes_out=False,
    )


def _top_k() -> Job:
    """The result is the values and their indices."""
    k, length = 100, 2**24

    def by_partition(x: Any) -> tuple[Any, Any]:
        best = x.argpartition(length - k)[-k:]
        indices = best[(-x[best]).argsort()]
        return x[indices], indices

    def by_sort(x: Any) -> tuple[Any, Any]:
        indices = x.argsort()[: -k - 1 : -1]
        return x[indices], indices

    def with_cupy(cupy: Any) -> Work:
        """Which way is the faster depends on CuPy's version."""
        x = cupy.asarray(noise("float32", [length], seed=1))

        def millis(work: Work) -> float:
            work(x)
            return timing.millis(lambda: work(x)[1].get(), 0.02)

        return min(by_partition, by_sort, key=millis)

    return Job(
        "top 100",
        "float32",
        (length,),
        lambda client: functools.partial(client.topk, k=k),
        lambda: by_partition,
        with_cupy,
        takes_out=False,
    )


JOBS = {
    "fft_1k": _transform("fft", "complex64", 1024),
    "fft_16k": _transform("fft", "complex64", 16384),
    "fft_128_rows": _transform("fft", "complex64", 128, 1024),
    "fft_2048_rows": _transform("fft", "complex64", 2048, 1024),
    "fft_16m": _transform("fft", "complex64", 2**24),
    "rfft2": _transform("rfft2", "float32", 4096, 4096),
    "fftn": _transform("fftn", "complex128", 128, 128, 128),
    "potential": _potential(),
    "fftconvolve": _convolution(),
    "spectrogram": _spectrogram(),
    "welch": _welch(),
    "topk": _top_k(),
}
