"""The methods that Client and AsyncClient share."""

from __future__ import annotations

import abc
import copy
import inspect
import math
from collections.abc import Callable, Iterable
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, cast, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from spectrad import _arrays, _help, _options, _selection, _transforms, signal
from spectrad._arrays import Array
from spectrad._connection import Connection, Tls
from spectrad._kept import Kept
from spectrad._lazy import tracing
from spectrad._options import Detrend, Integers, Mode, Norm, Number, Scaling
from spectrad._procedures import Procedure, Work
from spectrad._results import Result
from spectrad._retrying_call import RetryingCall
from spectrad._steps import Steps, checked_branches, request_for
from spectrad._streams import Stream
from spectrad._transforms import Transform
from spectrad._transports import Transports
from spectrad._windows import Window
from spectrad.signal._spectra import Average, DetrendFunction, SpectrogramMode

# What a client returns for each kind of result: the thing itself, or a coroutine that gives it.
OneArray = TypeVar("OneArray")
TwoArrays = TypeVar("TwoArrays")
ThreeArrays = TypeVar("ThreeArrays")
OneResult = TypeVar("OneResult")
Results = TypeVar("Results")
Described = TypeVar("Described")
OneKept = TypeVar("OneKept")

_Client = TypeVar("_Client")
_Returned = TypeVar("_Returned")
_Arguments = ParamSpec("_Arguments")


