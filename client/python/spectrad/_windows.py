"""Windows as scipy.signal names them: by name where the server has one, and else as taps."""

import importlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from spectrad import _kept
from spectrad._arrays import Array
from spectrad._wire import Message

Window: TypeAlias = str | tuple[Any, ...] | ArrayLike

# The windows that the server has: their names there, and the weights of the cosines that they sum.
_ON_SERVER = {
    "hann": ("WINDOW_HANN", [0.5, 0.5]),
    "hamming": ("WINDOW_HAMMING", [0.54, 0.46]),
    "blackman": ("WINDOW_BLACKMAN", [0.42, 0.5, 0.08]),
    "blackmanharris": ("WINDOW_BLACKMAN_HARRIS", [0.35875, 0.48829, 0.14128, 0.01168]),
    "flattop": ("WINDOW_FLAT_TOP", [0.21557895, 0.41663158, 0.277263158, 0.083578947, 0.006947368]),
    "boxcar": ("WINDOW_BOXCAR", [1.0]),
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
        return {"window": _ON_SERVER[name if length > 1 else "boxcar"][0]}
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


def taps(window: Window, length: int) -> Array:
    """The window's weights, in double precision."""
    fields = fields_for(window, length)
    if "window" in fields:
        weights = dict(_ON_SERVER.values())[fields["window"]]
        angles = np.arange(length) * (2 * np.pi / length) - np.pi
        fields["taps"] = weights @ np.cos(np.outer(np.arange(len(weights)), angles))
    if (found := np.asarray(fields["taps"])).shape != (length,):
        raise ValueError(f"the window has shape {found.shape}, but a segment has {length} samples")
    return found


def _tukey(length: int, share: ArrayLike = 0.5) -> Array:
    """Periodic and flat, but for a raised cosine at each end. Those take `share` of it."""
    tapered = float(np.asarray(share).item())
    if tapered <= 0 or length == 1:
        return np.ones(length)
    i = np.arange(length)
    rise = np.minimum(i, length - i) / (min(tapered, 1) * length / 2)
    taps: Array = np.sin(np.pi / 2 * np.minimum(rise, 1)) ** 2
    return taps
