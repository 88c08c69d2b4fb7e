"""What a list of steps must return, by NumPy and SciPy in double precision."""

import dataclasses

import numpy as np
import scipy.fft
import scipy.signal
from spectrad.v1 import spectral_pb2 as pb

from support import reference, tensors

SINGLE_TOLERANCE = 1e-5
DOUBLE_TOLERANCE = 1e-12

_FUNCTIONS = {
    "conj": np.conj,
    "real": np.real,
    "imag": np.imag,
    "abs": np.abs,
    "angle": np.angle,
    "power": lambda x: x.real**2 + x.imag**2,
    "decibels": lambda x: 10 * np.log10(x),
    "unit": lambda x: np.where(x == 0, 0, x / np.abs(x)),
}


@dataclasses.dataclass
class Value:
    """A tensor's numbers, and the name of the type in which the server holds them."""

    numbers: np.ndarray
    name: str
    indices: np.ndarray | None = None
    positions: np.ndarray | None = None
    # Whether any step so far computed in single precision, which limits the accuracy.
    rounded_to_single: bool = False

    @classmethod
    def of(cls, array):
        name = tensors.name_of(array)
        parts = tensors.to_parts(array).astype("f8") - (127.5 if name == "complex_uint8" else 0)
        numbers = parts.view("c16") if tensors.is_complex(name) else parts
        return cls(numbers.reshape(array.shape), name)

    @classmethod
    def computed(cls, numbers, *arguments):
        """Floats in the widest precision of the arguments."""
        wide = any(tensors.is_double_precision(argument.name) for argument in arguments)
        names = ["complex64", "complex128"] if np.iscomplexobj(numbers) else ["float32", "float64"]
        rounded = not wide or any(argument.rounded_to_single for argument in arguments)
        return cls(np.asarray(numbers), names[wide], rounded_to_single=rounded)

    def holding(self, numbers, **fields):
        """A Value with these numbers, and with this one's type and accuracy."""
        return dataclasses.replace(self, numbers=numbers, **fields)


def _word(enum, value):
    """An enum value in lower case, without its prefix. Each enum's default is its value 1."""
    return enum.Name(value or 1).partition("_")[2].lower()


def _field(options, name, default=None):
    return getattr(options, name) if options.HasField(name) else default


def _fold(numbers, reduction, axis):
    return getattr(np, _word(pb.Reduction, reduction))(numbers, axis)


def _window(options):
    if options.HasField("taps"):
        return Value.of(tensors.decode(options.taps)).numbers
    name = _word(pb.Segments.Window, options.window).replace("_", "")
    return scipy.signal.get_window(name, options.length or 256)


