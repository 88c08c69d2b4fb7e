"""Callers of every kind that keep an address busy, and check each answer.

The servers' metrics tell them apart: C++ calls Fft, Python calls Compute, and a plain stub TopK.
"""

import asyncio
import concurrent.futures
import contextlib
import itertools
import subprocess
import threading

import grpc
import numpy as np
import spectrad
from spectrad.v1 import spectral_pb2 as pb
from spectrad.v1 import spectral_pb2_grpc

from support.pressure import wait_until
from support.server_process import PATIENCE_SECONDS

LENGTH = 1024
ROWS_IN_ONE_MIB = 128
STREAM_ROWS = 8
PAUSE_SECONDS = 0.01


def impulses(rows, serial):
    """Row i is an impulse of height `serial` + i, so each of its bins has that value."""
    x = np.zeros([rows, LENGTH], np.complex64)
    x[:, 0] = serial + np.arange(rows)
    return x


def check(bins, rows, serial):
    assert bins.shape == (rows, LENGTH)
    assert abs(bins - (serial + np.arange(rows))[:, None]).max() < 0.1


class SteadyLoad:
    """A context manager that fails if any call did.

    Client, AsyncClient and the C++ client each send small requests, requests of 1 MiB, and a
    stream. With `stub_options`, so does a plain stub that never retries, but without the stream.
    """

    def __init__(self, build_dir, address, stub_options=None):
        self._program = build_dir / "libexec/spectrad_steady_load"
        self._address = address
        self._stub_options = stub_options
        self._over = threading.Event()
        self._callers = []
        self._results = []

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self._start_cpp(stack)
            options = {"address": self._address, "timeout": PATIENCE_SECONDS}
            client = stack.enter_context(spectrad.Client(**options))
            async_client = spectrad.AsyncClient(**options)
            stack.callback(lambda: asyncio.run(async_client.close()))
            jobs = [(self._stream, client), (self._stream_async, async_client)]
            for rows in 1, ROWS_IN_ONE_MIB:
                jobs += [(self._call, client, rows), (self._call_async, async_client, rows)]
            if self._stub_options is not None:
                plain = [("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0)]
                channel = grpc.insecure_channel(self._address, [*plain, *self._stub_options])
                stub = spectral_pb2_grpc.SpectralServiceStub(stack.enter_context(channel))
                jobs += [(self._call_stub, stub, rows) for rows in (1, ROWS_IN_ONE_MIB)]
            pool = stack.enter_context(concurrent.futures.ThreadPoolExecutor(len(jobs)))
            stack.callback(self._finish)
            self._results = [0] * len(jobs)
            self._callers = [pool.submit(self._run, i, *job) for i, job in enumerate(jobs)]
            self.wait_for_results(1)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def wait_for_results(self, results):
        """Waits until each caller has had that many more results."""
        goals = [count + results for count in self._counts()]
        wait_until(lambda: np.all(np.greater_equal(self._counts(), goals)))

    def _counts(self):
        for caller in self._callers:
            assert not caller.done(), caller.result()
        self._cpp.stdin.write(b"\n")
        line = self._cpp.stdout.readline()
        assert line, "the C++ client has failed"
        return [*self._results, *map(int, line.split())]

    def _start_cpp(self, stack):
        pipe = subprocess.PIPE
        self._cpp = subprocess.Popen([self._program, self._address], 0, stdin=pipe, stdout=pipe)
        stack.enter_context(self._cpp)
        stack.callback(self._cpp.kill)

    def _finish(self):
        self._over.set()
        self._cpp.stdin.close()
        for caller in self._callers:
            caller.result()
        assert self._cpp.wait(PATIENCE_SECONDS) == 0, "the C++ client has failed"

    def _run(self, index, caller, *arguments):
        def note_result():
            self._results[index] += 1

        if coroutine := caller(note_result, *arguments):
            asyncio.run(coroutine)

    def _serials(self):
        return itertools.takewhile(lambda _: not self._over.wait(PAUSE_SECONDS), itertools.count())

    def _call(self, note_result, client, rows):
        for serial in self._serials():
            check(client.fft(impulses(rows, serial)), rows, serial)
            note_result()

    async def _call_async(self, note_result, client, rows):
        for serial in self._serials():
            check(await client.fft(impulses(rows, serial)), rows, serial)
            note_result()

    def _stream(self, note_result, client):
        source = (impulses(STREAM_ROWS, serial) for serial in self._serials())
        for serial, result in enumerate(client.stream(source, spectrad.Steps().fft())):
            check(result.output, STREAM_ROWS, serial)
            note_result()

    async def _stream_async(self, note_result, client):
        async def source():
            for serial in self._serials():
                yield impulses(STREAM_ROWS, serial)
                await asyncio.sleep(0)

        serials = itertools.count()
        async for result in client.stream(source(), spectrad.Steps().fft()):
            check(result.output, STREAM_ROWS, next(serials))
            note_result()

    def _call_stub(self, note_result, stub, rows):
        for serial in self._serials():
            x = impulses(rows, serial)
            tensor = {"dtype": "DTYPE_COMPLEX64", "shape": x.shape, "data": x.tobytes()}
            response = stub.TopK(pb.TopKRequest(input=tensor, options={"k": 1}), PATIENCE_SECONDS)
            assert response.output.data == x[:, 0].tobytes()
            note_result()
