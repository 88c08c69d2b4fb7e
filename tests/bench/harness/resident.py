"""Our kernels, called in this process on memory that a benchmark already has."""

import ctypes
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

from harness import programs, servers

# The fields of a spectrad.v1.Step.
Step = dict[str, Any]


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
    """Whether kernels are being compiled, or plans for larger batches built."""
    count = ctypes.c_int64()
    _call("CUDA", "spectrad_count_pending_plans", ctypes.byref(count))
    return count.value > 0


def warm_up(run: Callable[[], None]) -> None:
    """Runs a program until it has the kernels and plans of one that keeps coming."""
    run()
    while plans_pending():
        time.sleep(0.005)
        run()


def tensor(dtype: str, shape: Sequence[int]) -> dict[str, Any]:
    """The fields of a spectrad.v1.Tensor without a payload."""
    return {"dtype": f"DTYPE_{dtype.upper()}", "shape": shape}


def fft_step(kind: str, axes: int = 1) -> Step:
    return {"fft": {"kind": f"KIND_{kind.upper()}", "axes": range(-axes, 0)}}


class Program:
    """Steps on one input, with at most one operand, which all rows share."""

    def __init__(self, dtype: str, shape: Sequence[int], *steps: Step) -> None:
        self._compiled, self._on_gpu = ctypes.c_void_p(), ctypes.c_void_p()
        request = servers.messages().ComputeRequest(input=tensor(dtype, shape), steps=steps)
        encoded = request.SerializeToString()
        _call("any", "spectrad_compile", encoded, len(encoded), ctypes.byref(self._compiled))

    def __del__(self) -> None:
        if self._on_gpu:
            _library().spectrad_release_on_gpu(self._on_gpu)
        _library().spectrad_release(self._compiled)

    def put_on_gpu(self, outputs: int, operand: int | None = None) -> list[int]:
        """Returns the size of the block to run in, and the offsets in it of the scratch and of each
        output. `operand` is an address on the device."""
        sizes = (ctypes.c_int64 * (2 + outputs))()
        arguments = self._compiled, ctypes.c_void_p(operand), ctypes.byref(self._on_gpu), sizes
        _call("CUDA", "spectrad_put_on_gpu", *arguments)
        return list(sizes)

    def enqueue(self, source: int, block: int, stream: int) -> None:
        addresses = map(ctypes.c_void_p, (source, block, stream))
        _call("CUDA", "spectrad_enqueue", self._on_gpu, *addresses)


class TopK(Program):
    """A `top_k` step: largest first, sorted. The outputs are values and indices."""

    def __init__(self, dtype: str, shape: Sequence[int], axis: int, k: int) -> None:
        super().__init__(dtype, shape, {"top_k": {"k": k, "axis": axis}})

    def run_on_cpu(self, source: int, values: int, indices: int) -> None:
        addresses = map(ctypes.c_void_p, (source, values, indices))
        _library().spectrad_select_on_cpu(self._compiled, *addresses)


class Fft(Program):
    """An `fft` step of the kind "fft" or "rfft", over the last `axes` axes."""

    def __init__(self, dtype: str, shape: Sequence[int], kind: str, axes: int) -> None:
        super().__init__(dtype, shape, fft_step(kind, axes))

    def run_on_cpu(self, threads: int, source: int, target: int) -> None:
        """Runs once on a lane, with the copies in and out."""
        addresses = map(ctypes.c_void_p, (source, target))
        _call("CPU", "spectrad_run_on_cpu", self._compiled, threads, *addresses)
