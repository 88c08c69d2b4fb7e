"""Seeded random pipelines over all steps, kept only if rounding cannot change their answers."""

import math

import numpy as np

from support import steps, tensors
from support.pipeline_reference import Value, evaluate, relative_error
from support.random_cases import (
    SHORT_LENGTHS,
    kinds_for,
    pick,
    random_layout,
    spell_axis,
    top_k_step,
)
from support.reference import NORMS

REAL_NAMES = [name for name in tensors.DTYPES if not tensors.is_complex(name)]
_MAX_ELEMENTS = 20000


def _maybe(rng, choices):
    return pick(rng, [None, *choices])


def _axis(rng, shape):
    return spell_axis(rng, rng.integers(len(shape)), len(shape))


def _axes(rng, shape):
    chosen = rng.permutation(len(shape))[: rng.integers(1, 3)]
    return [spell_axis(rng, axis, len(shape)) for axis in chosen]


def _tensor(rng, shape, names):
    # Mostly single precision, or few pipelines would end in it.
    name = min((pick(rng, names) for _ in range(2)), key=tensors.is_double_precision)
    return tensors.encode(tensors.random_array(rng, shape, name), **random_layout(rng))


def _broadcastable(rng, shape):
    other = [pick(rng, [1, 3] if length == 1 else [1, length, length]) for length in shape]
    return pick(rng, [other, other, other[rng.integers(len(shape) + 1) :], [2, *other]])


def _operand(rng, shape, names=tuple(tensors.DTYPES)):
    """A tensor, and steps that give it this shape. Only complex names allow a complex result."""
    if not shape:
        return _tensor(rng, [3], names), steps.reduce("sum")
    *rows, last = shape
    choices = [
        (shape, []),
        (shape, []),
        (shape, [steps.elementwise("abs"), steps.shift(_axes(rng, shape))]),
        (shape, [steps.multiply(_tensor(rng, [last], names))]),
        ([math.prod(shape)], [steps.reshape(*shape)]),
        ([3, *shape], [steps.reduce(axis=0)]),
        ([*rows, 2 * last], [steps.sliced(step=-2)]),
    ]
    if last in SHORT_LENGTHS:
        ending = "conj" if "complex64" in names else "real"
        choices += [(shape, [steps.fft(), steps.elementwise(ending)])] * 2
    source_shape, own_steps = pick(rng, choices)
    return _tensor(rng, source_shape, names), *own_steps


def _segments(rng, samples):
    length = pick(rng, [n for n in SHORT_LENGTHS if 3 <= n <= samples])
    options = {
        "length": length,
        "overlap": _maybe(rng, range(length)),
        "fft_length": _maybe(rng, [n for n in [*SHORT_LENGTHS, 256] if n >= length]),
        "detrend": _maybe(rng, steps.DETRENDS),
        "scaling": _maybe(rng, steps.SCALINGS),
        "sample_rate": _maybe(rng, [0.25, 48]),
        "two_sided": rng.random() < 0.3,
    }
    if rng.random() < 0.3:
        taps = rng.uniform(0.5, 2, length).astype(pick(rng, ["f2", "f4", "f8"]))
        return options | {"taps": tensors.encode(taps, **random_layout(rng))}
    return options | {"window": _maybe(rng, steps.WINDOWS)}


