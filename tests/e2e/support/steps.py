"""Builds Step messages. Enum values are spelled in lower case, without their prefix."""

from spectrad.v1 import spectral_pb2 as pb

from support import tensors

FUNCTIONS = ["conj", "real", "imag", "abs", "angle", "power", "decibels", "unit"]
REDUCTIONS = ["mean", "median", "max", "min", "sum"]
WINDOWS = ["hann", "hamming", "blackman", "blackman_harris", "flat_top", "boxcar"]
DETRENDS = ["constant", "linear", "none"]
SCALINGS = ["density", "spectrum", "none"]
MODES = ["full", "same", "valid"]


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


def _operand(source, steps):
    return pb.Operand(tensor=tensors.as_tensor(source), steps=steps)


def make_complex(source, *steps):
    return pb.Step(make_complex=_operand(source, steps))


def multiply(source, *steps):
    return pb.Step(multiply=_operand(source, steps))


def convolve(source, *steps, mode=None, correlate=False):
    return pb.Step(
        convolve=pb.ConvolveOptions(
            kernel=_operand(source, steps), mode=_enum("mode", mode), correlate=correlate
        )
    )


def shift(axes=None, inverse=False):
    return pb.Step(shift=pb.ShiftOptions(axes=axes, inverse=inverse))


def sliced(start=None, stop=None, step=None, axis=None):
    return pb.Step(slice=pb.SliceOptions(axis=axis, start=start, stop=stop, step=step))


def reshape(*shape):
    return pb.Step(reshape=pb.ReshapeOptions(shape=shape))


def reduce(reduction=None, axis=None):
    return pb.Step(reduce=pb.ReduceOptions(reduction=_enum("reduction", reduction), axis=axis))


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
