"""Windows as scipy.signal names them: by name where the server has one, and else as taps."""

import importlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from spectrad import _kept
from spectrad._arrays import Array
from spectrad._wire import Message

Window: TypeAlias = str | tuple[Any, ...] | ArrayLike

_ON_SERVER = {
    "hann": "WINDOW_HANN",
    "hamming": "WINDOW_HAMMING",
    "blackman": "WINDOW_BLACKMAN",
    "blackmanharris": "WINDOW_BLACKMAN_HARRIS",
    "flattop": "WINDOW_FLAT_TOP",
    "boxcar": "WINDOW_BOXCAR",
}


def is_named(window: Window) -> bool:
    return isinstance(window, (str, tuple))


def fields_for(window: Window, length: int) -> Message:
    """The fields of a Segments message that give its window."""
    if not isinstance(window, (str, tuple)):
        if np.iscomplexobj(window):
            raise NotImplementedError("the server takes only real windows")
        taps = _kept.frozen(window)
        return {"taps": taps if taps.dtype == np.float64 else _kept.converted(taps, np.float64)}
    name, *parameters = window if isinstance(window, tuple) else (window,)
    if not isinstance(name, str):
        raise ValueError(f"window is {window!r}, but a tuple must start with a window's name")
    name = name.removesuffix("_periodic")
    if name in _ON_SERVER and not parameters:
        # SciPy's windows of one sample are all 1.
        return {"window": _ON_SERVER[name if length > 1 else "boxcar"]}
    if name == "tukey" and len(parameters) < 2:
        return {"taps": _tukey(length, *parameters)}
    try:
        signal = importlib.import_module("scipy.signal")
    except ImportError:
        raise ValueError(
            f"window is {window!r}, but without SciPy it must be an array or one of "
            f"{', '.join(_ON_SERVER)} and tukey"
        ) from None
    return {"taps": np.asarray(signal.get_window(window, length), np.float64)}


def _tukey(length: int, share: ArrayLike = 0.5) -> Array:
    """Periodic and flat, but for a raised cosine at each end. Those take `share` of it."""
    tapered = float(np.asarray(share).item())
    if tapered <= 0 or length == 1:
        return np.ones(length)
    i = np.arange(length)
    rise = np.minimum(i, length - i) / (min(tapered, 1) * length / 2)
    taps: Array = np.sin(np.pi / 2 * np.minimum(rise, 1)) ** 2
    return taps