def _spectrogram(signal, options, keep_phase=False):
    window = _window(options)
    hop = window.size - _field(options, "overlap", window.size // 2)
    segments = np.lib.stride_tricks.sliding_window_view(signal, window.size, -1)[..., ::hop, :]
    detrend = _word(pb.Segments.Detrend, options.detrend)
    if detrend != "none" and segments.size:
        segments = scipy.signal.detrend(segments, type=detrend)
    one_sided = not (options.two_sided or np.iscomplexobj(signal))
    length = options.fft_length or window.size
    spectra = (scipy.fft.rfft if one_sided else scipy.fft.fft)(segments * window, length)
    scaling = _word(pb.Segments.Scaling, options.scaling)
    divisor = {
        "density": (options.sample_rate or 1) * np.sum(window**2),
        "spectrum": np.sum(window) ** 2,
        "none": 1,
    }[scaling]
    if keep_phase:
        return spectra / np.sqrt(divisor)
    power = _FUNCTIONS["power"](spectra) / divisor
    if one_sided and scaling != "none":
        power[..., 1 : (length + 1) // 2] *= 2
    return power


def _welch(signal, options):
    power = _spectrogram(signal, options.segments)
    folded = _fold(power, options.reduction, -2)
    if options.reduction != pb.REDUCTION_MEDIAN:
        return folded
    # The median's bias: the alternating harmonic series, up to the last odd term within the count.
    terms = np.arange(1, (power.shape[-2] - 1) // 2 * 2 + 2)
    return folded / np.sum((-1.0) ** (terms + 1) / terms)


def _peaks_of_row(row, options):
    candidates = scipy.signal.find_peaks(row)[0]
    candidates = candidates[row[candidates] >= _field(options, "height", -np.inf)]
    distance = options.distance or 1
    kept, blocked = [], np.zeros(row.size, bool)
    for index in candidates[np.argsort(-row[candidates], kind="stable")].tolist():
        if len(kept) == options.k:
            break
        if not blocked[index]:
            kept.append(index)
            blocked[max(0, index - distance + 1) : index + distance] = True
    return np.array(kept, "i8")


def _peaks(value, options):
    shape = (*value.numbers.shape[:-1], options.k)
    result = Value.computed(np.full(shape, np.nan), value)
    result.indices, result.positions = np.full(shape, -1, "i8"), np.full(shape, np.nan)
    for place in np.ndindex(shape[:-1]):
        row = value.numbers[place]
        kept = _peaks_of_row(row, options)
        left, middle, right = row[kept - 1], row[kept], row[kept + 1]
        offsets = (left - right) / (2 * (left - 2 * middle + right))
        result.numbers[place][: kept.size] = middle
        result.indices[place][: kept.size] = kept
        result.positions[place][: kept.size] = kept + np.where(np.isfinite(offsets), offsets, 0)
    return result


def _top_k(value, options):
    # Complex elements are ranked by a real key here, since exact keys are slow.
    keys = np.abs(value.numbers) if np.iscomplexobj(value.numbers) else value.numbers
    indices = reference.select(keys, options)[1]
    numbers = np.take_along_axis(value.numbers, indices, _field(options, "axis", -1))
    return value.holding(numbers, indices=indices)


def _convolve(signal, kernel, options):
    n, m = signal.shape[-1], kernel.shape[-1]
    rows = np.broadcast_shapes(signal.shape[:-1], kernel.shape[:-1])
    start, count = {
        "full": (0, n + m - 1),
        "same": ((m - 1) // 2, n),
        "valid": (min(n, m) - 1, abs(n - m) + 1),
    }[_word(pb.ConvolveOptions.Mode, options.mode)]
    signal, kernel = np.broadcast_to(signal, (*rows, n)), np.broadcast_to(kernel, (*rows, m))
    function = scipy.signal.correlate if options.correlate else scipy.signal.convolve
    result = np.empty((*rows, count), np.result_type(signal, kernel))
    for place in np.ndindex(rows):
        result[place] = function(signal[place], kernel[place])[start : start + count]
    return result


def _join(real, imag):
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), "c16")
    result.real, result.imag = real, imag
    return result


def _apply(value, step, disturb):
    operation = step.WhichOneof("operation")
    options, x = getattr(step, operation), value.numbers

    def operand(message):
        result = evaluate(tensors.decode(message.tensor), message.steps, disturb)
        return result.holding(disturb(result.numbers))

    match operation:
        case "fft":
            return Value.computed(reference.transform(x, options), value)
        case "top_k":
            return _top_k(value, options)
        case "elementwise":
            result = Value.computed(_FUNCTIONS[_word(pb.Elementwise, options)](x), value)
            return dataclasses.replace(result, indices=value.indices, positions=value.positions)
        case "make_complex":
            other = operand(options)
            return Value.computed(_join(x, other.numbers), value, other)
        case "multiply":
            other = operand(options)
            return Value.computed(x * other.numbers, value, other)
        case "convolve":
            other = operand(options.kernel)
            return Value.computed(_convolve(x, other.numbers, options), value, other)
        case "shift":
            function = scipy.fft.ifftshift if options.inverse else scipy.fft.fftshift
            return value.holding(function(x, list(options.axes) or [-1]))
        case "slice":
            index = [slice(None)] * x.ndim
            bounds = [_field(options, name) for name in ("start", "stop", "step")]
            index[_field(options, "axis", -1)] = slice(*bounds)
            return value.holding(x[tuple(index)])
        case "reshape":
            return value.holding(x.reshape(tuple(options.shape)))
        case "reduce":
            return Value.computed(_fold(x, options.reduction, _field(options, "axis", -1)), value)
        case "welch":
            return Value.computed(_welch(x, options), value)
        case "spectrogram":
            return Value.computed(_spectrogram(x, options.segments, options.keep_phase), value)
        case "peaks":
            return _peaks(value, options)


def evaluate(source, steps, disturb=np.asarray):
    """The Value of an array or a Value after these steps.

    `disturb` is applied to the numbers of each step's arguments, to see what rounding could do.
    """
    value = source if isinstance(source, Value) else Value.of(source)
    with np.errstate(all="ignore"):
        for step in steps:
            value = _apply(value.holding(disturb(value.numbers)), step, disturb)
    return value


def relative_error(actual, expected):
    """The relative L2 error of the finite numbers; infinite if the others are not the same."""
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return np.inf
    error = np.linalg.norm(actual[finite] - expected[finite])
    with np.errstate(divide="ignore"):
        return error and error / np.linalg.norm(expected[finite])


def assert_matches(result, expected, case=""):
    """A Result has this Value's type, shape, numbers, indices and positions."""
    actual = Value.of(result.output)
    assert (actual.name, actual.numbers.shape) == (expected.name, expected.numbers.shape), case
    single = expected.rounded_to_single or not tensors.is_double_precision(actual.name)
    np.testing.assert_array_equal(result.indices, expected.indices, case, strict=True)
    error = relative_error(actual.numbers, expected.numbers)
    assert error <= (SINGLE_TOLERANCE if single else DOUBLE_TOLERANCE), case
    if expected.positions is None:
        assert result.positions is None, case
    else:
        np.testing.assert_allclose(
            result.positions, expected.positions, rtol=0, atol=1e-4, err_msg=case, strict=True
        )
