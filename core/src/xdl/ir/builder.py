"""Builds graphs by hand, for rewrites, frontends and tests."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from xdl.ir.arithmetic import Arithmetic
from xdl.ir.graph import Graph, Node, Value
from xdl.ir.quantization import Quantization


class Builder:
    """Collects nodes. Their shapes and types are inferred when the graph is planned.

    builder = Builder()
    x = builder.input("x", (1, 8))
    graph = builder.graph(builder.add("Mul", builder.add("Relu", x), 0.5, name="y"))
    """

    def __init__(self, prefix: str = "") -> None:
        self.inputs: list[Value] = []
        self.nodes: list[Node] = []
        self._prefix = prefix

    def input(
        self,
        name: str,
        shape: Sequence[int | str | None] | None,
        dtype: DTypeLike = "float32",
        quantization: Quantization | None = None,
    ) -> Value:
        """Add an input of the graph."""
        sizes = None if shape is None else tuple(shape)
        self.inputs.append(Value(name, np.dtype(dtype), sizes, quantization))
        return self.inputs[-1]

    def constant(self, data: ArrayLike, quantization: Quantization | None = None) -> Value:
        """Make a constant. Python's floats become float32, and its integers int64."""
        array = np.asarray(data)
        if array.dtype == np.float64 and not isinstance(data, np.ndarray | np.generic):
            array = array.astype(np.float32)
        return Value.constant(f"{self._prefix}constant_{len(self.nodes)}", array, quantization)

    def add(
        self, kind: str, /, *inputs: Value | ArrayLike | None, name: str = "", **attributes: Any
    ) -> Value:
        """Add a node of one output, and return that. `kind` is "Op" or "domain:Op"."""
        result = Value(name or f"{self._prefix}{kind.rpartition(':')[2]}_{len(self.nodes)}")
        return self.add_node(kind, inputs, [result], attributes).outputs[0]

    def add_node(
        self,
        kind: str,
        inputs: Sequence[Value | ArrayLike | None],
        outputs: int | Sequence[Value],
        attributes: Mapping[str, Any] | None = None,
        *,
        clamp: tuple[float, float] | None = None,
        arithmetic: Arithmetic | None = None,
    ) -> Node:
        """Add any node: with a number of outputs, or with outputs that carry a quantization."""
        domain, _, op = kind.rpartition(":")
        if isinstance(outputs, int):
            outputs = [
                Value(f"{self._prefix}{op}_{len(self.nodes)}.{index}") for index in range(outputs)
            ]
        operands = [
            item if item is None or isinstance(item, Value) else self.constant(item)
            for item in inputs
        ]
        node = Node(
            op,
            operands,
            outputs,
            attributes,
            domain=domain,
            clamp=clamp,
            arithmetic=arithmetic or Arithmetic(),
        )
        self.nodes.append(node)
        return node

    def graph(self, *outputs: Value) -> Graph:
        """Return the graph that computes these values."""
        return Graph(list(self.inputs), list(outputs), list(self.nodes))
