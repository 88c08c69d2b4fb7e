"""The ways to do a job. Each returns a function without arguments, which gives NumPy arrays."""

import importlib
from collections.abc import Callable
from typing import Any

import scipy.fft  # type: ignore[import-untyped]

from harness import programs
from harness.jobs.catalogue import Job
from harness.serve.calls import Array

Call = Callable[[], Any]


def spectrad(job: Job, x: Array, client: Any) -> Call:
    work = job.with_spectrad(client)
    return lambda: work(x)


def shared_array(client: Any, shape: tuple[int, ...], dtype: Any) -> Array:
    array: Array = client.empty(shape, dtype)
    if array.flags.owndata:
        raise programs.BenchmarkError("the server has no room for a shared array")
    return array


def spectrad_shared(job: Job, x: Array, client: Any, expected: Any) -> Call:
    work, shared = job.with_spectrad(client), shared_array(client, x.shape, x.dtype)
    shared[...] = x
    if not job.takes_out:
        return lambda: work(shared)
    out = shared_array(client, expected.shape, expected.dtype)

    def call() -> Any:
        work(shared, out=out)
        return out

    return call


def scipy_on(job: Job, x: Array, cores: int) -> Call:
    work = job.with_scipy()
    if cores == 1:
        return lambda: work(x)

    def call() -> Any:
        with scipy.fft.set_workers(cores):
            return work(x)

    return call


def cupy(job: Job, x: Array) -> Call:
    """CuPy caches its plans and its device memory by itself."""
    module = importlib.import_module("cupy")
    work, upload = job.with_cupy(module), module.asarray

    def call() -> Any:
        result = work(upload(x))
        return [part.get() for part in result] if isinstance(result, tuple) else result.get()

    return call


def cupy_pinned(job: Job, x: Array) -> Call:
    """The input and the result lie in pinned arrays that are made once."""
    module = importlib.import_module("cupy")
    empty_pinned = importlib.import_module("cupyx").empty_pinned
    work, on_device = job.with_cupy(module), module.asarray(x)
    pinned = empty_pinned(x.shape, x.dtype)
    pinned[...] = x
    first = work(on_device)
    several = isinstance(first, tuple)
    outs = [empty_pinned(part.shape, part.dtype) for part in (first if several else [first])]

    def call() -> Any:
        on_device.set(pinned)
        result = work(on_device)
        if not several:
            return result.get(out=outs[0])
        return [part.get(out=out) for part, out in zip(result, outs, strict=True)]

    return call
