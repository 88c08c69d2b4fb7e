"""The three ways in which a function of spectrad.signal is called.

Each is written once, for signals that are lazy or ordinary, and gives lazy results. The clients'
methods call it as it is written, through `__wrapped__`. `public` adds the other two ways: inside a
traced function, and on ordinary arrays in this process.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import numpy as np

from spectrad import _arrays, _help, _kept
from spectrad._lazy import graph, layout, tracing
from spectrad._lazy.array import LazyArray, axis_of, constant, tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

# The parameters that take signals.
_SIGNALS = ("x", "y", "in1", "in2", "Zxx")


def public(
    meanings: Mapping[str, str], local: Callable[..., Any] | None = None
) -> Callable[[_Function], _Function]:
    """A decorator. Without a lazy argument, the function calls `local`, or else SciPy's."""

    def decorate(written: _Function) -> _Function:
        names = list(inspect.signature(written).parameters)

        @functools.wraps(_help.arguments(meanings)(written))
        def function(*args: Any, **kwargs: Any) -> Any:
            if LazyArray not in map(type, [*args, *kwargs.values()]):
                return (local or getattr(scipy_signal(), written.__name__))(
                    *map(_ordinary, args), **{name: _ordinary(it) for name, it in kwargs.items()}
                )
            graph.note_caller()
            listed = [*map(_lazy_if_signal, names, args), *args[len(names) :]]
            named = {name: _lazy_if_signal(name, it) for name, it in kwargs.items()}
            return tracing.mapped(LazyArray.copy, written(*listed, **named))

        function.__module__ = "spectrad.signal"
        return cast(_Function, function)

    return decorate


def _ordinary(value: Any) -> Any:
    if isinstance(value, _kept.Kept):
        # Its own memory is read-only, which some of SciPy's filters refuse.
        value = np.array(value)
    return _arrays.without_iq(value) if isinstance(value, np.ndarray) else value


def _lazy_if_signal(name: str, value: Any) -> Any:
    return constant(value) if name in _SIGNALS else value


def scipy_signal() -> Any:
    return importlib.import_module("scipy.signal")


def samples(source: Any) -> LazyArray:
    """A signal as a lazy array."""
    if isinstance(source, LazyArray):
        return source
    x = np.asarray(source)
    return tensor(_kept.converted(x, np.float64) if x.dtype.str[1:] == "u8" else x)


def along_last(source: Any, axis: Any) -> tuple[LazyArray, int]:
    """The signal with that axis last, and the axis, counted from the end."""
    x = samples(source)
    number = axis_of(axis, x.ndim) - x.ndim
    return layout.moveaxis(x, number, -1), number


def warn(text: str) -> None:
    """Warns in the name of the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("spectrad."):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, stacklevel=level)
