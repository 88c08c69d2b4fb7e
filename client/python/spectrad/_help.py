"""Text for help() and repr: the meanings of arguments that several methods share."""

import inspect
import reprlib
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

_Method = TypeVar("_Method", bound=Callable[..., Any])

TRANSFORMS = {
    "fft": "The spectrum of a real or complex signal",
    "ifft": "The signal that has this spectrum",
    "rfft": "The half spectrum of a real signal",
    "irfft": "The real signal that has this half spectrum",
    "hfft": "The real spectrum of half a Hermitian signal",
    "ihfft": "The half Hermitian signal with this real spectrum",
}
_TRANSFORM = {
    "x": "The input, which is never changed.",
    "norm": 'Where the factor 1/n goes: on the inverse ("backward" or None), on the forward '
    'transform ("forward"), or its root on both ("ortho").',
    "overwrite_x": "Has no effect.",
    "workers": "Has no effect.",
    "plan": "Must be None.",
    "out": "An array of the result's shape and type, which is filled and returned. One from "
    "`empty` spares a copy.",
}
ONE_AXIS = _TRANSFORM | {
    "n": "The transform's length, to which the input is cropped or padded with zeros. None: the "
    "input's length m, or 2 (m - 1) for irfft and hfft.",
    "axis": "The axis to transform.",
}
SEVERAL_AXES = _TRANSFORM | {
    "s": "The transform's length along each of `axes`, to which the input is cropped or padded "
    "with zeros. None: the input's lengths, but 2 (m - 1) for the last axis of a real result.",
    "axes": "The axes to transform. A half spectrum lies along the last of them. None: the last "
    "len(s) axes, or all.",
}
TRANSFORM_STEP = ONE_AXIS | {
    "n": ONE_AXIS["n"] + " With several axes, a length for each.",
    "axis": "The axis to transform, or a sequence of them.",
}

SEGMENTS = {
    "x": "The signal, real or complex.",
    "fs": "The sample rate, in hertz.",
    "window": "A name or (name, parameter) as for scipy.signal.get_window, or an array of weights.",
    "nperseg": "The samples in a segment. None: 256, or the length of a window that is an array.",
    "noverlap": "The samples that a segment shares with the next. None: half of a segment, "
    "but an eighth in spectrogram.",
    "nfft": "The length to which a segment is padded with zeros. None: `nperseg`.",
    "detrend": 'What to take out of each segment: its mean ("constant"), a line ("linear") or '
    "nothing (False). A function that does so runs in this process, so not inside `run`.",
    "return_onesided": "Whether to leave out the negative frequencies of a real signal.",
    "scaling": '"density" for power per hertz, or "spectrum" for power per bin.',
    "axis": "The axis of time.",
    "average": 'How to combine the segments: "mean" or "median".',
    "mode": 'What to give for each bin: its power ("psd"), "complex", "magnitude", "angle", or the '
    'unwrapped angle ("phase").',
}
SEGMENTS_STEP = SEGMENTS | {
    "noverlap": "The samples that a segment shares with the next. None: half of a segment.",
    "detrend": 'What to take out of each segment: its mean ("constant"), a line ("linear") or '
    "nothing (False).",
    "scaling": SEGMENTS["scaling"] + " None leaves the windowed transform as it is.",
    "average": 'How to combine the segments: "mean", "median", "max" (a max-hold), "min" or "sum".',
    "keep_phase": "Whether to give each segment's complex spectrum instead of its power.",
}

TOPK = {
    "x": "The array to select from.",
    "k": "How many elements to select, from 0 to the length of the axis.",
    "axis": "The axis to select along.",
    "largest": "Whether to select the largest elements, or else the smallest.",
    "sorted": "Whether they come by rank, or else by index.",
}

PEAKS = {
    "x": "The real array to search.",
    "k": "How many peaks to return.",
    "distance": "A peak that is fewer samples than this from a higher one that is kept is dropped. "
    "A fraction is rounded up, as in scipy.signal.find_peaks.",
    "height": "A lower peak is dropped. Either a number, or (number, None).",
    "axis": "The axis to search along.",
}

CONVOLUTION = {
    "in1": "The first array.",
    "in2": "The second, with as many axes.",
    "mode": '"full" keeps every output, "same" the middle in the shape of `in1`, and "valid" those '
    "that need no padding.",
    "axes": "The axes to convolve along. None: all. The others broadcast.",
    "out": _TRANSFORM["out"],
}

FOLLOW = {
    "function": "As for `run`, with one argument. It is called for each block.",
    "blocks": "Arrays with time on their last axis, of any lengths. The source may be live or "
    "endless, and may reuse its buffer.",
}

STREAM = {
    "arrays": "The inputs. The source may be live or endless, and may reuse its buffer.",
    "steps": "The chain to run on each.",
    "branches": "Chains that each go on from the end of `steps`. With them, each answer is a list "
    "with a Result for each.",
}


def arguments(meanings: Mapping[str, str]) -> Callable[[_Method], _Method]:
    """A decorator that ends a method's docstring with the meaning of each of its arguments."""

    def document(method: _Method) -> _Method:
        lines = [
            textwrap.fill(
                f"{name}: {meanings[name]}", 88, initial_indent=" " * 4, subsequent_indent=" " * 8
            )
            for name in parameters_of(method)
        ]
        method.__doc__ = "\n".join([inspect.getdoc(method) or "", "", "Args:", *lines])
        return method

    return document


def parameters_of(method: Callable[..., Any]) -> list[str]:
    """Their names, without `self`."""
    return [name for name in inspect.signature(method).parameters if name != "self"]


def brief(value: Any) -> str:
    """As repr, but short for an array or a long list."""
    if isinstance(value, (list, tuple)):
        return reprlib.repr(value)
    if not hasattr(value, "__array__"):
        return repr(value)
    array = np.asarray(value)
    return repr(array.item()) if array.ndim == 0 else f"<{array.dtype}{list(array.shape)}>"
