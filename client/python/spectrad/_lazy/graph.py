"""A graph of steps, and the ComputeRequest that gives some of its values.

Nodes never change, and refer only to older nodes. So their age is an order to run them in.
"""

from __future__ import annotations

import itertools
import linecache
import operator
import re
import sys
import threading
from collections.abc import Sequence
from types import CodeType, FrameType
from typing import Any, TypeAlias

import numpy as np

from spectrad._wire import Message

# By the field of the step's options. The field "" stands for options that are just an Operand.
Operands: TypeAlias = "dict[str, Node | list[Node] | Message]"

# The kinds of node that are not steps.
TENSOR = "tensor"  # Its options are an array, and something that is equal only for equal arrays.
PART = "part"  # A further result of its source. Its options are a suffix, such as ".indices".
EMPTY = "empty"  # It has no elements, so the server never hears of it.

_LIBRARIES = ("spectrad.", "numpy.", "scipy.")

next_serial = itertools.count().__next__


class _Caller(threading.local):
    # The user's code that is running, and an offset in it, which is quicker to get than a line.
    place: tuple[CodeType, int] | None = None


_caller = _Caller()


def note_caller() -> None:
    """Gives this thread's next nodes the user's line. Each way into an operation calls it.

    To look for that line from each node would take a sixth of the time of a trace.
    """
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        frame = frame.f_back
    _caller.place = (frame.f_code, frame.f_lasti) if frame else None


class Node:
    """One value: what the Step field `kind`, with `options` and `operands`, makes of `source`."""

    __slots__ = ("dtype", "kind", "operands", "options", "place", "serial", "shape", "source")

    def __init__(
        self,
        kind: str,
        options: Any,
        source: Node | None,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        operands: Operands | None = None,
    ) -> None:
        self.kind = kind
        self.options = options
        self.source = source
        self.operands = operands
        self.shape = shape
        # As the server holds it.
        self.dtype = dtype
        self.serial = next_serial()
        self.place = _caller.place


class Request:
    """The steps that some nodes need, with a result for each. The oldest tensor is the input."""

    def __init__(self, results: Sequence[Node]) -> None:
        self._uses: dict[Node, int] = {}
        self._tensors: dict[tuple[Any, ...], list[Node]] = {}
        # For each tensor, the one that is sent in its place.
        self._twins: dict[Node, Node] = {}
        # The steps that find the largest element and its index, by their source and axes.
        self._argmaxes: dict[tuple[Node | None, tuple[int, ...]], Node] = {}
        self._count_uses(results)
        nodes = sorted(self._uses, key=operator.attrgetter("serial"))
        self.oldest_serial = nodes[0].serial

        first = next(node for node in nodes if node.kind == TENSOR)
        self._names = {first: "input"}
        self._steps: dict[Node, Message] = {}
        self._previous = first
        for node in nodes:
            if self._argmaxes and node.kind == "reduce" and (argmax := self._argmax_beside(node)):
                self._add_as_view(node, argmax)
            elif node.kind not in (TENSOR, PART) and node not in self._steps:
                self._add(node)
        is_last = len(results) == 1 and results[0] is self._previous
        branches = [{"steps": [{"source": self._name(node)}]} for node in results if not is_last]
        self.message: Message = {
            "input": first.options[0],
            "steps": list(self._steps.values()),
            "branches": branches,
        }

    def origin_of(self, path: str) -> str:
        """The user's line that made the step at a Refusal's path, as a traceback shows it."""
        found = re.match(r"steps\[(\d+)\]", path)
        node = list(self._steps)[int(found[1])] if found else None
        if not node or node.kind == TENSOR or not (place := node.place):
            return ""
        code, offset = place
        number = next(line or 0 for start, end, line in code.co_lines() if start <= offset < end)
        text = linecache.getline(code.co_filename, number).strip()
        return (
            f'\n  File "{code.co_filename}", line {number}, in {code.co_name}\n    {text}'.rstrip()
        )

    def _count_uses(self, results: Sequence[Node]) -> None:
        pending, uses = list(results), self._uses
        while pending:
            node = pending.pop()
            if node.kind == TENSOR:
                node = self._twins.get(node) or self._find_twin(node)
            if node in uses:
                uses[node] += 1
                continue
            uses[node] = 1
            if node.kind == "top_k" and node.options["k"] == 1 and not node.options["smallest"]:
                self._argmaxes[node.source, (node.options["axis"],)] = node
            if node.source:
                pending.append(node.source)
            if not node.operands:
                continue
            for operand in node.operands.values():
                if type(operand) is Node:
                    pending.append(operand)
                elif type(operand) is list:
                    pending += operand

    def _find_twin(self, node: Node) -> Node:
        alike = self._tensors.setdefault((node.dtype, node.shape), [])
        for twin in alike:
            if twin.options[1] == node.options[1]:
                break
        else:
            alike.append(twin := node)
        self._twins[node] = twin
        return twin

    def _argmax_beside(self, node: Node) -> Node | None:
        """A step that finds the same values as this reduction, and so spares it its passes."""
        argmax = self._argmaxes.get((node.source, node.options["axes"]))
        is_maximum = node.options["reduction"] == "REDUCTION_MAX"
        return argmax if is_maximum and argmax and argmax.dtype == node.dtype else None

    def _add_as_view(self, node: Node, values: Node) -> None:
        if values not in self._steps:
            self._add(values)
        step = {"reshape": {"shape": node.shape}, "source": self._name(values)}
        self._steps[node], self._previous = step, node

    def _add(self, node: Node) -> None:
        options = node.options
        if node.operands:
            for field, each in node.operands.items():
                operand = self._operand(each)
                options = {**options, field: operand} if field else operand
        step = {node.kind: options}
        assert node.source
        source = node.source
        if source.kind == TENSOR:
            self._load(source := self._twins[source])
        if source is not self._previous:
            step["source"] = self._name(source)
        self._steps[node], self._previous = step, node

    def _operand(self, operand: Node | list[Node] | Message) -> Any:
        if isinstance(operand, dict):
            return operand
        if isinstance(operand, list):
            return [self._operand(each) for each in operand]
        node = self._twins.get(operand, operand)
        if node.kind == TENSOR and self._uses[node] == 1 and node not in self._names:
            return {"tensor": node.options[0]}
        return {"source": self._name(node)}

    def _load(self, node: Node) -> None:
        if node not in self._steps and node not in self._names:
            self._steps[node], self._previous = {"load": {"tensor": node.options[0]}}, node

    def _name(self, node: Node) -> str:
        if node.kind == PART:
            assert node.source
            return f"{self._name(node.source)}{node.options}"
        if node.kind == TENSOR:
            self._load(node := self._twins[node])
        if node not in self._names:
            self._steps[node]["name"] = self._names[node] = f"v{len(self._names)}"
        return self._names[node]
