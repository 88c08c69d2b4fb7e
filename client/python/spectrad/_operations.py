"""The methods that Client and AsyncClient share."""

import abc
import copy
from collections.abc import Callable, Iterable
from typing import Any, Generic, Literal, Self, TypeVar, cast, overload

from numpy.typing import ArrayLike

from spectrad import _convolution, _selection, _spectra, _transforms
from spectrad._connection import Connection, Tls
from spectrad._errand import Errand, MessageLimit
from spectrad._options import Integers
from spectrad._plans import Plan
from spectrad._results import Result
from spectrad._steps import Detrend, Mode, Norm, Scaling, Steps, request_for
from spectrad._streams import Stream
from spectrad._windows import Window

# What a client returns for each kind of result: the thing itself, or a coroutine that gives it.
OneArray = TypeVar("OneArray")
TwoArrays = TypeVar("TwoArrays")
ThreeArrays = TypeVar("ThreeArrays")
OneResult = TypeVar("OneResult")
Results = TypeVar("Results")
Described = TypeVar("Described")


class Operations(abc.ABC, Generic[OneArray, TwoArrays, ThreeArrays, OneResult, Results, Described]):
    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        timeout: float | None = None,
        retry_for: float = 5.0,
        tls: Tls | None = None,
        token: str | None = None,
    ) -> None:
        """Makes a client for the server at HOST:PORT. It connects at the first call.

        If HOST is a name with several addresses, calls take turns among the healthy servers there.
        `timeout` is the most seconds for a call, with all its retries and pieces. While the server
        is absent or full, a call tries again for `retry_for` seconds. `token` is a bearer token,
        which travels unencrypted without `tls`.
        """
        if not retry_for >= 0:
            raise ValueError(f"retry_for is {retry_for}, but must not be negative")
        self._timeout = _checked_timeout(timeout)
        self._retry_for = retry_for
        self._limit = MessageLimit()
        self._connection = Connection(address, tls, token)

    def __repr__(self) -> str:
        return f"<spectrad.{type(self).__name__} for {self._connection.address}>"

    def with_timeout(self, timeout: float | None) -> Self:
        """A client with another timeout on the same connection. Closing one closes both."""
        other = copy.copy(self)
        other._timeout = _checked_timeout(timeout)
        return other

    def describe(self) -> Described:
        """The server's version, devices and message limit."""
        return cast(Described, self._run(Errand.describe))

    @overload
    def compute(self, x: ArrayLike, steps: Steps) -> OneResult: ...

    @overload
    def compute(
        self, x: ArrayLike, steps: Steps | None = None, *, branches: Iterable[Steps]
    ) -> Results: ...

    def compute(
        self, x: ArrayLike, steps: Steps | None = None, *, branches: Iterable[Steps] | None = None
    ) -> Any:
        """Runs `steps` on `x` in one trip, and gives a Result.

        Each of `branches` goes on from there, and then the answer is a list with a Result for each.
        """
        return self._run(_compute, x, Steps() if steps is None else steps, branches)

    def topk(
        self, x: ArrayLike, k: int, axis: int = -1, largest: bool = True, sorted: bool = True
    ) -> TwoArrays:
        """The k largest or smallest values along an axis, and their indices.

        They come by rank if `sorted`, and else by index. NaN ranks above every number, complex
        numbers rank by magnitude, and among equals the lowest index wins.
        """
        return cast(TwoArrays, self._run(_selection.topk, x, k, axis, largest, sorted))

    def welch(
        self,
        x: ArrayLike,
        fs: float = 1.0,
        window: Window = "hann_periodic",
        nperseg: int | None = None,
        noverlap: int | None = None,
        nfft: int | None = None,
        detrend: Detrend = "constant",
        return_onesided: bool = True,
        scaling: Scaling = "density",
        axis: int = -1,
        average: Literal["mean", "median"] = "mean",
    ) -> TwoArrays:
        """Frequencies and power, as scipy.signal.welch."""
        segments = fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling
        return cast(TwoArrays, self._run(_spectra.welch, x, *segments, axis, average))

    def spectrogram(
        self,
        x: ArrayLike,
        fs: float = 1.0,
        window: Window = ("tukey_periodic", 0.25),
        nperseg: int | None = None,
        noverlap: int | None = None,
        nfft: int | None = None,
        detrend: Detrend = "constant",
        return_onesided: bool = True,
        scaling: Scaling = "density",
        axis: int = -1,
        mode: Literal["psd", "complex", "magnitude", "angle", "phase"] = "psd",
    ) -> ThreeArrays:
        """Frequencies, times and each segment's spectrum, as scipy.signal.spectrogram."""
        segments = fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling
        return cast(ThreeArrays, self._run(_spectra.spectrogram, x, *segments, axis, mode))

    def fftconvolve(
        self, in1: ArrayLike, in2: ArrayLike, mode: Mode = "full", axes: Integers | None = None
    ) -> OneArray:
        """The convolution of two arrays, as scipy.signal.fftconvolve."""
        return cast(OneArray, self._run(_convolution.fftconvolve, in1, in2, mode, axes))

    def fft(
        self,
        x: ArrayLike,
        n: int | None = None,
        axis: int = -1,
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> OneArray:
        """As scipy.fft.fft."""
        return self._along_one_axis("fft", x, n, axis, norm, workers, plan)

    def ifft(
        self,
        x: ArrayLike,
        n: int | None = None,
        axis: int = -1,
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> OneArray:
        """As scipy.fft.ifft."""
        return self._along_one_axis("ifft", x, n, axis, norm, workers, plan)

    def rfft(
        self,
        x: ArrayLike,
        n: int | None = None,
        axis: int = -1,
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> OneArray:
        """As scipy.fft.rfft."""
        return self._along_one_axis("rfft", x, n, axis, norm, workers, plan)

    def irfft(
        self,
        x: ArrayLike,
        n: int | None = None,
        axis: int = -1,
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> OneArray:
        """As scipy.fft.irfft."""
        return self._along_one_axis("irfft", x, n, axis, norm, workers, plan)

    def hfft(
        self,
        x: ArrayLike,
        n: int | None = None,
        axis: int = -1,
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> OneArray:
        """As scipy.fft.hfft."""
        return self._along_one_axis("hfft", x, n, axis, norm, workers, plan)

    def ihfft(
        self,
        x: ArrayLike,
        n: int | None = None,
        axis: int = -1,
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> OneArray:
        """As scipy.fft.ihfft."""
        return self._along_one_axis("ihfft", x, n, axis, norm, workers, plan)

    def fft2(
        self,
        x: ArrayLike,
        s: Integers | None = None,
        axes: Integers | None = (-2, -1),
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> OneArray:
        """As scipy.fft.fft2."""
        return self._along_axes("fft", x, s, axes, norm, workers, plan)

    def ifft2(
        self,
        x: ArrayLike,
        s: Integers | None = None,
        axes: Integers | None = (-2, -1),
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> OneArray:
        """As scipy.fft.ifft2."""
        return self._along_axes("ifft", x, s, axes, norm, workers, plan)

    def rfft2(
        self,
        x: ArrayLike,
        s: Integers | None = None,
        axes: Integers | None = (-2, -1),
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> OneArray:
        """As scipy.fft.rfft2."""
        return self._along_axes("rfft", x, s, axes, norm, workers, plan)

    def irfft2(
        self,
        x: ArrayLike,
        s: Integers | None = None,
        axes: Integers | None = (-2, -1),
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> OneArray:
        """As scipy.fft.irfft2."""
        return self._along_axes("irfft", x, s, axes, norm, workers, plan)

    def hfft2(
        self,
        x: ArrayLike,
        s: Integers | None = None,
        axes: Integers | None = (-2, -1),
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> OneArray:
        """As scipy.fft.hfft2."""
        return self._along_axes("hfft", x, s, axes, norm, workers, plan)

    def ihfft2(
        self,
        x: ArrayLike,
        s: Integers | None = None,
        axes: Integers | None = (-2, -1),
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> OneArray:
        """As scipy.fft.ihfft2."""
        return self._along_axes("ihfft", x, s, axes, norm, workers, plan)

    def fftn(
        self,
        x: ArrayLike,
        s: Integers | None = None,
        axes: Integers | None = None,
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> OneArray:
        """As scipy.fft.fftn."""
        return self._along_axes("fft", x, s, axes, norm, workers, plan)

    def ifftn(
        self,
        x: ArrayLike,
        s: Integers | None = None,
        axes: Integers | None = None,
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> OneArray:
        """As scipy.fft.ifftn."""
        return self._along_axes("ifft", x, s, axes, norm, workers, plan)

    def rfftn(
        self,
        x: ArrayLike,
        s: Integers | None = None,
        axes: Integers | None = None,
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> OneArray:
        """As scipy.fft.rfftn."""
        return self._along_axes("rfft", x, s, axes, norm, workers, plan)

    def irfftn(
        self,
        x: ArrayLike,
        s: Integers | None = None,
        axes: Integers | None = None,
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> OneArray:
        """As scipy.fft.irfftn."""
        return self._along_axes("irfft", x, s, axes, norm, workers, plan)

    def hfftn(
        self,
        x: ArrayLike,
        s: Integers | None = None,
        axes: Integers | None = None,
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> OneArray:
        """As scipy.fft.hfftn."""
        return self._along_axes("hfft", x, s, axes, norm, workers, plan)

    def ihfftn(
        self,
        x: ArrayLike,
        s: Integers | None = None,
        axes: Integers | None = None,
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> OneArray:
        """As scipy.fft.ihfftn."""
        return self._along_axes("ihfft", x, s, axes, norm, workers, plan)

    def _along_one_axis(self, *arguments: Any) -> OneArray:
        return cast(OneArray, self._run(_transforms.along_one_axis, *arguments))

    def _along_axes(self, *arguments: Any) -> OneArray:
        return cast(OneArray, self._run(_transforms.along_axes, *arguments))

    def _new_errand(self) -> Errand:
        return Errand(self._limit, self._timeout, self._retry_for)

    def _new_stream(self, steps: Steps) -> Stream:
        return Stream(self._connection, self._limit, self._new_errand, steps)

    @abc.abstractmethod
    def _run(self, make_plan: Callable[..., Plan[Any]], *arguments: Any) -> Any:
        """Carries out make_plan(errand, *arguments)."""


def _compute(
    errand: Errand, x: ArrayLike, steps: Steps, branches: Iterable[Steps] | None
) -> Plan[Result | list[Result]]:
    if branches is None:
        return (yield from errand.compute(request_for(x, steps)))[0]
    request = request_for(x, steps, branches)
    if not request["branches"]:
        raise ValueError("branches must hold at least one chain of steps")
    return (yield from errand.compute(request))


def _checked_timeout(timeout: float | None) -> float | None:
    if timeout is not None and not timeout > 0:
        raise ValueError(f"timeout is {timeout}, but must be positive or None")
    return timeout
