"""Chains of steps that the server runs in one call."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from numpy.typing import ArrayLike

from spectrad import _arrays, _help, _kept, _options
from spectrad._options import (
    Detrend,
    Height,
    Integers,
    Mode,
    Norm,
    Number,
    Reduction,
    Scaling,
    choose,
    integers,
)
from spectrad._windows import Window
from spectrad._wire import Message

_SCALINGS = _options.SCALINGS | {None: "SCALING_NONE"}

_Method = TypeVar("_Method", bound=Callable[..., "Steps"])


def _step(method: _Method) -> _Method:
    """Notes each call of the method in the chain that it returns, for that chain's repr."""
    names = _help.parameters_of(method)

    @functools.wraps(method)
    def noting(self: Steps, *args: Any, **kwargs: Any) -> Steps:
        longer = method(self, *args, **kwargs)
        given = dict(zip(names, args, strict=False)) | kwargs
        listed = ", ".join(f"{name}={_help.brief(value)}" for name, value in given.items())
        longer._text = f"{self._text}.{method.__name__}({listed})"
        return longer

    return cast(_Method, noting)


class Steps:
    """A chain of operations, each on the result of the one before: `Steps().rfft().abs().topk(3)`.

    Each method returns a longer chain and leaves this one as it is, so chains can be shared. They
    keep copies of their arrays. After `topk` and `peaks` they go on with the values, and the
    indices stay in the Result if only functions of each element follow.
    """

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._text = "Steps()"

    def __repr__(self) -> str:
        return self._text

    @_step
    @_help.arguments(_help.TRANSFORM_STEP)
    def fft(self, n: Integers | None = None, axis: Integers = -1, norm: Norm = None) -> Steps:
        """The full spectrum of a real or complex signal."""
        return self._transform("fft", n, axis, norm)

    @_step
    @_help.arguments(_help.TRANSFORM_STEP)
    def ifft(self, n: Integers | None = None, axis: Integers = -1, norm: Norm = None) -> Steps:
        """The inverse of `fft`."""
        return self._transform("ifft", n, axis, norm)

    @_step
    @_help.arguments(_help.TRANSFORM_STEP)
    def rfft(self, n: Integers | None = None, axis: Integers = -1, norm: Norm = None) -> Steps:
        """The n // 2 + 1 bins of a real signal, along the last listed axis."""
        return self._transform("rfft", n, axis, norm)

    @_step
    @_help.arguments(_help.TRANSFORM_STEP)
    def irfft(self, n: Integers | None = None, axis: Integers = -1, norm: Norm = None) -> Steps:
        """The inverse of `rfft`."""
        return self._transform("irfft", n, axis, norm)

    @_step
    @_help.arguments(_help.TRANSFORM_STEP)
    def hfft(self, n: Integers | None = None, axis: Integers = -1, norm: Norm = None) -> Steps:
        """The real spectrum of half a Hermitian signal."""
        return self._transform("hfft", n, axis, norm)

    @_step
    @_help.arguments(_help.TRANSFORM_STEP)
    def ihfft(self, n: Integers | None = None, axis: Integers = -1, norm: Norm = None) -> Steps:
        """The inverse of `hfft`."""
        return self._transform("ihfft", n, axis, norm)

    @_step
    def conj(self) -> Steps:
        """The complex conjugate."""
        return self._then(elementwise="ELEMENTWISE_CONJ")

    @_step
    def real(self) -> Steps:
        """The real part."""
        return self._then(elementwise="ELEMENTWISE_REAL")

    @_step
    def imag(self) -> Steps:
        """The imaginary part."""
        return self._then(elementwise="ELEMENTWISE_IMAG")

    @_step
    def abs(self) -> Steps:
        """The magnitude."""
        return self._then(elementwise="ELEMENTWISE_ABS")

    @_step
    def angle(self) -> Steps:
        """The phase, in radians."""
        return self._then(elementwise="ELEMENTWISE_ANGLE")

    @_step
    def power(self) -> Steps:
        """The squared magnitude."""
        return self._then(elementwise="ELEMENTWISE_POWER")

    @_step
    def decibels(self) -> Steps:
        """10 log10 of a real power."""
        return self._then(elementwise="ELEMENTWISE_DECIBELS")

    @_step
    def unit(self) -> Steps:
        """x / abs(x), and 0 for 0."""
        return self._then(elementwise="ELEMENTWISE_UNIT")

    @_step
    def multiply(self, factor: ArrayLike, steps: Steps | None = None) -> Steps:
        """Multiplies element by element.

        Args:
            factor: An array or a number, which broadcasts.
            steps: Steps that `factor` goes through first.
        """
        return self._then(multiply=_operand(factor, steps))

    @_step
    def make_complex(self, imag: ArrayLike, steps: Steps | None = None) -> Steps:
        """Joins an imaginary part to a real result.

        Args:
            imag: A real array or number, which broadcasts.
            steps: Steps that `imag` goes through first.
        """
        return self._then(make_complex=_operand(imag, steps))

    @_step
    def convolve(
        self,
        kernel: ArrayLike,
        steps: Steps | None = None,
        *,
        mode: Mode = "full",
        correlate: bool = False,
        axis: int = -1,
    ) -> Steps:
        """Convolves or correlates one axis with a kernel.

        Args:
            kernel: The taps, along its only axis or the one as far from the end as `axis`. Its
                other axes broadcast.
            steps: Steps that `kernel` goes through first.
            mode: "full" keeps every output, "same" as many as the signal has samples, and "valid"
                those that need no padding.
            correlate: Whether to reverse and conjugate the kernel, which gives the correlation.
            axis: The axis to convolve.
        """
        return self._then(
            convolve={
                "kernel": _operand(kernel, steps),
                "mode": choose("mode", mode, _options.MODES),
                "correlate": bool(correlate),
                "axis": operator.index(axis),
            }
        )

    @_step
    def shift(self, axis: Integers = -1, *, inverse: bool = False) -> Steps:
        """Moves the zero frequency to the middle, as fftshift does.

        Args:
            axis: The axis, or a sequence of them.
            inverse: Whether to move it back instead, as ifftshift does.
        """
        return self._then(shift={"axes": _some_axes(axis), "inverse": bool(inverse)})

    @_step
    def slice(
        self,
        start: int | None = None,
        stop: int | None = None,
        step: int | None = None,
        *,
        axis: int = -1,
    ) -> Steps:
        """Keeps [start:stop:step] of one axis.

        Args:
            start: The first index. A negative one counts from the end.
            stop: The index to stop before.
            step: The distance between the indices. A negative one goes backwards.
            axis: The axis to slice.
        """
        given = {"axis": axis, "start": start, "stop": stop, "step": step}
        return self._then(slice={k: operator.index(v) for k, v in given.items() if v is not None})

    @_step
    def reshape(self, shape: Integers) -> Steps:
        """The same elements, in row-major order, in a new shape.

        Args:
            shape: The new lengths. One may be -1, for whatever is left.
        """
        return self._then(reshape={"shape": integers("shape", shape)})

    @_step
    def reduce(self, reduction: Reduction, axis: Integers = -1, *, keepdims: bool = False) -> Steps:
        """Folds axes away.

        Args:
            reduction: "mean", "median", "max", "min" or "sum".
            axis: The axis to fold, or a sequence of them.
            keepdims: Whether to leave them in the shape, with length 1.
        """
        name = choose("reduction", reduction, _options.REDUCTIONS)
        options = {"reduction": name, "axes": _some_axes(axis), "keep_axes": bool(keepdims)}
        return self._then(reduce=options)

    @_step
    @_help.arguments(_help.SEGMENTS_STEP)
    def welch(
        self,
        fs: Number = 1.0,
        window: Window = "hann",
        nperseg: Number | None = None,
        noverlap: Number | None = None,
        nfft: Number | None = None,
        detrend: Detrend = "constant",
        return_onesided: bool = True,
        scaling: Scaling | None = "density",
        *,
        average: Reduction = "mean",
    ) -> Steps:
        """[..., samples] to [..., bins], as scipy.signal.welch."""
        length = _options.segment_length(window, nperseg)
        scale = choose("scaling", scaling, _SCALINGS)
        segments = _options.segments(
            fs, window, length, noverlap, nfft, detrend, return_onesided, scale
        )
        reduction = choose("average", average, _options.REDUCTIONS)
        return self._then(welch={"segments": segments, "reduction": reduction})

    @_step
    @_help.arguments(_help.SEGMENTS_STEP)
    def spectrogram(
        self,
        fs: Number = 1.0,
        window: Window = "hann",
        nperseg: Number | None = None,
        noverlap: Number | None = None,
        nfft: Number | None = None,
        detrend: Detrend = "constant",
        return_onesided: bool = True,
        scaling: Scaling | None = "density",
        *,
        keep_phase: bool = False,
    ) -> Steps:
        """[..., samples] to [..., segments, bins]: `welch`'s segments, not averaged."""
        length = _options.segment_length(window, nperseg)
        scale = choose("scaling", scaling, _SCALINGS)
        segments = _options.segments(
            fs, window, length, noverlap, nfft, detrend, return_onesided, scale
        )
        return self._then(spectrogram={"segments": segments, "keep_phase": bool(keep_phase)})

    @_step
    @_help.arguments(_help.TOPK)
    def topk(self, k: int, axis: int = -1, largest: bool = True, sorted: bool = True) -> Steps:
        """The k largest or smallest elements, with their `indices`."""
        return self._then(top_k=_options.top_k(k, axis, largest, sorted))

    @_step
    @_help.arguments(_help.PEAKS)
    def peaks(
        self, k: int, *, distance: Number | None = 1, height: Height = None, axis: int = -1
    ) -> Steps:
        """The k highest local maxima along an axis, with `indices` and `positions`.

        Places left over hold NaN, with index -1.
        """
        return self._then(
            peaks=_options.peaks(k, distance, height) | {"axis": operator.index(axis)}
        )

    def _transform(self, kind: str, n: Integers | None, axis: Integers, norm: Norm) -> Steps:
        lengths = () if n is None else integers("n", n)
        return self._then(fft=_options.fft(kind, lengths, _some_axes(axis), norm))

    def _then(self, **step: Message | str) -> Steps:
        longer = Steps()
        longer._messages = [*self._messages, step]
        return longer


