"""A back end for scipy.fft that sends a transform to a server if that is the quicker way."""

from __future__ import annotations

import importlib
import inspect
import logging
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from spectrad import _costs, _fork, _transforms
from spectrad._arrays import Array
from spectrad._clients import Client
from spectrad._errors import Error
from spectrad._transforms import Transform

_SIGNATURES = {
    kind + axes: inspect.signature(getattr(Client, kind + axes))
    for kind in ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
    for axes in ["", "2", "n"]
}
_MOST_AXES = 32
# A call may take this much longer than SciPy would, to connect and for the server to make a plan.
_GRACE_SECONDS = 1.0
# After a call that lost time, the server is skipped for this many times as long. So one that is
# slow, far away or gone costs a program about a twentieth of its time.
_SKIP_FACTOR = 20

_log = logging.getLogger("spectrad")


class _Backend:
    """Follows the protocol of uarray, by which scipy.fft calls a back end. Thread-safe."""

    __ua_domain__ = "numpy.scipy.fft"

    def __init__(self, client: Client, always: bool) -> None:
        self._client = client
        self._always = always
        self._scipy_fft = importlib.import_module("scipy.fft")
        self._skip_server_until = 0.0
        self._has_warned = False

    def __reduce__(self) -> tuple[Any, ...]:
        return _Backend, (self._client, self._always)

    def __repr__(self) -> str:
        return f"spectrad.scipy_backend({self._client!r}, always={self._always})"

    def __ua_function__(
        self, method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        result = None
        if self._may_send(method.__name__, args[0] if args else kwargs.get("x")):
            result = self._compute_remotely(method.__name__, args, kwargs)
        return self._compute_locally(method, args, kwargs) if result is None else result

    def _may_send(self, name: str, x: Any) -> bool:
        """A quick test, since programs make small transforms by the million."""
        if name not in _SIGNATURES or not self._client._transports.may_work():
            return False
        if self._always:
            # Another library's array may be on a device, and its owner expects that kind back.
            return isinstance(x, np.ndarray) or not hasattr(x, "__dlpack__")
        return (
            isinstance(x, np.ndarray)
            and x.size >= _costs.FEWEST_POINTS
            and time.monotonic() >= self._skip_server_until
        )

    def _compute_remotely(
        self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Array | None:
        """The result from the server, or None if the call is for SciPy."""
        try:
            transform, workers = _checked(name, args, kwargs)
        except (TypeError, ValueError, IndexError, NotImplementedError):
            # SciPy can either do it, or has its own words for the mistake.
            return None
        if self._always:
            try:
                return _send(self._client, transform)
            except _fork.ForkError:
                return None

        threads = _transforms.worker_count(workers or self._scipy_fft.get_workers())
        scipy_seconds = _costs.seconds_with_scipy(transform, threads)
        shared_memory = self._client._transports.may_share_memory()
        if _costs.seconds_with_server(transform, shared_memory) >= scipy_seconds:
            return None
        return self._try_server(transform, scipy_seconds)

    def _try_server(self, transform: Transform, scipy_seconds: float) -> Array | None:
        client = self._client._without_retries(scipy_seconds + _GRACE_SECONDS)
        start = time.monotonic()
        try:
            result, saved = _send(client, transform), scipy_seconds
        except _fork.ForkError:
            return None
        except (Error, ValueError) as error:  # A closed client raises the latter.
            result, saved = None, 0
            if not self._has_warned:
                self._has_warned = True
                _log.warning("spectrad: SciPy computes what the server does not: %s", error)
        end = time.monotonic()
        self._skip_server_until = max(
            self._skip_server_until, end + _SKIP_FACTOR * (end - start - saved)
        )
        return result

    def _compute_locally(
        self, method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """Calls the next back end, or SciPy's own if there is none.

        Returning NotImplemented would not do: set_global_backend puts this one in place of SciPy's.
        """
        try:
            with self._scipy_fft.skip_backend(self):
                return method(*args, **kwargs)
        except NotImplementedError:  # The base of uarray's error for "no back end".
            pass
        with self._scipy_fft.set_backend("scipy", only=True):
            return method(*args, **kwargs)


def _checked(
    name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Transform, int | None]:
    """A call of scipy.fft's function, and its `workers`. Raises if the server cannot do it."""
    call = _SIGNATURES[name].bind(None, *args, **kwargs)
    call.apply_defaults()
    _, source, lengths, axes, norm, _, workers, plan, _ = call.arguments.values()
    if "out" in kwargs:
        raise TypeError("SciPy takes no out")
    x = np.asarray(source)
    if x.dtype.kind not in "biufc" or x.ndim > _MOST_AXES:
        raise NotImplementedError(f"the server takes no {x.dtype} with {x.ndim} axes")
    kind = name.rstrip("2n")
    check = _transforms.along_one_axis if kind == name else _transforms.along_axes
    return check(kind, x, lengths, axes, norm, workers, plan), workers


def _send(client: Client, transform: Transform) -> Array:
    result: Array = client._run(_transforms.carry_out, transform)
    return result


def scipy_backend(client: Client, always: bool = False) -> Any:
    """A back end for scipy.fft's set_backend, set_global_backend and register_backend.

    It sends a Fourier transform to the server if that is likely to be quicker. All else is computed
    locally, as it would be without this back end. So is whatever the server fails to do.

    Args:
        client: The spectrad.Client to send with.
        always: Whether to send every transform that the server can do, and to raise its failures.
            This is for tests.
    """
    if not isinstance(client, Client):
        raise TypeError(f"scipy_backend needs a spectrad.Client, not {type(client).__name__}")
    return _Backend(client, bool(always))
