"""The server that a user would write instead: grpcio and CuPy, one transform a call, no batching.

Its argument is the array library, "cupy" or, where there is no GPU, "numpy". It needs the generated
stubs on PYTHONPATH, and serves until its standard input ends.
"""

import concurrent.futures
import importlib
import sys
from typing import Any

import grpc  # type: ignore[import-untyped]
import numpy as np

# Enough to overlap one call's wait for the GPU with the next. More only queue for the GIL.
THREADS = 4


def main(library: str) -> None:
    xp = importlib.import_module(library)
    fft = importlib.import_module(f"{library}.fft").fft
    to_host = xp.asnumpy if library == "cupy" else np.asarray
    pb = importlib.import_module("spectrad.v1.spectral_pb2")
    stubs: Any = importlib.import_module("spectrad.v1.spectral_pb2_grpc")

    def transform(x: Any) -> Any:
        return to_host(fft(xp.asarray(x))).astype(np.complex64, copy=False)

    class Service(stubs.SpectralServiceServicer):  # type: ignore[misc]
        def Fft(self, request: Any, context: Any) -> Any:
            x = np.frombuffer(request.input.data, np.complex64).reshape(tuple(request.input.shape))
            response = pb.FftResponse()
            response.output.dtype = pb.DTYPE_COMPLEX64
            response.output.shape.extend(x.shape)
            response.output.data = transform(x).tobytes()
            return response

    # Opens the device before the ready line.
    transform(np.zeros(1024, np.complex64))
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(THREADS))
    stubs.add_SpectralServiceServicer_to_server(Service(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"listening on 127.0.0.1:{port}", flush=True)
    sys.stdin.read()
    server.stop(None).wait()


if __name__ == "__main__":
    main(sys.argv[1])