def _step(rng, value):
    """A step other than a selection that suits `value`."""
    shape, real = list(value.numbers.shape), not tensors.is_complex(value.name)
    functions = [f for f in steps.FUNCTIONS if real or f != "decibels"]

    def transform():
        axes = _axes(rng, shape)
        lengths = [pick(rng, SHORT_LENGTHS[1:] if len(axes) == 1 else [3, 4]) for _ in axes]
        return steps.fft(pick(rng, kinds_for(value.name)), axes, lengths, _maybe(rng, NORMS))

    def regroup():
        lengths = rng.permutation(shape).astype(int).tolist()
        return steps.reshape(*pick(rng, [[-1], [*lengths, 1], [-1, *lengths[2:]], lengths]))

    def cut():
        start, stop = (_maybe(rng, [None, None, *range(-3, 4)]) for _ in range(2))
        return steps.sliced(start, stop, _maybe(rng, [-2, -1, 1, 2, 3]), _axis(rng, shape))

    def fold():
        reduction = _maybe(rng, steps.REDUCTIONS if real else ["mean", "sum"])
        return steps.reduce(reduction, _axis(rng, shape))

    def convolve():
        kernel = _operand(rng, [*_broadcastable(rng, shape[:-1]), pick(rng, [1, 2, 5, 8])])
        return steps.convolve(*kernel, mode=_maybe(rng, steps.MODES), correlate=rng.random() < 0.5)

    makers = [
        lambda: steps.elementwise(pick(rng, functions)),
        lambda: steps.elementwise(pick(rng, functions)),
        lambda: steps.multiply(*_operand(rng, _broadcastable(rng, shape))),
        regroup,
    ]
    if real:
        makers += [
            lambda: steps.make_complex(*_operand(rng, _broadcastable(rng, shape), REAL_NAMES))
        ]
    if shape:
        makers += [transform, cut, fold, lambda: steps.shift(_axes(rng, shape), rng.random() < 0.5)]
    if shape and shape[-1] <= 100:
        makers += [convolve]
    if shape and shape[-1] >= 3:
        makers += [
            lambda: steps.welch(
                reduction=_maybe(rng, steps.REDUCTIONS), **_segments(rng, shape[-1])
            ),
            lambda: steps.spectrogram(keep_phase=rng.random() < 0.5, **_segments(rng, shape[-1])),
        ]
    return pick(rng, makers)()


def _is_moderate(numbers):
    """Neither large nor empty, and with squares far from the limits of single precision."""
    return 0 < numbers.size <= _MAX_ELEMENTS and 1e-8 < np.abs(numbers).max() < 1e17


def _chain(rng, value, count):
    """Up to `count` steps, and their result."""
    chain = []
    for _ in range(count):
        step = _step(rng, value)
        result = evaluate(value, [step])
        if _is_moderate(result.numbers):
            chain.append(step)
            value = result
    return chain, value


def _ending(rng, value):
    """A few steps, which may end in a selection."""
    chain, value = _chain(rng, value, rng.integers(3))
    if value.numbers.ndim == 0 or rng.random() < 0.6:
        return chain
    if tensors.is_complex(value.name) or rng.random() < 0.3:
        chain.append(top_k_step(rng, value.numbers.shape))
    else:
        options = {"distance": _maybe(rng, [2, 3, 5]), "height": _maybe(rng, [0, 0.3])}
        chain.append(steps.peaks(pick(rng, [1, 2, 5]), **options))
    return chain + [steps.elementwise(pick(rng, ["abs", "power"]))] * pick(rng, [0, 0, 1])


def _is_well_conditioned(array, chain):
    """Whether noise of 1e-6 before every step keeps the indices, and grows at most tenfold.

    The noise is tried with both signs, so that one of them crosses any tie or branch cut.
    """
    exact = evaluate(array, chain)
    for size in (1e-6, -1e-6):
        rng = np.random.default_rng(0)

        def disturb(numbers, rng=rng, size=size):
            noise = rng.standard_normal(numbers.shape)
            if np.iscomplexobj(numbers):
                noise = noise + 1j * rng.standard_normal(numbers.shape)
            scale = np.sqrt(np.nansum(np.abs(numbers) ** 2) / max(numbers.size, 1))
            return np.asarray(numbers + size * scale * noise)

        noisy = evaluate(array, chain, disturb)
        if not (
            np.array_equal(noisy.indices, exact.indices)
            and relative_error(noisy.numbers, exact.numbers) < 1e-5
            and (
                exact.positions is None
                or np.allclose(noisy.positions, exact.positions, 0, 1e-4, equal_nan=True)
            )
        ):
            return False
    return True


def pipeline_case(rng, name):
    """An array of this type, steps, and a list of branches that may be empty."""
    while True:
        rows = rng.integers(1, 5, rng.integers(4)).tolist()
        array = tensors.random_array(rng, [*rows, pick(rng, [1, 5, 8, 16, 39, 64])], name)
        trunk, value = _chain(rng, Value.of(array), rng.integers(1, 5))
        branches = [_ending(rng, value) for _ in range(pick(rng, [0, 0, 1, 2, 3]))]
        if not branches:
            trunk += _ending(rng, value)
        if all(_is_well_conditioned(array, trunk + branch) for branch in branches or [[]]):
            return array, trunk, branches
