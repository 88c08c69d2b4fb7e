"""NumPy 2's rules for the types of results, with any NumPy, and how the server holds each type."""

import functools
from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
# A Python number has only a kind, and takes its precision from the array that it meets.
Weak: TypeAlias = str

BOOL: DType = np.dtype(bool)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
COMPLEX64: DType = np.dtype(np.complex64)
COMPLEX128: DType = np.dtype(np.complex128)

OF_PYTHON: dict[type, DType | Weak] = {
    bool: BOOL,
    int: "weak int",
    float: "weak float",
    complex: "weak complex",
}

AS_THEY_ARE: dict[DType, DType] = {
    np.dtype(name): np.dtype(name)
    for name in ["?", "i1", "u1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16"]
}
# The type that the server holds each in. It has no wide unsigned integers.
STORED: dict[DType, DType] = {
    **AS_THEY_ARE,
    np.dtype("u2"): np.dtype("i4"),
    np.dtype("u4"): INT64,
    np.dtype("u8"): INT64,
}
_OWN_OBJECTS = {dtype: dtype for dtype in STORED}


def checked(dtype: Any) -> DType:
    """NumPy's own object for the type, in native byte order. Raises if the server cannot hold it.

    Every lazy array's type is such an object, so `is` can compare them, which is far quicker.
    """
    native: DType = np.dtype(dtype)
    if native not in STORED and (native := native.newbyteorder("=")) not in STORED:
        hint = (
            "convert the array to double precision" if native.kind in "fc" else "it takes numbers"
        )
        raise TypeError(f"the server has no {native}: {hint}")
    return _OWN_OBJECTS[native]


@functools.cache
def promoted(*types: DType | Weak) -> DType:
    """As np.result_type."""
    weak = {each for each in types if isinstance(each, str)}
    strong = [each for each in types if not isinstance(each, str)]
    dtype = np.result_type(BOOL, *strong)
    if "weak complex" in weak:
        return np.promote_types(dtype, COMPLEX64) if dtype.kind in "fc" else COMPLEX128
    if "weak float" in weak:
        return inexact(dtype)
    return INT64 if weak and dtype == BOOL else dtype


def inexact(dtype: DType) -> DType:
    """The type of a mean or a quotient."""
    return dtype if dtype.kind in "fc" else FLOAT64


@functools.cache
def floating(dtype: DType, is_complex: bool) -> DType:
    """The real or complex type of the precision that holds `dtype`: single or double."""
    wide = np.promote_types(dtype, COMPLEX64)
    return wide if is_complex else np.finfo(wide).dtype


def real_part(dtype: DType) -> DType:
    return floating(dtype, False) if dtype.kind == "c" else dtype


@functools.cache
def computed_as(stored: DType) -> DType | None:
    """The float type that steps take such elements in. None if that depends on the step."""
    if stored.names:
        return COMPLEX64
    return None if stored in (BOOL, INT64) else floating(stored, stored.kind == "c")
