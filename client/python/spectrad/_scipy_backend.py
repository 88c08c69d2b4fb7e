"""A back end for scipy.fft that sends its transforms to a server."""

from collections.abc import Callable
from typing import Any

import numpy as np

from spectrad import _arrays
from spectrad._clients import Client

_TRANSFORMS = {
    kind + axes
    for kind in ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
    for axes in ["", "2", "n"]
}
_MOST_AXES = 32


class _Backend:
    __ua_domain__ = "numpy.scipy.fft"

    def __init__(self, client: Client) -> None:
        self._client = client

    def __ua_function__(
        self, method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        if method.__name__ not in _TRANSFORMS or self._client._connection.inherited:
            return NotImplemented
        options = dict(kwargs)
        source = args[0] if args else options.pop("x")
        # Another library's array may be on a device, and its owner expects one of that kind back.
        foreign = hasattr(source, "__dlpack__") and not isinstance(source, np.ndarray)
        if foreign or options.get("plan") is not None:
            return NotImplemented
        x = np.asarray(source)
        if _arrays.is_long_double(x) or x.ndim > _MOST_AXES:
            return NotImplemented
        return getattr(self._client, method.__name__)(x, *args[1:], **options)


def scipy_backend(client: Client) -> Any:
    """A back end for scipy.fft.set_backend that runs the 18 Fourier transforms on the server.

    It leaves to SciPy the other transforms, long doubles, other libraries' arrays, and all calls
    in a forked process. A failure of the server is raised.
    """
    if not isinstance(client, Client):
        raise TypeError(f"scipy_backend needs a spectrad.Client, not {type(client).__name__}")
    return _Backend(client)
