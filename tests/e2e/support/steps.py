"""Builds Step messages. Enum values are spelled in lower case, without their prefix.

An operand is an array, a Tensor, the name of an earlier result, or a number.
"""

import numpy as np
from spectrad.v1 import spectral_pb2 as pb

from support import tensors

FUNCTIONS = ["conj", "real", "imag", "abs", "angle", "power", "decibels", "unit"]
REDUCTIONS = ["mean", "median", "max", "min", "sum"]
WINDOWS = ["hann", "hamming", "blackman", "blackman_harris", "flat_top", "boxcar"]
DETRENDS = ["constant", "linear", "none"]
SCALINGS = ["density", "spectrum", "none"]
MODES = ["full", "same", "valid"]
BINARY = [name.removeprefix("FUNCTION_").lower() for name in pb.BinaryOptions.Function.keys()[1:]]
PAD_MODES = ["zeros", "edge", "reflect", "symmetric", "wrap"]


def _enum(prefix, value):
    """Turns a word into an enum value's full name. None and numbers stay as they are."""
    return f"{prefix}_{value}".upper() if isinstance(value, str) else value


def fft(kind=None, axes=None, lengths=None, norm=None):
    return pb.Step(
        fft=pb.FftOptions(
            kind=_enum("kind", kind), axes=axes, lengths=lengths, norm=_enum("norm", norm)
        )
    )


def top_k(k, **options):
    return pb.Step(top_k=pb.TopKOptions(k=k, **options))


def elementwise(function):
    return pb.Step(elementwise=_enum("elementwise", function))


def _operand(source, steps=()):
    if isinstance(source, str):
        return pb.Operand(source=source, steps=steps)
    if isinstance(source, int | float):
        return pb.Operand(scalar=source, steps=steps)
    return pb.Operand(tensor=tensors.as_tensor(source), steps=steps)


def make_complex(source, *steps):
    return pb.Step(make_complex=_operand(source, steps))


def multiply(source, *steps):
    return pb.Step(multiply=_operand(source, steps))


def convolve(source, *steps, mode=None, correlate=False, axis=None):
    return pb.Step(
        convolve=pb.ConvolveOptions(
            kernel=_operand(source, steps), mode=_enum("mode", mode), correlate=correlate, axis=axis
        )
    )


def shift(axes=None, inverse=False):
    return pb.Step(shift=pb.ShiftOptions(axes=axes, inverse=inverse))


def sliced(start=None, stop=None, step=None, axis=None):
    return pb.Step(slice=pb.SliceOptions(axis=axis, start=start, stop=stop, step=step))


def reshape(*shape):
    return pb.Step(reshape=pb.ReshapeOptions(shape=shape))


def reduce(reduction=None, axis=None, **options):
    return pb.Step(
        reduce=pb.ReduceOptions(reduction=_enum("reduction", reduction), axis=axis, **options)
    )


def _segments(length, window=None, taps=None, detrend=None, scaling=None, **options):
    return pb.Segments(
        length=length,
        window=_enum("window", window),
        taps=tensors.as_tensor(taps),
        detrend=_enum("detrend", detrend),
        scaling=_enum("scaling", scaling),
        **options,
    )


def welch(length=None, reduction=None, **options):
    return pb.Step(
        welch=pb.WelchOptions(
            segments=_segments(length, **options), reduction=_enum("reduction", reduction)
        )
    )


def spectrogram(length=None, keep_phase=False, **options):
    return pb.Step(
        spectrogram=pb.SpectrogramOptions(
            segments=_segments(length, **options), keep_phase=keep_phase
        )
    )


def peaks(k, **options):
    return pb.Step(peaks=pb.PeaksOptions(k=k, **options))


def named(step, name="", source=""):
    step.name, step.source = name, source
    return step


def result_named(name):
    return pb.Step(source=name)


def load(source):
    return pb.Step(load=_operand(source))


def binary(function, operand, swap=False):
    options = {"function": _enum("function", function), "operand": _operand(operand), "swap": swap}
    return pb.Step(binary=options)


def where(condition, otherwise):
    return pb.Step(where={"condition": _operand(condition), "otherwise": _operand(otherwise)})


def cast(dtype):
    return pb.Step(cast={"dtype": _enum("dtype", tensors.name_of(np.empty(0, dtype)))})


def transpose(*axes):
    return pb.Step(transpose={"axes": axes})


def pad(before, after, mode=None, axis=None):
    return pb.Step(
        pad=pb.PadOptions(axis=axis, before=before, after=after, mode=_enum("mode", mode))
    )


def concatenate(*operands, axis=None):
    return pb.Step(concatenate=pb.ConcatenateOptions(axis=axis, operands=map(_operand, operands)))


def frames(length, hop=None, axis=None):
    return pb.Step(frames=pb.FramesOptions(axis=axis, length=length, hop=hop))


def overlap_add(hop):
    return pb.Step(overlap_add={"hop": hop})


def take(indices, axis=None):
    return pb.Step(take=pb.TakeOptions(axis=axis, indices=_operand(indices)))


def scatter(indices, length, axis=None):
    return pb.Step(scatter=pb.ScatterOptions(axis=axis, indices=_operand(indices), length=length))


def matmul(matrix):
    return pb.Step(matmul=_operand(matrix))


def upfirdn(taps, up=None, down=None, axis=None):
    return pb.Step(upfirdn=pb.UpfirdnOptions(axis=axis, taps=_operand(taps), up=up, down=down))


def sosfilt(sections, state=None, axis=None):
    state = None if state is None else _operand(state)
    return pb.Step(sosfilt=pb.SosfiltOptions(axis=axis, sections=_operand(sections), state=state))


def oscillator(frequency, sample_rate=None, start=None, axis=None):
    start = None if start is None else _operand(start)
    return pb.Step(
        oscillator=pb.OscillatorOptions(
            axis=axis, frequency=_operand(frequency), sample_rate=sample_rate, start=start
        )
    )
