"""What can be told of a model's inputs. The files seldom state their shapes."""

from __future__ import annotations

import numpy as np

from xdl.ir import Graph, Node, Shape, Value
from xdl_mxnet.mxnet_node import MxnetNode, require
from xdl_mxnet.parameters import TYPES
from xdl_mxnet.symbol import SymbolNode

_PLANES = {1: ("width",), 2: ("height", "width"), 3: ("depth", "height", "width")}
_KEEP_AXES = {"Add", "Sub", "Mul", "Div", "Cast", "Clip", "BatchNormalization", "Pad", "Transpose"}


def declare_input(node: SymbolNode) -> Value:
    """Return an input with the shape and the type that its variable states, if any."""
    stated = MxnetNode(node.op, node.name, node.attributes, [])
    # MXNet's unknown type is -1, and its unknown size 0 or -1.
    type_number = max(stated.integer("__dtype__", 0), 0)
    require(type_number < len(TYPES), f"its type {type_number} is not one that xdl reads")
    shape = tuple(size if size > 0 else None for size in stated.integers("__shape__", ()))
    return Value(node.name, np.dtype(TYPES[type_number]), shape or None)


def infer_input_shapes(graph: Graph) -> None:
    """Give the inputs without a shape the rank and the channels of their first convolution."""
    shapes: dict[Value, Shape] = {}
    for node in reversed(graph.nodes):
        if node.kind == "Conv":
            shape = _convolved_shape(node)
        else:
            shape = _shape_before(node, shapes.get(node.outputs[0]))
        if shape is not None:
            shapes[node.input(0)] = shape
    for value in graph.inputs:
        if value.shape is None and value in shapes:
            # Two inputs need not be of one size, so their symbols differ.
            prefix = f"{value.name}_" if len(graph.inputs) > 1 else ""
            sizes = shapes[value]
            value.shape = tuple(prefix + size if isinstance(size, str) else size for size in sizes)


def _convolved_shape(node: Node) -> Shape | None:
    weights = node.input(1).data
    if weights is None or weights.ndim - 2 not in _PLANES:
        return None
    channels, plane = weights.shape[1] * node.attributes["group"], _PLANES[weights.ndim - 2]
    return ("batch", channels, *plane)


def _shape_before(node: Node, after: Shape | None) -> Shape | None:
    """Carry a shape back through the preprocessing that models have built in."""
    if after is None or node.kind not in _KEEP_AXES:
        return None
    if node.kind != "Transpose":
        return after
    order = node.attributes.get("perm", ())
    if sorted(order) != list(range(len(after))):
        return None
    return tuple(after[order.index(axis)] for axis in range(len(after)))
