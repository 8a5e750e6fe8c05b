"""Describes a layer by what it computes. Users' files hold these words, so they must not change."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from xdl.ir import Node, Value

# The attributes that shapes do not imply, each with the value that goes without saying.
_USUAL = {"layout": "NCHW", "group": 1, "strides": 1, "dilations": 1, "transA": 0, "transB": 0}


def describe_layer(nodes: Sequence[Node]) -> str:
    """Names, weights and scales play no part, so equal layers of any model share one entry."""
    return "; ".join(map(_describe_node, nodes))


def _describe_node(node: Node) -> str:
    # A third operand is a bias.
    words = [f"{node.kind} {_tensors(node.operands[:2])} -> {_tensors(node.outputs)}"]
    for name, usual in _USUAL.items():
        given = node.attributes.get(name)
        items = [] if given is None else np.ravel(given).tolist()
        if any(item != usual for item in items):
            words.append(f"{name} {'x'.join(map(str, items))}")
    if node.clamp is not None and node.clamp[1] < np.inf:
        words.append("capped")
    return ", ".join(words)


def _tensors(values: Iterable[Value]) -> str:
    return " ".join(
        f"{value.static_dtype.name}[{','.join(map(str, value.static_shape))}]" for value in values
    )
