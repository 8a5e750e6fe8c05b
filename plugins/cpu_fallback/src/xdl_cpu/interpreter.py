"""Runs a graph on the operators' NumPy kernels alone."""

from __future__ import annotations

from collections.abc import Sequence

from xdl.ir import Graph
from xdl.plugin import Array, Executable, Operators, evaluate_graph
from xdl_cpu.memory import require_room_for_values


class Interpreter(Executable):
    executor = "this machine's CPU, on NumPy kernels"

    def __init__(self, graph: Graph, operators: Operators) -> None:
        require_room_for_values(graph)
        self._graph = graph
        self._operators = operators

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return evaluate_graph(self._graph, self._operators, inputs)
