"""Moves the parameters of QuantizeLinear and DequantizeLinear nodes onto their integer tensors.

In ONNX an integer tensor has no scale of its own: each node that meets it states one. The
tensor can carry one only if all of them agree, and nothing does arithmetic on the bare
integers. Otherwise the nodes keep their three inputs and their ONNX meaning.
"""

from __future__ import annotations

import numpy as np

from xdl.ir import Graph, Node, Quantization, Value
from xdl.plugin import Operators

_CONVERSIONS = ("QuantizeLinear", "DequantizeLinear")


def attach_quantization(graph: Graph, operators: Operators) -> None:
    """Turn three-input conversions into one-input ones between plain and quantized values."""
    visited: set[Value] = set()
    for node in graph.nodes:
        if node.kind not in _CONVERSIONS or (stated := _stated_quantization(node)) is None:
            continue
        integers = _integer_side(node)
        if integers.data is not None:
            node.inputs = [Value.constant(integers.name, integers.data, stated)]
            node.attributes = {}
        elif integers not in visited:
            family, conversions = _family(integers, operators)
            visited |= family
            agree = all(_stated_quantization(other) == stated for other in conversions)
            if agree and stated.axis is None:
                for value in family:
                    value.quantization = stated
                for conversion in conversions:
                    conversion.inputs = conversion.inputs[:1]
                    conversion.attributes = {}


def _integer_side(node: Node) -> Value:
    return node.outputs[0] if node.kind == "QuantizeLinear" else node.input(0)


def _family(start: Value, operators: Operators) -> tuple[set[Value], set[Node]]:
    """Return the tensors that hold the same integers as `start`, and the nodes that read them."""
    family, pending = {start}, [start]
    boundary: set[Node] = set()
    while pending:
        value = pending.pop()
        for node in (value.producer, *value.consumers):
            if node is None:
                continue
            moved = (node.input(0), *node.outputs) if operators[node.kind].moves_data else ()
            if value in moved and value not in node.inputs[1:]:
                pending += [other for other in moved if other not in family]
                family.update(moved)
            else:
                boundary.add(node)
    return family, boundary


def _stated_quantization(node: Node) -> Quantization | None:
    if node.kind not in _CONVERSIONS or not node.is_static or node.is_quantized:
        return None
    scale, zero_point = node.optional_input(1), node.optional_input(2)
    if scale is None or scale.data is None or (zero_point and zero_point.data is None):
        return None
    real = node.input(0) if node.kind == "QuantizeLinear" else node.outputs[0]
    if real.dtype != np.float32 or scale.data.ndim > 1 or node.attributes.get("block_size"):
        return None
    zero_points = 0 if zero_point is None or zero_point.data is None else zero_point.data
    integers = _integer_side(node)
    try:
        axis = node.attributes.get("axis", 1) % max(len(integers.static_shape), 1)
        quantization = Quantization(scale.data, zero_points, axis)
        quantization.check(integers.static_shape, integers.static_dtype)
    except ValueError:
        return None
    return quantization
