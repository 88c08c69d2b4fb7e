"""A request, and the answer that it must get."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.fft  # type: ignore[import-untyped]

from harness.serve.calls import Array, decode, noise
from harness.servers import messages


def tensor(array: Array) -> Any:
    dtype = f"DTYPE_{array.dtype.name.upper()}"
    return messages().Tensor(dtype=dtype, shape=array.shape, data=array.tobytes())


def _flaw(actual: Array, expected: Array) -> str:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"is {actual.dtype}{list(actual.shape)}"
    if expected.dtype.kind == "i":
        return "" if np.array_equal(actual, expected) else "differs from the reference"
    with np.errstate(all="ignore"):
        error = math.sqrt(np.sum(abs(actual - expected) ** 2) / np.sum(abs(expected) ** 2))
    bound = 1e-5 if np.finfo(expected.dtype).bits == 32 else 1e-11
    return "" if error <= bound else f"is {error:.1e} off the reference"


@dataclasses.dataclass
class Case:
    """The first answer must agree with `expected`, and each later one with the first's bits."""

    name: str
    rpc: str
    request: bytes
    # By field of the response.
    expected: Mapping[str, Array] = dataclasses.field(default_factory=dict)
    # The status code that the request must get instead.
    refusal: str = ""
    _checked: bytes | None = None

    def flaw_of(self, response: Any) -> str:
        """What is wrong with a response, or "". Clears its `execution`."""
        if self.refusal:
            return f"an answer instead of {self.refusal}"
        response.ClearField("execution")
        bits = response.SerializeToString()
        if bits == self._checked:
            return ""
        for field, expected in self.expected.items():
            try:
                flaw = _flaw(decode(getattr(response, field)), expected)
            except (TypeError, ValueError):
                flaw = "is no tensor"
            if flaw:
                return f"{field} {flaw}"
        if self._checked is None:
            self._checked = bits
        return "" if bits == self._checked else "the bits differ from those of an earlier answer"


def compute(name: str, x: Array, steps: list[dict[str, Any]], **expected: Array) -> Case:
    request = messages().ComputeRequest(input=tensor(x), steps=steps)
    return Case(name, "Compute", request.SerializeToString(), expected)


def padded(shape: tuple[int, ...], length: int, seed: int) -> Case:
    """Rows of noise, cropped or padded to `length` and transformed."""
    x = noise("complex64", shape, seed)
    name = f"fft of complex64{list(shape)} at length {length}"
    return compute(name, x, [{"fft": {"lengths": [length]}}], output=scipy.fft.fft(x, length))
