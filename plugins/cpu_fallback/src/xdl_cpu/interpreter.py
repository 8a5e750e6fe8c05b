"""Runs a graph on the operators' NumPy kernels alone."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xdl.ir import Graph, Node, Value
from xdl.plugin import Array, Executable, Operators, evaluate


class Interpreter(Executable):
    executor = "this machine's CPU, on NumPy kernels"

    def __init__(self, graph: Graph, operators: Operators) -> None:
        self._graph = graph
        self._operators = operators
        self._last_reader: dict[Value, Node | None] = {
            value: node for node in graph.nodes for value in node.operands
        }
        self._last_reader.update(dict.fromkeys(graph.outputs))

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        values = dict(zip(self._graph.inputs, inputs, strict=True))
        for node in self._graph.nodes:
            operands = [values.get(value, value.data) if value else None for value in node.inputs]
            results = evaluate(node, self._operators[node.kind], operands)
            values.update(zip(node.outputs, results, strict=True))
            for value in node.operands:
                if self._last_reader[value] is node:
                    values.pop(value, None)
        return [np.array(values.get(value, value.data), order="C") for value in self._graph.outputs]
