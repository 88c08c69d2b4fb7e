"""The Compute RPC: several steps in one trip."""

import numpy as np
import pytest

from support import random_cases, reference, tensors
from support.reference import assert_same_bits, assert_selected, assert_transformed
from support.service import compute_request
from support.steps import fft, top_k


def random_chain(rng, name):
    """An array, and two to four transforms that each suit the result of the last."""
    shape = [random_cases.pick(rng, [2, 3, 4, 5, 8]) for _ in range(rng.integers(1, 5))]
    array = tensors.random_array(rng, shape, name)
    steps = []
    for _ in range(rng.integers(2, 5)):
        kind = random_cases.pick(rng, random_cases.kinds_for(name))
        axes = rng.permutation(len(shape))[: rng.integers(1, 3)].tolist()
        lengths = [random_cases.pick(rng, [3, 4, 5, 8]) for _ in axes]
        steps.append(fft(kind, axes, lengths, random_cases.pick(rng, reference.NORMS)))
        name = "float32" if kind in reference.REAL_OUTPUT_KINDS else "complex64"
    return array, steps


@pytest.mark.parametrize("name", ["float32", "complex64", "float64", "int32", "complex_int16"])
def test_random_chains_of_transforms_match_scipy(service, name):
    rng = np.random.default_rng(1)
    cases = [random_chain(rng, name) for _ in range(16)]
    requests = [
        compute_request(tensors.encode(array, **random_cases.random_layout(rng)), *steps)
        for array, steps in cases
    ]
    for (array, steps), result in zip(cases, service.call_all(requests), strict=True):
        assert_transformed(result, array, *steps)


@pytest.mark.parametrize("name", ["float32", "complex128", "complex_uint8"])
def test_a_final_top_k_selects_from_the_result_of_the_transforms(service, name):
    # Spectra have bins that tie but for rounding, so the sort is of the server's own spectrum.
    rng = np.random.default_rng(2)
    for _ in range(8):
        array, steps = random_chain(rng, name)
        tensor = tensors.encode(array, **random_cases.random_layout(rng))
        spectrum = service.compute(tensor, *steps)
        assert_transformed(spectrum, array, *steps)
        last = random_cases.top_k_step(rng, spectrum.output.shape)
        assert_selected(service.compute(tensor, *steps, last), spectrum.output, last)


def test_rfft_then_top_k_finds_tones_in_noise(service):
    bins = np.array([[400, 31, 207], [5, 511, 100]])
    phases = 2 * np.pi * bins[..., None] * np.arange(1024) / 1024
    tones = np.einsum("t,rtn->rn", [900, 600, 300], np.cos(phases))
    samples = (tones + np.random.default_rng(3).normal(0, 300, tones.shape)).astype("i2")
    result = service.compute(samples, fft("rfft"), top_k(3))
    assert result.indices.tolist() == bins.tolist()
    spectrum = reference.transform(tensors.to_numbers(samples), fft("rfft").fft)
    reference.assert_close(result.output, np.take_along_axis(spectrum, bins, -1), False)


@pytest.mark.parametrize("step", [fft("rfft", lengths=[100]), top_k(7, axis=1)])
def test_one_step_gives_the_same_bits_as_its_own_rpc(service, step):
    array = tensors.random_array(np.random.default_rng(4), [3, 64], "float32")
    computed, direct = service.compute(array, step), service.run(array, step)
    assert_same_bits(computed.output, direct.output)
    np.testing.assert_array_equal(computed.indices, direct.indices)


@pytest.mark.parametrize("name", tensors.DTYPES)
def test_no_steps_return_the_input(service, name):
    array = tensors.random_array(np.random.default_rng(5), [2, 3, 5], name)
    for layout in ({}, {"as_values": True}, {"column_major": True}):
        result = service.compute(tensors.encode(array, **layout))
        assert_same_bits(result.output, array)
        assert result.indices is None


def test_32_steps_are_allowed(service):
    array = tensors.random_array(np.random.default_rng(6), [16], "complex128")
    steps = [fft("fft"), fft("ifft")] * 16
    assert_transformed(service.compute(array, *steps), array, *steps)


def test_an_empty_tensor_takes_the_shape_of_each_step(service):
    result = service.compute(np.zeros([0, 16], "i1"), fft("rfft"), fft("irfft"), top_k(12))
    assert_same_bits(result.output, np.zeros([0, 12], "f4"))
    assert_same_bits(result.indices, np.zeros([0, 12], "i8"))
