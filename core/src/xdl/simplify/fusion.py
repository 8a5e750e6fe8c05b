"""Folds BatchNormalization and activations into the operator before them."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping

import numpy as np

from xdl.ir import Graph, Node, Value

_TAKES_CLAMP = {"Conv", "Gemm", "MatMul", "Add", "Sub", "Mul", "BatchNormalization"}


def fuse(graph: Graph, placement: Mapping[Node, Hashable]) -> None:
    """Fuse float nodes with their producers, but never two that are placed differently."""
    outputs = set(graph.outputs)
    remaining = []
    for node in graph.nodes:
        absorb = _FUSIONS.get(node.kind)
        producer = _exclusive_producer(node, outputs) if absorb else None
        if (
            absorb
            and producer
            and placement[producer] == placement[node]
            and absorb(producer, node)
        ):
            results = node.outputs
            producer.sources += node.sources
            node.detach()
            producer.outputs = results
        else:
            remaining.append(node)
    graph.nodes = remaining


def activation_bounds(node: Node) -> tuple[float, float] | None:
    """Return the bounds of a Relu, or of a Clip with constant bounds in order."""
    if node.clamp is not None or node.kind not in ("Relu", "Clip"):
        return None
    if node.kind == "Relu":
        return 0.0, math.inf
    bounds = [-math.inf, math.inf]
    for position, value in enumerate(node.inputs[1:3]):
        if value is None:
            continue
        if value.data is None or value.data.size != 1 or value.quantization:
            return None
        bounds[position] = float(value.data.item())
    return (bounds[0], bounds[1]) if bounds[0] <= bounds[1] else None


def _exclusive_producer(node: Node, outputs: set[Value]) -> Node | None:
    value = node.input(0)
    producer = value.producer
    if producer is None or len(value.consumers) > 1 or value in outputs:
        return None
    if value.dtype != np.float32 or node.is_quantized or producer.is_quantized:
        return None
    return producer if node.is_static and producer.clamp is None else None


def _absorb_activation(producer: Node, activation: Node) -> bool:
    bounds = activation_bounds(activation)
    if bounds is None or producer.kind not in _TAKES_CLAMP:
        return False
    producer.clamp = bounds
    return True


def _absorb_batch_normalization(convolution: Node, normalization: Node) -> bool:
    if convolution.kind != "Conv":
        return False
    if convolution.attributes["layout"] != normalization.attributes["layout"]:
        return False
    parameters = (*normalization.operands[1:], *convolution.operands[1:])
    arrays = [value.data.astype(np.float64) for value in parameters if value.data is not None]
    if len(arrays) < len(parameters):
        return False
    scale, offset, mean, variance, weights, *bias = arrays
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + normalization.attributes["epsilon"])
        weights = (weights * factor.reshape(-1, *[1] * (weights.ndim - 1))).astype(np.float32)
        offset = (offset + ((bias[0] if bias else 0) - mean) * factor).astype(np.float32)
    convolution.inputs = (
        convolution.input(0),
        Value.constant(convolution.input(1).name, weights),
        Value.constant(normalization.input(2).name, offset),
    )
    convolution.clamp = normalization.clamp
    return True


_FUSIONS: dict[str, Callable[[Node, Node], bool]] = {
    "BatchNormalization": _absorb_batch_normalization,
    "Relu": _absorb_activation,
    "Clip": _absorb_activation,
}
