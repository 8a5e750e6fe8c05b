"""Reductions and sorting. Positions are floats, as in MXNet."""

from __future__ import annotations

import math
from functools import partial

from xdl.ir import Value
from xdl_mxnet.mxnet_node import MxnetNode, Translator


def _reduce(kind: str, node: MxnetNode) -> Value:
    axes = [node.axis(axis) for axis in node.integers("axis", ())]
    if node.flag("exclude") or not axes:
        axes = [axis for axis in range(node.rank()) if axis not in axes]
    if not axes:
        return node.input()
    result = node.add(kind, node.input(), axes, keepdims=int(node.flag("keepdims")))
    return _at_least_a_vector(node, result, len(axes))


def _at_least_a_vector(node: MxnetNode, result: Value, reduced: int) -> Value:
    """MXNet 1 has no tensors without dimensions."""
    is_scalar = reduced == node.rank() and not node.flag("keepdims")
    return node.reshape(result, [1]) if is_scalar else result


def _norm(node: MxnetNode) -> Value:
    return _reduce(f"ReduceL{node.choice('ord', '2', '1')}", node)


def _position(kind: str, node: MxnetNode) -> Value:
    keeps = node.flag("keepdims")
    if node.has("axis"):
        found = node.add(kind, node.input(), axis=node.integer("axis"), keepdims=int(keeps))
        found = _at_least_a_vector(node, found, 1)
    else:
        found = node.add(kind, node.reshape(node.input(), [-1]), axis=0, keepdims=1)
        found = node.reshape(found, [1] * (node.rank() if keeps else 1))
    return node.cast(found, node.dtype())


def _sorted(node: MxnetNode, count: int, ascends: bool) -> tuple[Value, Value]:
    """Return the first values in order, and their positions. A count of 0 takes them all."""
    x, axis = node.input(), node.axis(node.integer("axis", -1))
    size = node.shape()[axis]
    if node.is_none("axis"):
        x, axis, size = node.reshape(x, [-1]), 0, math.prod(node.shape())
    attributes = {"axis": axis, "largest": int(not node.flag("is_ascend", ascends))}
    top = node.builder.add_node("TopK", [x, [count if count > 0 else size]], 2, attributes)
    return top.outputs[0], node.cast(top.outputs[1], node.stated_dtype())


def _top_k(node: MxnetNode) -> list[Value]:
    values, positions = _sorted(node, node.integer("k", 1), ascends=False)
    results = {"indices": [positions], "value": [values], "both": [values, positions]}
    return results[node.choice("ret_typ", *results)]


TABLE: dict[str, Translator] = {
    "sum sum_axis": partial(_reduce, "ReduceSum"),
    "mean": partial(_reduce, "ReduceMean"),
    "prod": partial(_reduce, "ReduceProd"),
    "max max_axis": partial(_reduce, "ReduceMax"),
    "min min_axis": partial(_reduce, "ReduceMin"),
    "norm": _norm,
    "argmax": partial(_position, "ArgMax"),
    "argmin": partial(_position, "ArgMin"),
    "topk": _top_k,
    "sort": lambda node: _sorted(node, 0, ascends=True)[0],
    "argsort": lambda node: _sorted(node, 0, ascends=True)[1],
}
