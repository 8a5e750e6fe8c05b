"""A partition as an ONNX model."""

from __future__ import annotations

import xdl_onnx
from xdl.ir import Graph
from xdl.plugin import Context

# Every supported release of both runtimes reads it, and it has 16-bit quantized tensors.
OPSET = 21


def write_model(graph: Graph, context: Context, opset: int = OPSET) -> bytes:
    """Rename the inputs to x0, x1, ..., as the model's own names may be empty or repeat."""
    for prefix, values in (("y", graph.outputs), ("x", graph.inputs)):
        for position, value in enumerate(values):
            value.name = f"{prefix}{position}"
    return xdl_onnx.to_bytes(graph, opset=opset, operators=context.operators)
