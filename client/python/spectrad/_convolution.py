"""scipy.signal's fftconvolve, over any axes."""

import numpy as np
from numpy.typing import ArrayLike

from spectrad import _arrays, _options, _outs
from spectrad._arrays import Array
from spectrad._options import Integers
from spectrad._procedures import Procedure
from spectrad._retrying_call import RetryingCall
from spectrad._steps import Mode, Steps, request_for


def fftconvolve(
    call: RetryingCall,
    in1: ArrayLike,
    in2: ArrayLike,
    mode: Mode,
    axes: Integers | None,
    out: Array | None,
) -> Procedure[Array]:
    a, b = np.asarray(in1), np.asarray(in2)
    mode = _options.unwrapped(mode)
    _options.choose("mode", mode, _options.MODES)
    if a.ndim != b.ndim:
        raise ValueError(f"in1 has {a.ndim} axes and in2 has {b.ndim}, but they must have as many")
    if a.size == 0 or b.size == 0:
        return (yield from _outs.deliver(np.empty(0), out))
    listed = _options.distinct_axes(range(a.ndim) if axes is None else axes, a.ndim)
    if a.ndim and not listed:
        raise ValueError("axes must name at least one axis")
    # Convolving with one sample is multiplying by it.
    convolved = [axis for axis in listed if a.shape[axis] > 1 and b.shape[axis] > 1]
    for axis, (n, m) in enumerate(zip(a.shape, b.shape, strict=True)):
        if axis not in convolved and n != m and min(n, m) > 1:
            raise ValueError(f"shapes {a.shape} and {b.shape} do not broadcast along axis {axis}")
        if mode == "same" and n == 1:
            b = b.take([(m - 1) // 2], axis)
    if not convolved:
        product: Array = _arrays.without_iq(a) * _arrays.without_iq(b)
        return (yield from _outs.deliver(product, out))

    a, b = _arrays.for_transforms(a), _arrays.for_transforms(b)
    if len(convolved) == 1:
        (axis,) = convolved
        # Steps would copy the kernel.
        kernel = {"tensor": _arrays.moved(b, axis, -1)}
        step = {"convolve": {"kernel": kernel, "mode": _options.MODES[mode]}}
        request = {"input": _arrays.moved(a, axis, -1), "steps": [step]}
        if axis == a.ndim - 1:
            (result,) = yield from call.compute(request, out)
            return result.output
        (result,) = yield from call.compute(request)
        moved = np.moveaxis(result.output, -1, axis)
        return (
            np.ascontiguousarray(moved) if out is None else (yield from _outs.deliver(moved, out))
        )
    (a, a_shift), (b, b_shift) = _in_range(a, convolved), _in_range(b, convolved)
    (result,) = yield from call.compute(request_for(a, _by_transforms(a, b, mode, convolved)))
    return (yield from _outs.deliver(_shifted(result.output, a_shift + b_shift), out))


def _in_range(x: Array, axes: list[int]) -> tuple[Array, Array]:
    """x / 2^shift, and that shift for each of its signals.

    The product of two spectra is far larger than the convolution, and would overflow first. The
    shift is 0 for ordinary numbers.
    """
    if x.dtype.kind not in "fc":
        return x, np.zeros((), np.int32)
    parts = [x.real, x.imag] if x.dtype.kind == "c" else [x]
    sizes = [
        np.abs(end(part, tuple(axes), keepdims=True)) for part in parts for end in (np.min, np.max)
    ]
    exponent = np.frexp(np.max(sizes, axis=0))[1]
    shift = exponent - exponent.clip(-28, 28)
    return _shifted(x, -shift), shift


def _shifted(x: Array, shift: Array) -> Array:
    """x * 2^shift."""
    if not shift.any():
        return x
    result = np.empty_like(x)
    with np.errstate(over="ignore", under="ignore"):
        result.real = np.ldexp(x.real, shift)
        if x.dtype.kind == "c":
            result.imag = np.ldexp(x.imag, shift)
    return result


def _by_transforms(a: Array, b: Array, mode: Mode, axes: list[int]) -> Steps:
    """Steps that convolve `a` with `b` over several axes, which the server's own step does not."""
    sizes = [(a.shape[axis], b.shape[axis]) for axis in axes]
    if mode == "valid" and any(n < m for n, m in sizes) and any(n > m for n, m in sizes):
        raise ValueError(
            f"in mode 'valid', one of the shapes {a.shape} and {b.shape} must cover the other"
        )
    lengths = [_smooth_length(n + m - 1) for n, m in sizes]
    real = not _arrays.is_complex(a) and not _arrays.is_complex(b)
    forward, inverse = (Steps.rfft, Steps.irfft) if real else (Steps.fft, Steps.ifft)
    start = Steps()
    if _arrays.is_double(a) != _arrays.is_double(b):
        # Lifts the narrower array to the result's precision before its transform.
        start = start.multiply(np.float64(1))
    spectrum = forward(start, lengths, axes)
    steps = inverse(spectrum.multiply(b, spectrum), lengths, axes)
    for axis, (n, m) in zip(axes, sizes, strict=True):
        full = n + m - 1
        kept = {"full": full, "same": n, "valid": abs(n - m) + 1}[mode]
        first = (full - kept) // 2
        steps = steps.slice(first, first + kept, axis=axis)
    return steps


def _smooth_length(least: int) -> int:
    """The first number from `least` up whose prime factors are 2, 3 and 5."""
    powers = range(least.bit_length())
    odd_parts = (3**i * 5**j for i in powers for j in powers)
    return int(min(odd << ((least - 1) // odd).bit_length() for odd in odd_parts))
