"""Our kernels, called in this process on memory that a benchmark already has."""

import ctypes
import functools
from collections.abc import Sequence

from harness import programs

# The numbers of spectrad.v1.Dtype.
DTYPES = {
    "float16": 1,
    "float32": 3,
    "float64": 4,
    "complex64": 5,
    "complex128": 6,
    "int64": 11,
    "complex_int16": 13,
}


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(programs.find("libexec/libspectrad_resident.so")))


def _call(back_end: str, name: str, *arguments: object) -> None:
    if not hasattr(_library(), name):
        raise programs.BenchmarkError(f"this build has no {back_end} back end")
    function = getattr(_library(), name)
    function.restype = ctypes.c_char_p
    if error := function(*arguments):
        raise programs.BenchmarkError(error.decode())


def read_once(address: int, size: int, stream: int) -> None:
    arguments = ctypes.c_void_p(address), ctypes.c_int64(size), ctypes.c_void_p(stream)
    _call("CUDA", "spectrad_read_once", *arguments)


def plans_pending() -> bool:
    """Whether plans for larger batches are being built. Smaller ones are looped until then."""
    count = ctypes.c_int64()
    _call("CUDA", "spectrad_count_pending_plans", ctypes.byref(count))
    return count.value > 0


class Program:
    """Steps on one input, compiled by the library's function `spectrad_compile_<name>`."""

    def __init__(
        self, name: str, outputs: int, dtype: str, shape: Sequence[int], *options: object
    ) -> None:
        compile_steps = getattr(_library(), f"spectrad_compile_{name}")
        compile_steps.restype = ctypes.c_void_p
        lengths = (ctypes.c_int64 * len(shape))(*shape)
        self._outputs = outputs
        self._handle = ctypes.c_void_p(compile_steps(DTYPES[dtype], len(shape), lengths, *options))
        if not self._handle:
            raise programs.BenchmarkError(f"cannot compile {name}{options} for {dtype}{shape}")

    def __del__(self) -> None:
        _library().spectrad_release(self._handle)

    def layout(self) -> list[int]:
        """The size of the GPU's block, and the offsets in it of the scratch and of each output."""
        sizes = (ctypes.c_int64 * (2 + self._outputs))()
        _call("CUDA", "spectrad_lay_out", self._handle, sizes)
        return list(sizes)

    def enqueue(self, source: int, block: int, stream: int) -> None:
        addresses = map(ctypes.c_void_p, (source, block, stream))
        _call("CUDA", "spectrad_enqueue", self._handle, *addresses)


class TopK(Program):
    """A `top_k` step: largest first, sorted. The outputs are values and indices."""

    def __init__(self, dtype: str, shape: Sequence[int], axis: int, k: int) -> None:
        super().__init__("top_k", 2, dtype, shape, axis, ctypes.c_int64(k))

    def run_on_cpu(self, source: int, values: int, indices: int) -> None:
        addresses = map(ctypes.c_void_p, (source, values, indices))
        _library().spectrad_select_on_cpu(self._handle, *addresses)


class Fft(Program):
    """An `fft` step of the kind "fft" or "rfft", over the last `axes` axes."""

    def __init__(self, dtype: str, shape: Sequence[int], kind: str, axes: int) -> None:
        super().__init__("fft", 1, dtype, shape, ctypes.c_bool(kind == "rfft"), axes)

    def run_on_cpu(self, threads: int, source: int, target: int) -> None:
        """Runs once on a lane, with the copies in and out."""
        addresses = map(ctypes.c_void_p, (source, target))
        _call("CPU", "spectrad_run_on_cpu", self._handle, threads, *addresses)


class WelchPeaks(Program):
    """`welch` with its defaults, then `peaks`. The outputs are values, indices and positions."""

    def __init__(self, dtype: str, shape: Sequence[int], length: int, k: int) -> None:
        super().__init__("welch_peaks", 3, dtype, shape, ctypes.c_int64(length), ctypes.c_int64(k))
