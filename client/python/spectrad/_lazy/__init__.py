"""Lazy arrays, which turn a NumPy function into one request.

`tracing.trace` calls the function with a LazyArray for each argument. NumPy hands each operation on
one to `array.OPERATIONS`, which the modules imported below fill. An operation works out its shape
and type as NumPy 2 would, and adds nodes to a graph. `tracing.evaluate` sends the nodes that the
results need, and puts the server's arrays in their places.

    graph       Nodes, and the request that computes some of them
    dtypes      NumPy's rules for types, and how the server holds each
    timeline    For `follow`: which axis is time, and what one block leaves for the next
    array       LazyArray, and the ways to make one
    pointwise, layout, indexing, reductions, fourier, selection
                The operations, by family
    tracing     From a function to its results
    following   The same for each block of a signal
"""

from spectrad._lazy import fourier, indexing, layout, pointwise, reductions

__all__ = ["fourier", "indexing", "layout", "pointwise", "reductions"]
