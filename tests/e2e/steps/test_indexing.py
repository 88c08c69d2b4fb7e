"""pad, concatenate, frames, overlap_add, take, scatter and `axis`, beyond the random graphs."""

import numpy as np
import pytest
import scipy.signal

from support import tensors
from support.pressure import noise
from support.reference import assert_same_bits
from support.steps import (
    concatenate,
    convolve,
    frames,
    matmul,
    overlap_add,
    pad,
    peaks,
    reduce,
    scatter,
    sosfilt,
    take,
    upfirdn,
)


def test_elements_of_every_type_move_with_their_bits(service):
    for name in tensors.DTYPES:
        x = noise([2, 3], name=name)
        chain = concatenate(x), pad(1, 2, "wrap"), take(np.int8([8, 0, -2]))
        assert_same_bits(service.compute(x, *chain).output, x[:, [1, 2, 0]], name)


def test_long_rows_are_taken_and_scattered_and_the_last_of_equal_indices_wins(service):
    n = 600_000
    x, indices = noise([2, n], name="float32"), np.random.default_rng(1).integers(-999, 999, n)
    assert_same_bits(service.compute(x, take(indices)).output, x[:, indices])
    last = np.full(1000, -1)
    np.maximum.at(last, indices, np.arange(n))
    assert_same_bits(service.compute(x, scatter(indices, 1000)).output, x[:, last])


def test_a_scalar_index_takes_its_axis_away(service):
    assert service.compute(np.float32([[1, 2], [3, 4]]), take(-1, 0)).output.tolist() == [3, 4]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([pad(1, 2)], np.zeros([2, 3])),
        ([concatenate(np.ones([2, 1], "f4"))], np.ones([2, 1])),
        ([frames(3)], np.zeros([2, 0, 3])),
        ([frames(3), overlap_add(1)], np.zeros([2, 2])),
        ([frames(3), overlap_add(5)], np.zeros([2, 0])),
        ([take(np.int64([]))], np.zeros([2, 0])),
        ([take(np.int64([1]), 0)], np.zeros([1, 0])),
        ([scatter(np.int64([]), 3)], np.zeros([2, 3])),
        ([matmul(np.ones([0, 3], "f4"))], np.zeros([2, 3])),
        ([upfirdn(np.ones(3, "f4"), 2, 3)], np.zeros([2, 0])),
        ([sosfilt(np.ones([1, 6]))], np.zeros([2, 0])),
        ([reduce("sum", axes=[0, 1], keep_axes=True)], np.zeros([1, 1])),
    ],
)
def test_an_empty_axis_gives_zeros_or_nothing(service, steps, expected):
    assert_same_bits(service.compute(np.ones([2, 0], "f4"), *steps).output, expected.astype("f4"))


@pytest.mark.parametrize("taps", [5, 100])
def test_convolve_works_along_any_axis(service, taps):
    x, kernel = noise([300, 3]), noise([2, taps, 3], 1)
    output = service.compute(x, convolve(kernel, axis=0)).output
    expected = scipy.signal.fftconvolve(x[None].astype("c16"), kernel, axes=1)
    np.testing.assert_allclose(output, expected, atol=1e-4)


def test_peaks_work_along_any_axis(service):
    x = noise([50, 2, 3], name="float32")
    along_first = service.compute(x, peaks(4, axis=0))
    along_last = service.compute(np.moveaxis(x, 0, -1), peaks(4))
    for field in "output", "indices", "positions":
        assert_same_bits(
            getattr(along_first, field), np.moveaxis(getattr(along_last, field), -1, 0)
        )
