"""What each step must return, by SciPy in long double and by a stable sort on exact keys."""

import math
import re
from fractions import Fraction

import numpy as np
import scipy.fft
from spectrad.v1 import spectral_pb2 as pb

from support import tensors

KINDS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
REAL_INPUT_KINDS = ["rfft", "ihfft"]
REAL_OUTPUT_KINDS = ["irfft", "hfft"]
NORMS = ["backward", "ortho", "forward"]


def transform(numbers, options):
    kind = pb.FftOptions.Kind.Name(options.kind or pb.FftOptions.KIND_FFT)
    norm = pb.FftOptions.Norm.Name(options.norm or pb.FftOptions.NORM_BACKWARD)
    function = getattr(scipy.fft, kind.removeprefix("KIND_").lower() + "n")
    return function(
        numbers,
        s=list(options.lengths) or None,
        axes=list(options.axes or range(-(len(options.lengths) or 1), 0)),
        norm=norm.removeprefix("NORM_").lower(),
    )


def _exact_key(number):
    """Orders complex numbers by magnitude, with no rounding, and NaN last."""
    if math.isnan(number.real) or math.isnan(number.imag):
        return (2, 0)
    if math.isinf(number.real) or math.isinf(number.imag):
        return (1, 0)
    return (0, Fraction(number.real) ** 2 + Fraction(number.imag) ** 2)


def _ranks(array):
    """Integers that compare as the elements do for top-k."""
    numbers = tensors.to_numbers(array).ravel()
    if np.iscomplexobj(numbers):
        keys = [_exact_key(number) for number in numbers.astype(complex).tolist()]
        rank_of = {key: rank for rank, key in enumerate(sorted(set(keys)))}
        ranks = np.array([rank_of[key] for key in keys], np.int64)
    else:
        ranks = np.unique(numbers, return_inverse=True, equal_nan=True)[1]
    return ranks.reshape(array.shape)


def select(array, options):
    """The values and the indices of a top-k."""
    axis = options.axis if options.HasField("axis") else -1
    ranks = _ranks(array)
    order = np.argsort(ranks if options.smallest else -ranks, axis, kind="stable")
    indices = order.take(np.arange(options.k), axis)
    if options.unsorted:
        indices = np.sort(indices, axis)
    return np.take_along_axis(array, indices, axis), indices


def describe(array, *steps):
    """One line that identifies a case in a failure."""
    text = "\n".join(map(str, steps))
    words = " ".join(re.sub(r"^ *(data|values): .*", "", text, flags=re.MULTILINE).split())
    return f"{tensors.name_of(array)}{list(array.shape)} {words}"


def assert_close(actual, expected, double_precision, case="", transforms=1):
    """`actual` has the type, shape and accuracy that are promised for this precision."""
    real_type, complex_type = ("f8", "c16") if double_precision else ("f4", "c8")
    assert actual.dtype == (complex_type if np.iscomplexobj(expected) else real_type), case
    assert actual.shape == expected.shape, case
    tolerance = (4e-15 if double_precision else 2e-6) * transforms
    error = np.linalg.norm((actual - expected).ravel())
    assert error <= tolerance * np.linalg.norm(expected.ravel()), case


def assert_same_bits(actual, expected, case=""):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), case
    differing = np.frombuffer(actual.tobytes(), "u1") != np.frombuffer(expected.tobytes(), "u1")
    assert np.count_nonzero(differing) == 0, case


def assert_transformed(result, array, *steps):
    """`result` is `array` after these FFT steps."""
    expected = tensors.to_numbers(array)
    for step in steps:
        expected = transform(expected, step.fft)
    double_precision = tensors.is_double_precision(tensors.name_of(array))
    assert_close(result.output, expected, double_precision, describe(array, *steps), len(steps))
    assert result.indices is None


def assert_selected(result, array, step):
    """`result` is `array` after this top-k step."""
    values, indices = select(array, step.top_k)
    case = describe(array, step)
    np.testing.assert_array_equal(result.indices, indices, case, strict=True)
    assert_same_bits(result.output, values, case)
