"""Seeded random steps, each with an input that suits it."""

import math

from support import tensors
from support.reference import KINDS, NORMS, REAL_INPUT_KINDS, REAL_OUTPUT_KINDS
from support.steps import fft, top_k

# Few distinct lengths, since a GPU takes up to half a second to plan a new one.
SHORT_LENGTHS = [1, 2, 3, 4, 5, 6, 7, 8, 12, 16]
LONG_LENGTHS = [17, 32, 39, 64, 100, 127, 200, 1001, 1024]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def kinds_for(name):
    return [kind for kind in KINDS if not (tensors.is_complex(name) and kind in REAL_INPUT_KINDS)]


def spell_axis(rng, axis, rank):
    return int(axis) - pick(rng, [0, rank])


def random_layout(rng):
    """Arguments for tensors.encode."""
    return {"as_values": rng.random() < 0.3, "column_major": rng.random() < 0.5}


def fft_case(rng, name, kind):
    """An array and a transform of it, with each option given or left to its default."""
    rank = pick(rng, [1, 2, 2, 3, 3, 4, 5])
    axes = rng.permutation(rank)[: pick(rng, [1, 1, *range(1, rank + 1)])].tolist()
    with_lengths = rng.random() < 0.5
    shape = rng.integers(1, 5, rank).tolist()
    lengths = [0]
    while not 0 < math.prod(lengths) <= 4096:
        pool = SHORT_LENGTHS + (LONG_LENGTHS if len(axes) == 1 else [])
        lengths = [pick(rng, pool) for _ in axes]
    for position, (axis, length) in enumerate(zip(axes, lengths, strict=True)):
        halved = kind in REAL_OUTPUT_KINDS and axis == axes[-1]
        if not with_lengths:
            shape[axis] = max(2, length // 2 + 1) if halved else length
        elif rng.random() < 0.25:
            shape[axis], lengths[position] = length, -1
        else:
            needed = length // 2 + 1 if halved else length
            shape[axis] = max(1, needed + pick(rng, [-needed // 2, -1, 0, 1, 3]))
    default_axes = list(range(rank - (len(axes) if with_lengths else 1), rank))
    with_axes = axes != default_axes or rng.random() < 0.5
    step = fft(
        kind=pick(rng, [None, kind]) if kind == "fft" else kind,
        axes=[spell_axis(rng, axis, rank) for axis in axes] if with_axes else None,
        lengths=lengths if with_lengths else None,
        norm=pick(rng, [None, *NORMS]),
    )
    return tensors.random_array(rng, shape, name), step


def top_k_step(rng, shape):
    axis = rng.integers(len(shape))
    length = shape[axis]
    with_axis = axis != len(shape) - 1 or rng.random() < 0.5
    return top_k(
        pick(rng, [0, 1, length, *rng.integers(1, length + 1, 5).tolist()]),
        axis=spell_axis(rng, axis, len(shape)) if with_axis else None,
        smallest=rng.random() < 0.5,
        unsorted=rng.random() < 0.3,
    )
