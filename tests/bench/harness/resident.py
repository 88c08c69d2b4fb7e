"""Our kernels, called in this process on memory that a benchmark already has."""

import ctypes
import functools
from collections.abc import Sequence

from harness import programs

# The numbers of spectrad.v1.Dtype.
DTYPES = {"float16": 1, "float32": 3, "float64": 4, "int64": 11}


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(programs.find("libexec/libspectrad_resident.so")))


def _call_for_gpu(name: str, *arguments: object) -> None:
    if not hasattr(_library(), name):
        raise programs.BenchmarkError("this build has no CUDA back end")
    function = getattr(_library(), name)
    function.restype = ctypes.c_char_p
    if error := function(*arguments):
        raise programs.BenchmarkError(error.decode())


def read_once(address: int, size: int, stream: int) -> None:
    arguments = ctypes.c_void_p(address), ctypes.c_int64(size), ctypes.c_void_p(stream)
    _call_for_gpu("spectrad_read_once", *arguments)


class TopK:
    """A compiled `top_k` step: largest first, sorted."""

    def __init__(self, dtype: str, shape: Sequence[int], axis: int, k: int) -> None:
        compile_step = _library().spectrad_compile_top_k
        compile_step.restype = ctypes.c_void_p
        lengths = (ctypes.c_int64 * len(shape))(*shape)
        self._handle = ctypes.c_void_p(
            compile_step(DTYPES[dtype], len(shape), lengths, axis, ctypes.c_int64(k))
        )
        if not self._handle:
            raise programs.BenchmarkError(f"cannot select {k} along axis {axis} of {shape}")

    def __del__(self) -> None:
        _library().spectrad_release(self._handle)

    def run_on_cpu(self, source: int, values: int, indices: int) -> None:
        addresses = map(ctypes.c_void_p, (source, values, indices))
        _library().spectrad_select_on_cpu(self._handle, *addresses)

    def layout(self) -> list[int]:
        """The size of the GPU's block, and the offsets in it of scratch, values and indices."""
        sizes = (ctypes.c_int64 * 4)()
        _call_for_gpu("spectrad_lay_out", self._handle, sizes)
        return list(sizes)

    def enqueue(self, source: int, block: int, stream: int) -> None:
        addresses = map(ctypes.c_void_p, (source, block, stream))
        _call_for_gpu("spectrad_enqueue", self._handle, *addresses)