def _transform(
    general: Callable[Concatenate[_Client, str, _Arguments], _Returned], name: str
) -> Callable[Concatenate[_Client, _Arguments], _Returned]:
    """The method for scipy.fft's function `name`: `general`, with its `kind` filled in."""
    kind = name.rstrip("2n")

    def method(self: _Client, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Returned:
        return general(self, kind, *args, **kwargs)

    signature = inspect.signature(general)
    parameters = [each for each in signature.parameters.values() if each.name != "kind"]
    vars(method)["__signature__"] = signature.replace(parameters=parameters)
    method.__name__, method.__qualname__ = name, f"Operations.{name}"
    method.__doc__ = f"{_help.TRANSFORMS[kind]}, as scipy.fft.{name}."
    return _help.arguments(_help.ONE_AXIS if name == kind else _help.SEVERAL_AXES)(method)


def _from_signal(
    function: Callable[_Arguments, Any],
) -> Callable[Concatenate[Any, _Arguments], Any]:
    """The method that runs a function of spectrad.signal in one trip."""

    def method(self: Any, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Any:
        return self._run_signal(function, args, kwargs)

    signature = inspect.signature(function)
    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = [own, *signature.parameters.values()]
    vars(method)["__signature__"] = signature.replace(parameters=parameters)
    method.__name__, method.__qualname__ = function.__name__, f"Operations.{function.__name__}"
    method.__doc__ = function.__doc__
    return method


class Operations(
    abc.ABC, Generic[OneArray, TwoArrays, ThreeArrays, OneResult, Results, Described, OneKept]
):
    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        timeout: float | None = None,
        retry_for: float = 5.0,
        tls: Tls | None = None,
        token: str | None = None,
        insecure_token: bool = False,
        shared_memory: bool = True,
    ) -> None:
        """Makes a client, which connects at its first call.

        Args:
            address: HOST:PORT, dns://NAME_SERVER:PORT/HOST:PORT, unix:PATH or local:PATH. If HOST
                is a name with several addresses, calls take turns among the healthy servers there.
            timeout: The most seconds for a call with all its retries and pieces, or for a
                stream's next result. None: no limit.
            retry_for: For how many seconds a call tries again while the server is absent or full.
            tls: A spectrad.Tls, which turns TLS on.
            token: A bearer token. Without `tls`, it is refused unless the address is loopback or
                a Unix socket.
            insecure_token: Whether to send the token unencrypted to any address.
            shared_memory: Whether to leave gRPC for shared memory if the server is on this host.
        """
        if not retry_for >= 0:
            raise ValueError(f"retry_for is {retry_for}, but must not be negative")
        self._timeout = _checked_timeout(timeout)
        self._retry_for = retry_for
        self._transports = Transports(
            Connection(address, tls, token, insecure_token), shared_memory
        )

    def __repr__(self) -> str:
        return f"<spectrad.{type(self).__name__} for {self._transports.connection.address}>"

    def with_timeout(self, timeout: float | None) -> Self:
        """A client with another timeout on the same connection. Closing one closes both.

        Args:
            timeout: The most seconds for each of its calls. None: no limit.
        """
        other = copy.copy(self)
        other._timeout = _checked_timeout(timeout)
        return other

    def describe(self) -> Described:
        """The server's version, devices and message limit, and whether it shares memory."""
        return cast(Described, self._run(RetryingCall.describe))

    def empty(self, shape: Integers, dtype: DTypeLike = float) -> OneArray:
        """As np.empty, but in memory that the server shares, so that calls need not copy it.

        Making one is slow, so reuse it. It stays valid whatever becomes of the client or the
        server. Where no memory can be shared, it is an ordinary array.

        Args:
            shape: Its lengths.
            dtype: Its type, which must be one of numbers.
        """
        return cast(OneArray, self._run(_empty, shape, dtype))

    def keep(self, array: ArrayLike) -> OneKept:
        """A snapshot that stands for `array` in any call, and is sent only once to each server.

        Args:
            array: The input, operand or window that many calls will use.
        """
        return cast(OneKept, self._run(_keep, array))

    @overload
    def compute(self, x: ArrayLike, steps: Steps, *, out: Array | None = None) -> OneResult: ...

    @overload
    def compute(
        self, x: ArrayLike, steps: Steps | None = None, *, branches: Iterable[Steps]
    ) -> Results: ...

    def compute(
        self,
        x: ArrayLike,
        steps: Steps | None = None,
        *,
        branches: Iterable[Steps] | None = None,
        out: Array | None = None,
    ) -> Any:
        """Runs `steps` on `x` on the server, and gives a Result.

        Args:
            x: The input, with at least one axis.
            steps: The chain to run.
            branches: Chains that each go on from the end of `steps`. With them, the answer is a
                list with a Result for each.
            out: An array of the shape and type of the Result's `output`, which it becomes. One from
                `empty` spares a copy. It does not go with `branches`.
        """
        return self._run(_compute, x, Steps() if steps is None else steps, branches, out)

    def run(self, function: Callable[..., Any], *arrays: Any) -> Any:
        """Runs a NumPy function on the server in one trip, and gives what it would return.

        The function is called each time, with lazy arrays, which note what it does with them.
        Whatever the server cannot do raises, and that includes a branch on their values.

        Args:
            function: It may use NumPy, scipy.fft, spectrad.signal, spectrad.topk and
                spectrad.peaks. It returns an array, or tuples, lists and dicts of them.
            arrays: Its arguments, which are never changed. Numbers and strings are passed as they
                are.
        """
        return self._run(tracing.run, function, arrays)

    @_help.arguments(_help.TOPK)
    def topk(
        self, x: ArrayLike, k: int, axis: int = -1, largest: bool = True, sorted: bool = True
    ) -> TwoArrays:
        """The k largest or smallest values along an axis, and their indices.

        NaN ranks above every number, complex numbers rank by magnitude, and among equals the lowest
        index wins.
        """
        return cast(TwoArrays, self._run(_selection.topk, x, k, axis, largest, sorted))

    @_help.arguments(_help.SEGMENTS)
    def welch(
        self,
        x: ArrayLike,
        fs: Number = 1.0,
        window: Window = "hann_periodic",
        nperseg: Number | None = None,
        noverlap: Number | None = None,
        nfft: Number | None = None,
        detrend: Detrend | DetrendFunction = "constant",
        return_onesided: bool = True,
        scaling: Scaling = "density",
        axis: int = -1,
        average: Average = "mean",
    ) -> TwoArrays:
        """Frequencies and power, as scipy.signal.welch."""
        segments = fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling
        return cast(TwoArrays, self._run_signal(signal.welch, (x, *segments, axis, average)))

    @_help.arguments(_help.SEGMENTS)
    def spectrogram(
        self,
        x: ArrayLike,
        fs: Number = 1.0,
        window: Window = ("tukey_periodic", 0.25),
        nperseg: Number | None = None,
        noverlap: Number | None = None,
        nfft: Number | None = None,
        detrend: Detrend | DetrendFunction = "constant",
        return_onesided: bool = True,
        scaling: Scaling = "density",
        axis: int = -1,
        mode: SpectrogramMode = "psd",
    ) -> ThreeArrays:
        """Frequencies, times and each segment's spectrum, as scipy.signal.spectrogram."""
        segments = fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling
        return cast(ThreeArrays, self._run_signal(signal.spectrogram, (x, *segments, axis, mode)))

    @_help.arguments(_help.CONVOLUTION)
    def fftconvolve(
        self,
        in1: ArrayLike,
        in2: ArrayLike,
        mode: Mode = "full",
        axes: Integers | None = None,
        *,
        out: Array | None = None,
    ) -> OneArray:
        """The convolution of two arrays, as scipy.signal.fftconvolve."""
        return self._run_convolution((in1, in2, mode, axes), out)

    csd = _from_signal(signal.csd)
    coherence = _from_signal(signal.coherence)
    stft = _from_signal(signal.stft)
    istft = _from_signal(signal.istft)
    hilbert = _from_signal(signal.hilbert)
    resample = _from_signal(signal.resample)
    resample_poly = _from_signal(signal.resample_poly)
    upfirdn = _from_signal(signal.upfirdn)
    decimate = _from_signal(signal.decimate)
    sosfilt = _from_signal(signal.sosfilt)
    sosfiltfilt = _from_signal(signal.sosfiltfilt)
    lfilter = _from_signal(signal.lfilter)
    mix = _from_signal(signal.mix)
    delay = _from_signal(signal.delay)

    def _one_axis(
        self,
        kind: str,
        x: ArrayLike,
        n: int | None = None,
        axis: int = -1,
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
        out: Array | None = None,
    ) -> OneArray:
        options = n, axis, norm, workers, plan
        return self._run_transform(_transforms.along_one_axis, kind, x, options, out)

    fft = _transform(_one_axis, "fft")
    ifft = _transform(_one_axis, "ifft")
    rfft = _transform(_one_axis, "rfft")
    irfft = _transform(_one_axis, "irfft")
    hfft = _transform(_one_axis, "hfft")
    ihfft = _transform(_one_axis, "ihfft")

    def _two_axes(
        self,
        kind: str,
        x: ArrayLike,
        s: Integers | None = None,
        axes: Integers | None = (-2, -1),
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
        out: Array | None = None,
    ) -> OneArray:
        options = s, axes, norm, workers, plan
        return self._run_transform(_transforms.along_axes, kind, x, options, out)

    fft2 = _transform(_two_axes, "fft2")
    ifft2 = _transform(_two_axes, "ifft2")
    rfft2 = _transform(_two_axes, "rfft2")
    irfft2 = _transform(_two_axes, "irfft2")
    hfft2 = _transform(_two_axes, "hfft2")
    ihfft2 = _transform(_two_axes, "ihfft2")

    def _any_axes(
        self,
        kind: str,
        x: ArrayLike,
        s: Integers | None = None,
        axes: Integers | None = None,
        norm: Norm = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
        out: Array | None = None,
    ) -> OneArray:
        options = s, axes, norm, workers, plan
        return self._run_transform(_transforms.along_axes, kind, x, options, out)

    fftn = _transform(_any_axes, "fftn")
    ifftn = _transform(_any_axes, "ifftn")
    rfftn = _transform(_any_axes, "rfftn")
    irfftn = _transform(_any_axes, "irfftn")
    hfftn = _transform(_any_axes, "hfftn")
    ihfftn = _transform(_any_axes, "ihfftn")

    def _new_call(self) -> RetryingCall:
        return RetryingCall(self._transports, self._timeout, self._retry_for)

    def _new_stream(self, steps: Steps | None, branches: Iterable[Steps] | None) -> Stream:
        return Stream(self._transports, self._new_call, steps, branches)

    def _run_signal(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any] | None = None,
        out: Array | None = None,
    ) -> Any:
        return self._run(tracing.run_own, vars(function)["__wrapped__"], args, kwargs or {}, out)

    def _run_convolution(self, args: tuple[Any, ...], out: Array | None) -> OneArray:
        return cast(OneArray, self._run_signal(signal.fftconvolve, args, out=out))

    def _run_transform(
        self,
        check: Callable[..., Transform],
        kind: str,
        x: ArrayLike,
        options: tuple[Any, ...],
        out: Array | None,
    ) -> OneArray:
        return cast(OneArray, self._run(_transforms.compute, check, kind, x, options, out))

    @abc.abstractmethod
    def _run(self, make_procedure: Callable[..., Procedure[Any]], *arguments: Any) -> Any:
        """Carries out make_procedure(call, *arguments)."""


