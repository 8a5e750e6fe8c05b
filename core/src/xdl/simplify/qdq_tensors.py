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
    statements = {node: stated for node in graph.nodes if (stated := _stated_quantization(node))}
    visited: set[Value] = set()
    for node, stated in statements.items():
        if node.is_quantized:
            continue
        integers = _integer_side(node)
        if integers.data is not None:
            node.inputs = [Value.constant(integers.name, integers.data, stated)]
            node.attributes = {}
        elif integers not in visited:
            family, boundary = _family(integers, operators)
            # The greatest integer is the greatest real, so these readers mean the same on both.
            conversions = {other for other in boundary if not _only_ranks(other, family)}
            visited |= family
            agree = all(
                statements.get(other) == stated and _integer_side(other) in family
                for other in conversions
            )
            # Going through float32, as a quantized node may, would round wider integers.
            is_narrow = len(family) == 1 or integers.static_dtype.itemsize <= 2
            if agree and is_narrow and stated.axis is None:
                for value in family:
                    value.quantization = stated
                for conversion in conversions:
                    conversion.inputs = conversion.inputs[:1]
                    conversion.attributes = {}


def _only_ranks(node: Node, family: set[Value]) -> bool:
    if node.kind not in ("ArgMax", "ArgMin") or node.outputs[0] in family:
        return False
    return node.input(0).static_dtype.itemsize <= 2


def _integer_side(node: Node) -> Value:
    return node.outputs[0] if node.kind == "QuantizeLinear" else node.input(0)


def _family(start: Value, operators: Operators) -> tuple[set[Value], set[Node]]:
    """Return the tensors that hold the same integers as `start`, and the other nodes they meet."""
    family, pending = {start}, [start]
    moved_by: dict[Node, set[Value]] = {}
    boundary: set[Node] = set()
    while pending:
        value = pending.pop()
        for node in filter(None, (value.producer, *value.consumers)):
            is_new = node not in moved_by
            if is_new:
                moved_by[node] = _moved_values(node, operators)
            if value not in moved_by[node]:
                boundary.add(node)
            elif is_new:
                pending += moved_by[node] - family
                family |= moved_by[node]
    return family, boundary


def _moved_values(node: Node, operators: Operators) -> set[Value]:
    """Return a node's data inputs and outputs, if it copies elements without computing."""
    if node.kind == "Concat":
        return {*node.operands, *node.outputs}
    picks_nearest = (
        node.kind == "Resize"
        and node.attributes.get("mode") == "nearest"
        and node.attributes.get("coordinate_transformation_mode") != "tf_crop_and_resize"
    )
    if picks_nearest or operators[node.kind].moves_data:
        return {*node.operands[:1], *node.outputs} - set(node.inputs[1:])
    return set()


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