def messages_of(steps: Steps) -> list[Message]:
    if not isinstance(steps, Steps):
        raise TypeError(f"expected spectrad.Steps, not {type(steps).__name__}")
    return steps._messages


def checked_branches(branches: Iterable[Steps] | None) -> list[Steps]:
    """The `branches` that a caller gave, as a list that is empty only for None."""
    if branches is None:
        return []
    if isinstance(branches, Steps):
        raise TypeError("branches must be a list of spectrad.Steps, not one alone")
    if not (listed := list(branches)):
        raise ValueError("branches must hold at least one chain of steps")
    return listed


def request_for(x: ArrayLike, steps: Steps, branches: Iterable[Steps] = ()) -> Message:
    """A ComputeRequest."""
    array = _arrays.for_steps(x)
    if array.ndim == 0:
        raise ValueError("the input is a scalar, but must have at least one axis")
    return {
        "input": array,
        "steps": messages_of(steps),
        "branches": [{"steps": messages_of(branch)} for branch in branches],
    }


def _operand(x: ArrayLike, steps: Steps | None) -> Message:
    return {
        "tensor": _kept.frozen(_arrays.for_steps(x)),
        "steps": [] if steps is None else messages_of(steps),
    }


def _some_axes(axis: Integers) -> tuple[int, ...]:
    # The server would take no axes for the last one.
    if not (axes := integers("axis", axis)):
        raise ValueError("axis must name at least one axis")
    return axes
