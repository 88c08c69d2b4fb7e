"""Which NumPy types the wire carries, and what stands in for the others."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spectrad import _kept
from spectrad._memory import Array as Array


def _pair_of(part: np.dtype[Any] | str) -> np.dtype[Any]:
    return np.dtype([("real", part), ("imag", part)])


# By the proto's names.
WIRE_DTYPES: dict[str, np.dtype[Any]] = {
    "DTYPE_BOOL": np.dtype(bool),
    "DTYPE_FLOAT16": np.dtype("<f2"),
    "DTYPE_FLOAT32": np.dtype("<f4"),
    "DTYPE_FLOAT64": np.dtype("<f8"),
    "DTYPE_COMPLEX64": np.dtype("<c8"),
    "DTYPE_COMPLEX128": np.dtype("<c16"),
    "DTYPE_INT8": np.dtype("i1"),
    "DTYPE_UINT8": np.dtype("u1"),
    "DTYPE_INT16": np.dtype("<i2"),
    "DTYPE_INT32": np.dtype("<i4"),
    "DTYPE_INT64": np.dtype("<i8"),
    "DTYPE_COMPLEX_INT8": _pair_of("i1"),
    "DTYPE_COMPLEX_UINT8": _pair_of("u1"),
    "DTYPE_COMPLEX_INT16": _pair_of("<i2"),
}
WIRE_NAMES = {dtype: name for name, dtype in WIRE_DTYPES.items()}

# Each holds every value of its key, and has the precision that NumPy would give it.
_WIDER = {"b1": "u1", "u2": "f4", "u4": "i8"}


def iq(samples: ArrayLike) -> Array:
    """Marks int8, uint8 or int16 numbers as I/Q samples, so that they travel as they are.

    The result has the fields "real" and "imag", and is a view of `samples` if that is contiguous.

    Args:
        samples: Numbers whose last axis is I, Q, I, Q, ...: shape [..., 2 n] becomes [..., n], and
            so does [..., n, 2]. uint8 is offset binary, with zero at 127.5.
    """
    parts = np.asarray(samples)
    if parts.dtype.str[1:] not in ("i1", "u1", "i2"):
        raise TypeError(f"I/Q samples must be int8, uint8 or int16, not {parts.dtype}")
    if parts.ndim == 0 or parts.shape[-1] % 2:
        raise ValueError(f"the last axis of shape {parts.shape} must hold whole pairs of I and Q")
    pairs = np.ascontiguousarray(parts).view(_pair_of(parts.dtype))
    return pairs[..., 0] if parts.ndim > 1 and parts.shape[-1] == 2 else pairs


def without_iq(x: Array) -> Array:
    """I/Q samples as complex64, which NumPy can compute with, and any other array as it is."""
    if x.dtype.names is None:
        return x
    zero = 127.5 if for_steps(x).dtype["real"].kind == "u" else 0
    return np.asarray(x["real"] - zero + 1j * (x["imag"] - zero), np.complex64)


def is_complex(x: Array) -> bool:
    return x.dtype.kind == "c" or x.dtype.names is not None


def is_double(x: Array) -> bool:
    """Whether the server computes in double precision on this array."""
    return x.dtype.str[1:] in ("f8", "c16", "i4", "i8")


def is_long_double(x: Array) -> bool:
    return x.dtype.itemsize > {"f": 8, "c": 16}.get(x.dtype.kind, x.dtype.itemsize)


def for_steps(source: ArrayLike) -> Array:
    """The same values in a type that the wire carries, in either byte order."""
    x = np.asarray(source)
    if x.dtype.kind != "b" and (x.dtype in WIRE_NAMES or x.dtype.newbyteorder("<") in WIRE_NAMES):
        return x
    kind = x.dtype.str[1:]
    if kind in _WIDER:
        return _kept.converted(x, _WIDER[kind])
    if kind == "u8":
        if x.size and int(x.max()) >= 2**63:
            raise ValueError("uint64 values from 2**63 up cannot be sent: convert them to float64")
        return _kept.converted(x, np.int64)
    if is_long_double(x):
        raise TypeError(f"the server has no {x.dtype}: convert the array to double precision")
    raise TypeError(f"expected an array of numbers, not of {x.dtype}")


def for_transforms(source: ArrayLike) -> Array:
    """As `for_steps`, but all that is not a float asks for double precision, as in scipy.fft."""
    x = np.asarray(source)
    if x.dtype.kind in "fcV" or is_double(x):
        return for_steps(x)
    if x.dtype.kind in "biu" and x.dtype.itemsize < 4:
        return _kept.converted(x, np.int32)
    return _kept.converted(x, np.float64)
