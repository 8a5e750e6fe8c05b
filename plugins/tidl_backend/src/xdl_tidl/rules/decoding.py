"""Finds a detector's decoding: all that follows its last layers with learned weights.

It turns offsets into pixels and joins them with scores, which no one 8-bit scale can hold.
"""

from __future__ import annotations

import numpy as np

from xdl.ir import Graph, Node, Value
from xdl_tidl.tensors import as_real, sole_consumer, variables

_PRODUCTS = frozenset({"Conv", "ConvTranspose", "DeformConv", "Gemm", "MatMul"})
_FOLDED = frozenset({"BatchNormalization", "Relu", "Clip"})
_FEWEST_BINS = 4
# Of a step, since the weights may be quantized.
_UNEVENNESS = 0.25


def decoding_nodes(graph: Graph) -> list[Node]:
    """Return the nodes that lead to no learned layer, and are no part of one."""
    outputs = frozenset(graph.outputs)
    network = {
        part for node in graph.nodes if _is_learned(node) for part in _layer_of(node, outputs)
    }
    for node in reversed(graph.nodes):
        if any(reader in network for value in node.outputs for reader in value.consumers):
            network.add(node)
    # One node of the model's file may be several here, and those are placed together.
    sources = {source for node in network for source in node.sources}
    return [node for node in graph.nodes if sources.isdisjoint(node.sources)]


def _is_learned(node: Node) -> bool:
    if node.kind not in _PRODUCTS:
        return False
    weights = next((value for value in node.operands[:2] if value.data is not None), None)
    return weights is not None and not _counts_bins(weights)


def _counts_bins(weights: Value) -> bool:
    """Tell whether the weights are 0, 1, 2 and so on, which take a distribution's mean (DFL)."""
    if weights.data is None or not _FEWEST_BINS <= weights.size == max(weights.static_shape):
        return False
    steps = np.diff(as_real(weights, weights.data).ravel())
    return bool(steps.mean() > 0 and np.allclose(steps, steps.mean(), rtol=_UNEVENNESS, atol=0))


def _layer_of(product: Node, outputs: frozenset[Value]) -> list[Node]:
    """Return a product with the bias, normalization and activation that are folded into it."""
    nodes = [product]
    while follower := sole_consumer(nodes[-1].outputs[0], outputs):
        is_bias = nodes[-1].kind == "MatMul" and follower.kind == "Add"
        if len(variables(follower)) != 1 or not (is_bias or follower.kind in _FOLDED):
            break
        nodes.append(follower)
    return nodes
