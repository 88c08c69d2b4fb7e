"""Fourier transforms, signal processing and your own NumPy functions on a spectrad server.

with spectrad.Client("127.0.0.1:50051") as client:
    spectrum = client.rfft(samples)
    loudest = client.run(lambda x: abs(np.fft.rfft(x)).argmax(-1), samples)
"""

import importlib.metadata
import pkgutil

from spectrad import signal
from spectrad._arrays import iq
from spectrad._clients import AsyncClient, Client
from spectrad._connection import Tls
from spectrad._errors import Error
from spectrad._kept import Kept
from spectrad._lazy.selection import peaks, topk
from spectrad._results import Description, Execution, Result
from spectrad._scipy_backend import scipy_backend
from spectrad._steps import Steps

__all__ = [
    "AsyncClient",
    "Client",
    "Description",
    "Error",
    "Execution",
    "Kept",
    "Result",
    "Steps",
    "Tls",
    "iq",
    "peaks",
    "scipy_backend",
    "signal",
    "topk",
]

__version__ = importlib.metadata.version("spectrad")

# Stubs that a program generates from the proto land in spectrad/v1, which this package would hide.
__path__ = pkgutil.extend_path(__path__, __name__)
del importlib, pkgutil
