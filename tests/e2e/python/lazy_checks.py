"""Compares a function that the server ran with the same function on ordinary arrays."""

import numpy as np
from spectrad import _wire
from spectrad._lazy import graph, tracing
from spectrad._lazy.array import tensor

# The most results that one request may have.
_BRANCHES = 64


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def noise(shape, dtype="f8", seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "biu":
        low, high = {"b": (0, 2), "i": (-9, 10), "u": (0, 10)}[dtype.kind]
        return rng.integers(low, high, shape).astype(dtype)
    real, imag = rng.standard_normal((2, *np.atleast_1d(shape).astype(int)))
    return np.asarray(real + 1j * imag if dtype.kind == "c" else real, dtype)


def assert_same(actual, expected, case="", tolerance=None):
    """Of arrays, or tuples and lists of them. The tolerance is a share of the largest element."""
    if isinstance(expected, (tuple, list)):
        assert len(actual) == len(expected), case
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, case, tolerance)
        return
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype.newbyteorder("="), expected.shape), case
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(actual, expected, case)
        return
    tolerance = tolerance or {16: 2e-3, 32: 1e-5, 64: 1e-12}[np.finfo(expected.dtype).bits]
    largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    np.testing.assert_allclose(actual, expected, 0, tolerance * largest, err_msg=case)


def assert_explained(service, function, *arrays, case=""):
    """Each step that the function makes has the shape and the type that the server gives it."""
    pending, nodes = [], {}
    tracing.mapped(lambda x: pending.append(x.node), tracing.trace(function, map(tensor, arrays)))
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, graph.Node) and node.source and node not in nodes:
            nodes[node] = None
            pending += [node.source, *(node.operands or {}).values()]
    for start in range(0, len(nodes), _BRANCHES):
        some = list(nodes)[start : start + _BRANCHES]
        response = service.call_with_bytes("Explain", _wire.outline(graph.Request(some).message))
        layouts = _wire.layouts_in(_wire.parse("ExplainResponse", response))
        outputs = [layout for layout in layouts if layout.name == "output"]
        for node, layout in zip(some, outputs, strict=True):
            assert (layout.shape, layout.dtype) == (node.shape, node.dtype), f"{node.kind}: {case}"