def _compute(
    call: RetryingCall,
    x: ArrayLike,
    steps: Steps,
    branches: Iterable[Steps] | None,
    out: Array | None,
) -> Procedure[Result | list[Result]]:
    if branches is not None and out is not None:
        raise ValueError("out takes one result, so it does not go with branches")
    results = yield from call.compute(request_for(x, steps, checked_branches(branches)), out)
    return results[0] if branches is None else results


def _empty(call: RetryingCall, shape: Integers, dtype: DTypeLike) -> Procedure[Array]:
    lengths, element = _options.integers("shape", shape), np.dtype(dtype)
    if min(lengths, default=0) < 0:
        raise ValueError(f"shape is {lengths}, but no length may be negative")
    _arrays.for_steps(np.empty(0, element))
    size = math.prod(lengths) * element.itemsize
    block = (yield from call.new_block(size)) if 0 < size < 2**63 else None
    return np.ndarray(lengths, element, block)


def _keep(call: RetryingCall, source: ArrayLike) -> Procedure[Kept]:
    x = np.asarray(source)
    _arrays.for_steps(np.empty(0, x.dtype))
    kept: Kept = yield Work(lambda: Kept(x), x.nbytes)
    return kept


def _checked_timeout(timeout: float | None) -> float | None:
    if timeout is not None and not timeout > 0:
        raise ValueError(f"timeout is {timeout}, but must be positive or None")
    return timeout
