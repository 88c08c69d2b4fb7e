"""Chains of steps that the server runs in one trip."""

import operator
from collections.abc import Iterable
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from spectrad import _arrays, _options
from spectrad._options import Integers, choose, integers
from spectrad._windows import Window
from spectrad._wire import Message

Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
Mode: TypeAlias = Literal["full", "same", "valid"]
Detrend: TypeAlias = Literal["constant", "linear", False] | None
Scaling: TypeAlias = Literal["density", "spectrum"]
Reduction: TypeAlias = Literal["mean", "median", "max", "min", "sum"]

_SCALINGS = _options.SCALINGS | {None: "SCALING_NONE"}


class Steps:
    """A chain of operations, each on the result of the one before: `Steps().rfft().abs().topk(3)`.

    Each method returns a longer chain and leaves this one as it is, so chains can be shared. They
    keep copies of their arrays. Only functions of each element may follow `topk` and `peaks`.

    In the six transforms, `axis` and `n` may be sequences, as `axes` and `s` in scipy.fft.fftn.
    """

    def __init__(self) -> None:
        self._messages: list[Message] = []

    def __repr__(self) -> str:
        return f"<Steps: {', '.join(name for step in self._messages for name in step) or 'none'}>"

    def fft(self, n: Integers | None = None, axis: Integers = -1, norm: Norm = None) -> "Steps":
        """The full spectrum of a real or complex signal."""
        return self._transform("KIND_FFT", n, axis, norm)

    def ifft(self, n: Integers | None = None, axis: Integers = -1, norm: Norm = None) -> "Steps":
        """The inverse of `fft`."""
        return self._transform("KIND_IFFT", n, axis, norm)

    def rfft(self, n: Integers | None = None, axis: Integers = -1, norm: Norm = None) -> "Steps":
        """The n // 2 + 1 bins of a real signal, along the last listed axis."""
        return self._transform("KIND_RFFT", n, axis, norm)

    def irfft(self, n: Integers | None = None, axis: Integers = -1, norm: Norm = None) -> "Steps":
        """The inverse of `rfft`."""
        return self._transform("KIND_IRFFT", n, axis, norm)

    def hfft(self, n: Integers | None = None, axis: Integers = -1, norm: Norm = None) -> "Steps":
        """The real spectrum of half a Hermitian signal."""
        return self._transform("KIND_HFFT", n, axis, norm)

    def ihfft(self, n: Integers | None = None, axis: Integers = -1, norm: Norm = None) -> "Steps":
        """The inverse of `hfft`."""
        return self._transform("KIND_IHFFT", n, axis, norm)

    def conj(self) -> "Steps":
        """The complex conjugate."""
        return self._then(elementwise="ELEMENTWISE_CONJ")

    def real(self) -> "Steps":
        """The real part."""
        return self._then(elementwise="ELEMENTWISE_REAL")

    def imag(self) -> "Steps":
        """The imaginary part."""
        return self._then(elementwise="ELEMENTWISE_IMAG")

    def abs(self) -> "Steps":
        """The magnitude."""
        return self._then(elementwise="ELEMENTWISE_ABS")

    def angle(self) -> "Steps":
        """The phase, in radians."""
        return self._then(elementwise="ELEMENTWISE_ANGLE")

    def power(self) -> "Steps":
        """The squared magnitude."""
        return self._then(elementwise="ELEMENTWISE_POWER")

    def decibels(self) -> "Steps":
        """10 log10 of a real power."""
        return self._then(elementwise="ELEMENTWISE_DECIBELS")

    def unit(self) -> "Steps":
        """x / abs(x), and 0 for 0."""
        return self._then(elementwise="ELEMENTWISE_UNIT")

    def multiply(self, factor: ArrayLike, steps: "Steps | None" = None) -> "Steps":
        """Multiplies by `factor`, which first goes through `steps`, and broadcasts."""
        return self._then(multiply=_operand(factor, steps))

    def make_complex(self, imag: ArrayLike, steps: "Steps | None" = None) -> "Steps":
        """Joins an imaginary part, which first goes through `steps`, to a real result."""
        return self._then(make_complex=_operand(imag, steps))

    def convolve(
        self,
        kernel: ArrayLike,
        steps: "Steps | None" = None,
        *,
        mode: Mode = "full",
        correlate: bool = False,
    ) -> "Steps":
        """Convolves or correlates the last axis with `kernel`, after its `steps`."""
        return self._then(
            convolve={
                "kernel": _operand(kernel, steps),
                "mode": choose("mode", mode, _options.MODES),
                "correlate": bool(correlate),
            }
        )

    def shift(self, axis: Integers = -1, *, inverse: bool = False) -> "Steps":
        """Moves the zero frequency to the middle, as fftshift does, or back."""
        return self._then(shift={"axes": _some_axes(axis), "inverse": bool(inverse)})

    def slice(
        self,
        start: int | None = None,
        stop: int | None = None,
        step: int | None = None,
        *,
        axis: int = -1,
    ) -> "Steps":
        """Keeps [start:stop:step] of one axis."""
        given = {"axis": axis, "start": start, "stop": stop, "step": step}
        return self._then(slice={k: operator.index(v) for k, v in given.items() if v is not None})

    def reshape(self, shape: Integers) -> "Steps":
        """The same elements, in row-major order, in a new shape. One entry may be -1."""
        return self._then(reshape={"shape": integers("shape", shape)})

    def reduce(self, reduction: Reduction, axis: int = -1) -> "Steps":
        """Folds one axis away."""
        name = choose("reduction", reduction, _options.REDUCTIONS)
        return self._then(reduce={"reduction": name, "axis": operator.index(axis)})

    def welch(
        self,
        fs: float = 1.0,
        window: Window = "hann",
        nperseg: int | None = None,
        noverlap: int | None = None,
        nfft: int | None = None,
        detrend: Detrend = "constant",
        return_onesided: bool = True,
        scaling: Scaling | None = "density",
        *,
        average: Reduction = "mean",
    ) -> "Steps":
        """[..., samples] to [..., bins], as scipy.signal.welch. "max" is a max-hold.

        With `scaling=None`, the power is that of the windowed transform as it is.
        """
        length = _options.segment_length(window, nperseg)
        scale = choose("scaling", scaling, _SCALINGS)
        segments = _options.segments(
            fs, window, length, noverlap, nfft, detrend, return_onesided, scale
        )
        reduction = choose("average", average, _options.REDUCTIONS)
        return self._then(welch={"segments": segments, "reduction": reduction})

    def spectrogram(
        self,
        fs: float = 1.0,
        window: Window = "hann",
        nperseg: int | None = None,
        noverlap: int | None = None,
        nfft: int | None = None,
        detrend: Detrend = "constant",
        return_onesided: bool = True,
        scaling: Scaling | None = "density",
        *,
        keep_phase: bool = False,
    ) -> "Steps":
        """[..., samples] to [..., segments, bins]: `welch`'s segments, not averaged."""
        length = _options.segment_length(window, nperseg)
        scale = choose("scaling", scaling, _SCALINGS)
        segments = _options.segments(
            fs, window, length, noverlap, nfft, detrend, return_onesided, scale
        )
        return self._then(spectrogram={"segments": segments, "keep_phase": bool(keep_phase)})

    def topk(self, k: int, axis: int = -1, largest: bool = True, sorted: bool = True) -> "Steps":
        """The k largest or smallest elements, with their `indices`."""
        return self._then(
            top_k={
                "k": operator.index(k),
                "axis": operator.index(axis),
                "smallest": not largest,
                "unsorted": not sorted,
            }
        )

    def peaks(self, k: int, *, distance: int = 1, height: float | None = None) -> "Steps":
        """The k highest local maxima of the last axis, with `indices` and `positions`.

        Drops a peak that is lower than `height`, or nearer than `distance` to a higher one that is
        kept. Places left over hold NaN, with index -1.
        """
        if distance < 1:
            raise ValueError(f"distance is {distance}, but must be at least 1")
        options: Message = {"k": operator.index(k), "distance": operator.index(distance)}
        if height is not None:
            options["height"] = float(height)
        return self._then(peaks=options)

    def _transform(self, kind: str, n: Integers | None, axis: Integers, norm: Norm) -> "Steps":
        return self._then(
            fft={
                "kind": kind,
                "axes": _some_axes(axis),
                "lengths": () if n is None else integers("n", n),
                "norm": choose("norm", norm, _options.NORMS),
            }
        )

    def _then(self, **step: Message | str) -> "Steps":
        longer = Steps()
        longer._messages = [*self._messages, step]
        return longer


def messages_of(steps: Steps) -> list[Message]:
    if not isinstance(steps, Steps):
        raise TypeError(f"expected spectrad.Steps, not {type(steps).__name__}")
    return steps._messages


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
        "tensor": np.array(_arrays.for_steps(x)),
        "steps": [] if steps is None else messages_of(steps),
    }


def _some_axes(axis: Integers) -> tuple[int, ...]:
    # The server would take no axes for the last one.
    if not (axes := integers("axis", axis)):
        raise ValueError("axis must name at least one axis")
    return axes
