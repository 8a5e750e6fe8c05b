"""Keeps ONNX Runtime from its kernels for uint8 by int8, which saturate at 16 bits on AVX2.

Its own `session.x64quantprecision` makes constant weights unsigned where the CPU needs that.
It overlooks variable ones, and fails to load a model in which two nodes share theirs.
"""

from __future__ import annotations

import numpy as np

from xdl.ir import Graph, Node, Quantization, Value

_MERGED = 8
"""Equal constants of up to so many elements become one in ONNX Runtime."""


def make_factors_unsigned(graph: Graph) -> None:
    """Give those products the same numbers as uint8."""
    shared = {value for value in graph.values() if len(value.consumers) > 1}
    nodes = []
    for node in graph.nodes:
        if node.kind == "MatMulInteger":
            node.inputs = tuple(map(_own_copy, node.inputs))
        factor = node.optional_input(1) if node.kind in ("Conv", "Gemm", "MatMul") else None
        if factor and (factor.data is None or factor in shared or factor.size <= _MERGED):
            nodes += _make_unsigned(node, factor)
        nodes.append(node)
    graph.nodes = nodes


def _own_copy(value: Value | None) -> Value | None:
    return value if value is None or value.data is None else value.copy()


def _make_unsigned(node: Node, factor: Value) -> list[Node]:
    """Return the nodes that must come before the product."""
    signed = factor.quantization
    if signed is None or factor.dtype != np.int8:
        return []
    shifted = Quantization(signed.scale, signed.zero_point + 128, signed.axis)
    unsigned = Value(f"{factor.name}/uint8", np.dtype(np.uint8), factor.shape, shifted)
    node.inputs = (node.inputs[0], unsigned, *node.inputs[2:])
    if factor.data is None:
        return [Node("QuantizeLinear", [factor], [unsigned])]
    unsigned.data = (factor.data.astype(np.int16) + 128).astype(np.uint8)
    return []
