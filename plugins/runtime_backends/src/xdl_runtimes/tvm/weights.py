"""TVM computes a quantized node in float32, and would convert its weights on every run."""

from __future__ import annotations

import functools

from xdl.ir import Graph, Value


def dequantize_weights(graph: Graph) -> None:
    """Give the products their constant operands as real numbers."""

    @functools.cache
    def real(value: Value | None) -> Value | None:
        if value is None or value.data is None or value.quantization is None:
            return value
        return Value.constant(value.name, value.quantization.dequantize(value.data))

    for node in graph.nodes:
        if node.kind in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
            node.inputs = tuple(map(real, node.inputs))
