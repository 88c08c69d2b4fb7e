"""From a user's function to its results, in one request."""

from __future__ import annotations

import contextlib
import functools
import importlib
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from spectrad import _kept, _outs
from spectrad._arrays import Array
from spectrad._errors import Error
from spectrad._lazy import graph
from spectrad._lazy.array import LazyArray, tensor
from spectrad._lazy.fourier import ScipyBackend
from spectrad._lazy.graph import Node
from spectrad._procedures import Procedure
from spectrad._retrying_call import RetryingCall

# What may stand beside the lazy arrays in a result.
_PLAIN = (np.ndarray, np.generic, numbers.Number, str, bytes, type(None), _kept.Kept)


def run(call: RetryingCall, function: Callable[..., Any], sources: Sequence[Any]) -> Procedure[Any]:
    since = graph.next_serial()
    return (yield from evaluate(call, trace(function, _arguments(sources)), since))


def run_own(
    call: RetryingCall, function: Callable[..., Any], args: Any, kwargs: Any, out: Array | None
) -> Procedure[Any]:
    """For a function of this package, which takes ordinary arrays and changes none."""
    graph.note_caller()
    return (yield from evaluate(call, function(*args, **kwargs), out=out))


def trace(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    scipy_fft = _scipy_fft()
    with scipy_fft.set_backend(ScipyBackend) if scipy_fft else contextlib.nullcontext():
        return function(*arguments)


@functools.cache
def _scipy_fft() -> Any:
    try:
        return importlib.import_module("scipy.fft")
    except ImportError:
        return None


def _arguments(sources: Sequence[Any]) -> list[Any]:
    """A LazyArray for each array. Numbers and strings stay as they are."""
    if len(sources) == 1 and type(sources[0]) is np.ndarray:
        return [tensor(sources[0])]
    arrays = {
        id(source): np.asarray(source)
        for source in sources
        if source is not None and not isinstance(source, (int, float, complex, str, np.generic))
    }
    # The first becomes the request's input, whose rows the server batches.
    by_weight = sorted(arrays, key=lambda key: -_bytes_to_send(arrays[key]))
    lazy = {key: tensor(arrays[key]) for key in by_weight}
    return [lazy.get(id(source), source) for source in sources]


def _bytes_to_send(x: Array) -> int:
    return 0 if _kept.snapshot_of(x) else x.nbytes


def mapped(function: Callable[[LazyArray], Any], result: Any) -> Any:
    """The same tuples, lists and dicts, with the function applied to each lazy array in them."""
    if type(result) is LazyArray:
        return function(result)
    if isinstance(result, (tuple, list)):
        items = [mapped(function, each) for each in result]
        return getattr(result, "_make", tuple)(items) if isinstance(result, tuple) else items
    if isinstance(result, dict):
        return {key: mapped(function, each) for key, each in result.items()}
    if isinstance(result, _PLAIN):
        return result
    raise TypeError(
        f"the function returned a {type(result).__name__}, but must return arrays, or tuples, "
        "lists or dicts of them"
    )


def evaluate(
    call: RetryingCall, result: Any, since: int = 0, out: Array | None = None
) -> Procedure[Any]:
    """Computes the lazy arrays in a result, whose nodes must all be newer than the serial `since`.

    `out` takes a result that is one array.
    """
    wanted: dict[Node, None] = {}
    mapped(lambda x: wanted.setdefault(_untransposed(x.node)), result)
    nodes = [node for node in wanted if node.kind != graph.EMPTY]
    arrays: dict[Node, Array] = {}
    if nodes:
        request = graph.Request(nodes)
        if request.oldest_serial < since:
            raise ValueError("a lazy array from an earlier call was used: keep only results")
        is_direct = out is not None and result.node is nodes[0]
        try:
            answers = yield from call.compute(request.message, out if is_direct else None)
        except Error as error:
            error.args = (f"{error}{request.origin_of(error.step)}",)
            raise
        if is_direct:
            return out
        arrays = {node: answer.output for node, answer in zip(nodes, answers, strict=True)}

    given: set[Node] = set()

    def values_of(x: LazyArray) -> Any:
        if (node := _untransposed(x.node)).kind == graph.EMPTY:
            return np.empty(x.shape, x.dtype)
        # No two results share memory, so the caller may change any.
        array = arrays[node].astype(x.dtype, copy=node in given)
        given.add(node)
        array = array if node is x.node else array.transpose(x.node.options["axes"])
        return array if x.ndim else array[()]

    return (yield from _outs.deliver(mapped(values_of, result), out))


def _untransposed(node: Node) -> Node:
    """A result's last transposition costs nothing as a view."""
    return node.source if node.kind == "transpose" and node.source else node
