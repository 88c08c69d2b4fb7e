"""The requests that the loads are made of, and what SciPy says that they must get."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.fft  # type: ignore[import-untyped]
from numpy.typing import NDArray

from harness import programs
from harness.servers import messages

Array = NDArray[Any]


def noise(dtype: str, shape: Sequence[int], seed: int) -> Array:
    part = np.finfo(dtype).dtype
    count = math.prod(shape) * np.dtype(dtype).itemsize // part.itemsize
    parts: Array = np.random.default_rng(seed).random(count, part)
    parts -= 0.5
    return parts.view(dtype).reshape(shape)


def check_transform(actual: Array, expected: Array, what: object) -> None:
    """The bound allows for rounding on both sides."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        raise programs.BenchmarkError(f"{what}: the result is {actual.dtype}{list(actual.shape)}")
    bound = 32 * np.finfo(expected.dtype).eps
    # Not np.linalg.norm, whose BLAS threads would spin on into the measurement.
    error = math.sqrt(np.sum(abs(actual - expected) ** 2) / np.sum(abs(expected) ** 2))
    if not error <= bound:
        raise programs.BenchmarkError(f"{what}: the result is {error:.1e} off SciPy's")


def decode(tensor: Any) -> Array:
    dtype = messages().Dtype.Name(tensor.dtype).removeprefix("DTYPE_").lower()
    return np.frombuffer(tensor.data, dtype).reshape(tuple(tensor.shape))


@dataclasses.dataclass(frozen=True)
class Call:
    """A transform of noise over its last `axes` axes, or with the kind "top_k" its `k` largest."""

    dtype: str
    shape: tuple[int, ...]
    kind: str = "fft"
    axes: int = 1
    k: int = 0
    seed: int = 0
    # Only for a transform.
    streamed: bool = False

    def __str__(self) -> str:
        return f"{self.kind} of {self.dtype}{list(self.shape)}"

    @property
    def rpc(self) -> str:
        return "ComputeStream" if self.streamed else "TopK" if self.kind == "top_k" else "Fft"

    @property
    def input_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def input(self) -> Array:
        return noise(self.dtype, self.shape, self.seed)

    def request(self, x: Array) -> bytes:
        message = getattr(messages(), f"{self.rpc}Request")()
        request = message.request if self.streamed else message
        request.input.dtype = messages().Dtype.Value(f"DTYPE_{self.dtype.upper()}")
        request.input.shape.extend(self.shape)
        request.input.data = x.tobytes()
        options = request.steps.add().fft if self.streamed else request.options
        if self.kind == "top_k":
            options.k = self.k
        else:
            options.kind = options.Kind.Value(f"KIND_{self.kind.upper()}")
            options.axes.extend(range(-self.axes, 0))
        return bytes(message.SerializeToString())

    def check(self, x: Array, answer: bytes) -> None:
        response = getattr(messages(), f"{self.rpc}Response").FromString(answer)
        if self.streamed:
            if not response.HasField("response"):
                raise programs.BenchmarkError(f"{self}: {response.failure.message}")
            response = response.response
        output = decode(response.output)
        if self.kind == "top_k":
            best = np.argsort(-x, kind="stable")[..., : self.k]
            if not (
                np.array_equal(decode(response.indices), best)
                and np.array_equal(output, np.take_along_axis(x, best, -1))
            ):
                raise programs.BenchmarkError(f"{self}: the result differs from NumPy's")
        else:
            transform = getattr(scipy.fft, f"{self.kind}n")
            check_transform(output, transform(x, axes=range(-self.axes, 0), workers=-1), self)


def variants(call: Call, count: int) -> list[Call]:
    """The call on different inputs, which exposes a response that goes to the wrong call."""
    return [dataclasses.replace(call, seed=seed) for seed in range(count)]


def rows_of_1024(rows: int) -> Call:
    return Call("complex64", (rows, 1024))


SMALL = Call("complex64", (1024,))


def mixed() -> list[Call]:
    """50 calls of about 8 KiB, no two of which can share a batch."""
    single_and_double = [
        ("fft", "complex", [1024, 1000, 1021, (32, 32), (30, 35)], [512, 500, 509, (16, 32)]),
        ("ifft", "complex", [1024, 1080, 1001, (16, 64), (31, 33)], [512, 486, 513, (20, 25)]),
        (
            "rfft",
            "float",
            [2048, 2000, 2039, 2025, (32, 64), (45, 45)],
            [1024, 960, 1023, (32, 32)],
        ),
        ("irfft", "complex", [1025, 1001, 1020, (32, 33), (40, 26)], [513, 501, 510, (16, 33)]),
    ]
    calls = []
    for kind, family, single, double in single_and_double:
        names = ("complex64", "complex128") if family == "complex" else ("float32", "float64")
        for dtype, lengths in zip(names, (single, double), strict=True):
            for length in lengths:
                shape = length if isinstance(length, tuple) else (length,)
                calls.append(Call(dtype, shape, kind, axes=len(shape)))
    calls += [
        Call("complex64", (2, 512)),
        Call("complex64", (4, 256), "ifft"),
        Call("complex64", (8, 127)),
        Call("complex128", (4, 128)),
        Call("complex128", (5, 100), "ifft"),
        Call("float32", (4, 512), "rfft"),
        Call("float32", (5, 441), "rfft"),
        Call("float64", (4, 250), "rfft"),
        Call("complex64", (8, 129), "irfft"),
        Call("float32", (2048,), "top_k", k=16),
        Call("float32", (2000,), "top_k", k=100),
        Call("float32", (4, 512), "top_k", k=5),
        Call("float64", (1024,), "top_k", k=8),
    ]
    order = np.random.default_rng(0).permutation(len(calls))
    return [dataclasses.replace(calls[i], seed=int(i)) for i in order]
