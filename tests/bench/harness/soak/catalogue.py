"""The requests of the soak. Each client has inputs of its own, which exposes a mix-up."""

import dataclasses
import random

import numpy as np
import scipy.fft  # type: ignore[import-untyped]
import scipy.signal  # type: ignore[import-untyped]

from harness.checked.case import Case, compute, padded, tensor
from harness.serve.calls import Array, noise
from harness.servers import messages


def _noise(rng: random.Random, dtype: str, *shape: int) -> Array:
    return noise(dtype, shape, rng.getrandbits(64))


def _transform(x: Array, kind: str = "fft", axes: int = 1, rpc: str = "Compute") -> Case:
    options = {"kind": f"KIND_{kind.upper()}", "axes": list(range(-axes, 0))}
    name = f"{kind} of {x.dtype}{list(x.shape)}"
    output = getattr(scipy.fft, f"{kind}n")(x, axes=options["axes"])
    if rpc == "Compute":
        return compute(name, x, [{"fft": options}], output=output)
    request = messages().FftRequest(input=tensor(x), options=options)
    return Case(name, rpc, request.SerializeToString(), {"output": output})


def _largest(x: Array, k: int) -> dict[str, Array]:
    indices = np.argsort(-x, kind="stable")[..., :k]
    return {"output": np.take_along_axis(x, indices, -1), "indices": indices}


def _top_k(x: Array, k: int) -> Case:
    request = messages().TopKRequest(input=tensor(x), options={"k": k})
    name = f"top_k of {x.dtype}{list(x.shape)}"
    return Case(name, "TopK", request.SerializeToString(), _largest(x, k))


def small(rng: random.Random, rpc: str) -> list[Case]:
    """Transforms of about 8 KiB, for Fft or for Compute. Half of them share one key."""
    others = [
        ("fft", "complex64", (1000,), 1),
        ("fft", "complex64", (4, 127), 1),
        ("fft", "complex64", (32, 32), 2),
        ("ifft", "complex128", (512,), 1),
        ("rfft", "float32", (2048,), 1),
        ("rfft", "float32", (2, 1001), 1),
        ("rfft", "float64", (1024,), 1),
        ("irfft", "complex64", (1025,), 1),
    ]
    return [
        _transform(_noise(rng, dtype, *shape), kind, axes, rpc)
        for kind, dtype, shape, axes in [("fft", "complex64", (1024,), 1)] * len(others) + others
    ]


def selections(rng: random.Random) -> list[Case]:
    return [_top_k(_noise(rng, "float32", 2048), 16), _top_k(_noise(rng, "float64", 4, 250), 5)]


def mebibyte(rng: random.Random) -> Case:
    return _transform(_noise(rng, "complex64", 128, 1024))


def large(rng: random.Random) -> list[Case]:
    return [
        mebibyte(rng),
        _transform(_noise(rng, "complex64", 2048, 1024), rpc="Fft"),
        _transform(_noise(rng, "complex64", 1 << 20)),
        _transform(_noise(rng, "complex128", 48, 48, 48), axes=3),
        _top_k(_noise(rng, "float32", 1 << 20), 100),
    ]


def swelling(rng: random.Random, mebibytes: int = 1) -> Case:
    """A response of this size, to a request that is 256 times smaller."""
    return padded((32 * mebibytes, 16), 4096, rng.getrandbits(64))


def pipelines(rng: random.Random) -> list[Case]:
    # Three tones that stand far enough apart, in bins and in height, for rounding to reorder none.
    bins = np.array(rng.sample(range(16, 1008, 16), 3))
    phases = 2j * np.pi * np.outer(np.arange(8192), bins) / 1024
    radio = (np.exp(phases) * [8, 4, 2]).sum(1).astype("c8") + _noise(rng, "complex64", 8192)
    power = scipy.signal.welch(radio.astype("c16"), nperseg=1024, return_onesided=False)[1]
    audio, taps = _noise(rng, "float32", 4000), _noise(rng, "float32", 33)
    frames = scipy.signal.spectrogram(audio.astype("f8"), 1, "hann", 200, 100)[2].T
    field, mask = _noise(rng, "complex128", 2, 256), _noise(rng, "complex128", 256)
    return [
        compute(
            "welch, peaks",
            radio,
            [{"welch": {"segments": {"length": 1024}}}, {"peaks": {"k": 3}}],
            output=power[bins].astype("f4"),
            indices=bins,
        ),
        compute(
            "fft, abs, top_k",
            radio[:1024],
            [{"fft": {}}, {"elementwise": "ELEMENTWISE_ABS"}, {"top_k": {"k": 3}}],
            **_largest(abs(scipy.fft.fft(radio[:1024])), 3),
        ),
        compute(
            "spectrogram",
            audio,
            [{"spectrogram": {"segments": {"length": 200}}}],
            output=frames.astype("f4"),
        ),
        compute(
            "convolve",
            audio,
            [{"convolve": {"kernel": {"tensor": tensor(taps)}}}],
            output=np.convolve(audio, taps),
        ),
        compute(
            "fft, multiply, ifft",
            field,
            [{"fft": {}}, {"multiply": {"tensor": tensor(mask)}}, {"fft": {"kind": "KIND_IFFT"}}],
            output=scipy.fft.ifft(scipy.fft.fft(field) * mask),
        ),
    ]


def bad(rng: random.Random) -> list[Case]:
    x = _noise(rng, "float32", 64)
    whole = compute("", x, [{"fft": {}}]).request
    short = messages().ComputeRequest.FromString(whole)
    short.input.shape[0] += 1
    invalid = [
        compute("k above the length", x, [{"top_k": {"k": 65}}]),
        compute("an axis out of range", x, [{"fft": {"axes": [3]}}]),
        compute("an empty step", x, [{}]),
        Case("too few bytes for the shape", "Compute", short.SerializeToString()),
        Case("a cut message", "Compute", whole[:100]),
        Case("an unknown field", "Compute", whole + b"\xf8\x07\x01"),
    ]
    huge = compute("a response of 16 GiB", x, [{"fft": {"lengths": [1 << 31]}}])
    return [
        *(dataclasses.replace(case, refusal="INVALID_ARGUMENT") for case in invalid),
        dataclasses.replace(huge, refusal="RESOURCE_EXHAUSTED"),
    ]


def doomed(rng: random.Random) -> list[Case]:
    """What always fails on spectrad_faulty: a batch, an allocation and a plan."""
    marked = _noise(rng, "complex64", 1024)
    marked[:2] = np.frombuffer(b"fail this batch.", "c8")
    inputs = [
        (marked, "INTERNAL"),
        (_noise(rng, "complex64", 777, 128), "UNAVAILABLE"),
        (_noise(rng, "complex64", 1009), "INTERNAL"),
    ]
    return [
        dataclasses.replace(compute(f"doomed {x.shape}", x, [{"fft": {}}]), refusal=code)
        for x, code in inputs
    ]
