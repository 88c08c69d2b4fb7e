"""NumPy arrays of all the service's element types, and their form on the wire.

The types that NumPy lacks are structured dtypes, so that every tensor is a plain array that keeps
its bits through indexing and reordering.
"""

import numpy as np
from spectrad.v1 import spectral_pb2 as pb


def _pair_of(part):
    return np.dtype([("real", part), ("imag", part)])


DTYPES = {
    "float16": np.dtype("f2"),
    "bfloat16": np.dtype([("bits", "u2")]),
    "float32": np.dtype("f4"),
    "float64": np.dtype("f8"),
    "complex64": np.dtype("c8"),
    "complex128": np.dtype("c16"),
    "int8": np.dtype("i1"),
    "uint8": np.dtype("u1"),
    "int16": np.dtype("i2"),
    "int32": np.dtype("i4"),
    "int64": np.dtype("i8"),
    "complex_int8": _pair_of("i1"),
    "complex_int16": _pair_of("i2"),
    "complex_uint8": _pair_of("u1"),
}
# DTYPES has the numbers, which every step takes.
_WITH_BOOL = DTYPES | {"bool": np.dtype("?")}
_NAMES = {dtype: name for name, dtype in _WITH_BOOL.items()}
_PARTS = {
    "complex64": "float32",
    "complex128": "float64",
    "complex_int8": "int8",
    "complex_int16": "int16",
    "complex_uint8": "uint8",
}


def name_of(array):
    return _NAMES[array.dtype]


def is_complex(name):
    return name in _PARTS


def is_integer(name):
    return "int" in name


def is_double_precision(name):
    return name in ("float64", "complex128", "int32", "int64")


def part_of(name):
    """The type of the real and imaginary parts; for a real type, itself."""
    return _PARTS.get(name, name)


def to_parts(array, order="C"):
    """The flat sequence of stored numbers, two for a complex element."""
    part = part_of(name_of(array))
    parts = np.ascontiguousarray(array.ravel(order)).view(_WITH_BOOL[part])
    return (parts["bits"].astype("u4") << 16).view("f4") if part == "bfloat16" else parts


def from_parts(parts, name):
    """The inverse of to_parts. bfloat16 truncates; the other float types round."""
    if name == "bfloat16":
        return (np.asarray(parts, "f4").view("u4") >> 16).astype("u2").view(DTYPES[name])
    return np.ascontiguousarray(parts, _WITH_BOOL[part_of(name)]).view(_WITH_BOOL[name])


def to_numbers(array):
    """The exact values of the elements, in long double."""
    name = name_of(array)
    with np.errstate(invalid="ignore"):  # Signalling NaNs.
        parts = to_parts(array).astype(np.longdouble)
    if name == "complex_uint8":
        parts -= 127.5
    return (parts.view(np.clongdouble) if is_complex(name) else parts).reshape(array.shape)


def random_array(rng, shape, name):
    """Normal floats, or integers from the whole range that both payload forms can carry."""
    count = int(np.prod(shape)) * (2 if is_complex(name) else 1)
    if is_integer(name):
        limits = np.iinfo(part_of(name))
        low, high = max(limits.min, -(2**53)), min(limits.max, 2**53)
        parts = rng.integers(low, high, count, endpoint=True)
    else:
        parts = rng.standard_normal(count)
    return from_parts(parts, name).reshape(shape)


def encode(array, as_values=False, column_major=False):
    order = "F" if column_major else "C"
    tensor = pb.Tensor(
        dtype=f"DTYPE_{name_of(array).upper()}", shape=array.shape, column_major=column_major
    )
    if as_values:
        tensor.values.extend(to_parts(array, order).astype("f8").tolist())
    else:
        tensor.data = array.tobytes(order)
    return tensor


def as_tensor(source):
    """Encodes an array, and leaves a Tensor or None as it is."""
    return encode(source) if isinstance(source, np.ndarray) else source


def decode(tensor):
    name = pb.Dtype.Name(tensor.dtype).removeprefix("DTYPE_").lower()
    if tensor.values:
        assert not tensor.data
        values = np.array(tensor.values)
        flat = from_parts(values, name)
        assert np.array_equal(to_parts(flat), values, equal_nan=True), f"values are not {name}"
    else:
        flat = np.frombuffer(tensor.data, _WITH_BOOL[name])
    return flat.reshape(tuple(tensor.shape), order="F" if tensor.column_major else "C")
