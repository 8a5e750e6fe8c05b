"""Folds activations, and scales and offsets for each channel, into the operator before them."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping

import numpy as np

from xdl.ir import Graph, Node, Source, Value
from xdl.plugin import Array
from xdl.plugin.constants import UNSHARED, SharedConstants

_TAKES_CLAMP = {"Conv", "Gemm", "MatMul", "Add", "Sub", "Mul", "BatchNormalization"}


def fuse(
    graph: Graph, placement: Mapping[Node, Hashable], constants: SharedConstants = UNSHARED
) -> None:
    """Fuse float nodes with their producers, but never two that are placed differently."""
    outputs = set(graph.outputs)
    absorbed: dict[Node, list[Source]] = {}
    for node in graph.nodes:
        absorb = _FUSIONS.get(node.kind)
        producer = _exclusive_producer(node, outputs) if absorb else None
        if not absorb or not producer or placement[producer] != placement[node]:
            continue
        if absorb(producer, node, constants):
            absorbed.setdefault(producer, []).extend(node.sources)
            results = node.outputs
            node.detach()
            producer.outputs = results
    for producer, sources in absorbed.items():
        producer.sources = tuple(dict.fromkeys((*producer.sources, *sources)))
    graph.nodes = [node for node in graph.nodes if node.outputs]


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
    """Return the producer of a float node's one variable, if nothing else needs that value."""
    variables = [value for value in node.operands if value.data is None]
    if len(variables) != 1:
        return None
    value, producer = variables[0], variables[0].producer
    if producer is None or producer.kind not in _TAKES_CLAMP or producer.clamp is not None:
        return None
    if len(value.consumers) > 1 or value in outputs or value.dtype != np.float32:
        return None
    is_plain = node.is_static and not node.is_quantized and not producer.is_quantized
    return producer if is_plain and node.outputs[0].shape == value.shape else None


def _absorb_activation(producer: Node, activation: Node, _: SharedConstants) -> bool:
    producer.clamp = activation_bounds(activation)
    return producer.clamp is not None


def _absorb_batch_normalization(
    producer: Node, normalization: Node, constants: SharedConstants
) -> bool:
    parameters = [value.data for value in normalization.operands[1:] if value.data is not None]
    axis = _channel_axis(normalization)
    if len(parameters) != 4 or axis != _channel_axis(producer):
        return False
    scale, offset, mean, variance = (array.astype(np.float64) for array in parameters)
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + normalization.attributes["epsilon"])
        return _absorb_affine(producer, normalization, factor, offset - mean * factor, constants)


def _absorb_arithmetic(producer: Node, node: Node, constants: SharedConstants) -> bool:
    (constant,) = (value.data for value in node.operands if value.data is not None)
    sizes = (1,) * (len(node.outputs[0].static_shape) - constant.ndim) + constant.shape
    axis = _channel_axis(producer)
    if axis is None or constant.size != sizes[axis]:
        return False
    by_channel = constant.ravel().astype(np.float64)
    factor, offset = (by_channel, np.zeros(1)) if node.kind == "Mul" else (np.ones(1), by_channel)
    return _absorb_affine(producer, node, factor, offset, constants)


def _channel_axis(node: Node) -> int | None:
    if node.kind not in ("Conv", "Gemm", "BatchNormalization"):
        return None
    is_last = node.attributes.get("layout") == "NHWC"
    return len(node.outputs[0].static_shape) - 1 if is_last else 1


def _absorb_affine(
    producer: Node, follower: Node, factor: Array, offset: Array, constants: SharedConstants
) -> bool:
    """Make a Conv or Gemm compute `factor * result + offset`, channel by channel."""
    if producer.kind not in ("Conv", "Gemm") or producer.attributes.get("beta", 1) != 1:
        return False
    weights, bias = producer.input(1), producer.optional_input(2)
    offsets = np.zeros(1) if bias is None else bias.data
    if weights.data is None or offsets is None or offsets.ndim > 1:
        return False
    axis = 0 if producer.attributes.get("transB", True) else 1
    along = [-1 if index == axis else 1 for index in range(weights.data.ndim)]
    with np.errstate(all="ignore"):
        operands = weights.data, factor.astype(np.float32).reshape(along)
        # The factors are new each time, and may be too many to be known by their contents.
        scaled = constants.derive(
            lambda: np.multiply(*operands), "scaled", weights.data, along, factor.tobytes()
        )
        offsets = (np.zeros(scaled.shape[axis]) + offsets * factor + offset).astype(np.float32)
    if not (np.isfinite(scaled).all() and np.isfinite(offsets).all()):
        return False  # An infinite weight would make NaN of every zero that it meets.
    producer.inputs = (
        producer.input(0),
        Value.constant(weights.name, scaled),
        Value.constant(bias.name if bias else f"{weights.name}:bias", offsets),
    )
    producer.clamp = follower.clamp
    return True


_FUSIONS: dict[str, Callable[[Node, Node, SharedConstants], bool]] = {
    "BatchNormalization": _absorb_batch_normalization,
    "Mul": _absorb_arithmetic,
    "Add": _absorb_arithmetic,
    "Relu": _absorb_activation,
    "Clip": _absorb_activation,
}
