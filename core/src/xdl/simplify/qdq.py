"""Folds each dequantize-operator-quantize unit into one integer node, which nothing can cut."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from xdl.ir import Arithmetic, Graph, Node, Quantization, Rescale, Rounding, Source, Value
from xdl.plugin import Array, Operators
from xdl.simplify.fusion import activation_bounds
from xdl.simplify.qdq_tensors import attach_quantization

# The axis of the weights along which each operator's output channels lie.
_CHANNEL_AXIS: dict[str, Callable[[Node], int | None]] = {
    "Conv": lambda _: 0,
    "Gemm": lambda node: 0 if node.attributes["transB"] else 1,
    "MatMul": lambda node: len(node.input(1).static_shape) - 1 or None,
}


def fold_quantization(graph: Graph, operators: Operators) -> None:
    """Fold the units of a typed graph. The conversions that become unused are left for removal."""
    attach_quantization(graph, operators)
    outputs = set(graph.outputs)
    for node in graph.nodes:
        if node.outputs and node.is_static and not node.is_quantized:
            _fold_unit(node, operators, outputs)
    graph.nodes = [node for node in graph.nodes if node.outputs]


def _fold_unit(node: Node, operators: Operators, outputs: set[Value]) -> None:
    dequantizers = {
        value: value.producer
        for value in node.operands
        if value.producer and _is_conversion(value.producer, "DequantizeLinear")
    }
    variables = [value for value in node.operands if value.data is None]
    if not dequantizers or any(value not in dequantizers for value in variables):
        return
    chains = [_path_to_quantizer(value, operators, outputs) for value in node.outputs]
    if not all(chains):
        return
    inputs = [
        dequantizers[value].input(0) if value in dequantizers else value for value in node.inputs
    ]
    if node.kind in _CHANNEL_AXIS:
        weighted = _integer_product(node, inputs, chains[0][-1].outputs[0])
        if weighted is None:
            return
        inputs, node.arithmetic = weighted
    node.inputs = inputs
    for value, dequantizer in dequantizers.items():
        # A shared dequantizer is listed once: by itself if it survives, else by its last reader.
        if not value.consumers and value not in outputs:
            node.sources += _new_sources(node, dequantizer)
    for chain in chains:
        _absorb_quantizer(node, chain)


def _is_conversion(node: Node, kind: str) -> bool:
    if node.kind != kind or len(node.inputs) != 1:
        return False
    return (node.input(0).quantization is None) != (node.outputs[0].quantization is None)


def _path_to_quantizer(value: Value, operators: Operators, outputs: set[Value]) -> list[Node]:
    """Follow sole consumers to a quantizer, through what commutes with it. Empty if none."""
    path: list[Node] = []
    while len(value.consumers) == 1 and value not in outputs:
        (consumer,) = value.consumers
        if consumer.input(0) is not value or len(consumer.outputs) > 1 or not consumer.is_static:
            break
        if _is_conversion(consumer, "QuantizeLinear"):
            return [*path, consumer]
        producer = value.producer
        is_first = not path and producer and len(producer.outputs) == 1 and not producer.clamp
        if not (operators[consumer.kind].moves_data or (is_first and activation_bounds(consumer))):
            break
        path.append(consumer)
        value = consumer.outputs[0]
    return []


def _absorb_quantizer(node: Node, path: list[Node]) -> None:
    *between, quantizer = path
    if between and (bounds := activation_bounds(between[0])):
        node.clamp = bounds
        _merge(node, between.pop(0))
    result = quantizer.outputs[0]
    for mover in between:
        moved = mover.input(0)
        moved.quantization, moved.dtype = result.quantization, result.dtype
    _merge(between[-1] if between else node, quantizer)


def _merge(node: Node, follower: Node) -> None:
    """Make `node` produce the result of the node that follows it."""
    link, result = follower.input(0), follower.outputs[0]
    node.sources += _new_sources(node, follower)
    follower.detach()
    node.outputs = [result if value is link else value for value in node.outputs]


def _new_sources(node: Node, other: Node) -> tuple[Source, ...]:
    return tuple(source for source in other.sources if source not in node.sources)


def _integer_product(
    node: Node, inputs: list[Value | None], output: Value
) -> tuple[list[Value | None], Arithmetic] | None:
    """Return the operands and the rescale of an integer Conv, Gemm or MatMul, if it can be one."""
    data, weights, bias = (*inputs, None)[:3]
    if not (
        data and data.quantization and weights and weights.quantization and output.quantization
    ):
        return None
    if data.static_dtype.itemsize > 1 or weights.static_dtype.itemsize > 1:
        return None  # A 32-bit accumulator would overflow.
    if data.quantization.axis is not None:
        return None
    if weights.quantization.axis not in (None, _CHANNEL_AXIS[node.kind](node)):
        return None
    if node.attributes.get("alpha", 1) != 1 or node.attributes.get("beta", 1) != 1:
        return None
    scale = data.quantization.scale * weights.quantization.scale
    with np.errstate(over="ignore"):
        ratio = scale / output.quantization.scale
    if not np.all((scale > 0) & np.isfinite(ratio)):
        return None
    operands: list[Value | None] = [data, weights]
    if bias is not None:
        if (accumulated := _accumulator_bias(bias, scale)) is None:
            return None
        operands.append(accumulated)
    return operands, Arithmetic(output=Rescale.from_ratio(ratio, Rounding.HALF_EVEN))


def _accumulator_bias(bias: Value, scale: Array) -> Value | None:
    """Express a bias in the accumulator's units, as quantizers nearly always have already."""
    if bias.data is None or bias.data.ndim != 1 or scale.size not in (1, bias.data.size):
        return None
    real: Array = bias.data.astype(np.float64)
    if bias.quantization is not None:
        real = bias.quantization.centre(bias.data) * bias.quantization.scale.astype(np.float64)
    steps = np.rint(real / scale)
    if not np.all(np.abs(steps) < 2**30):
        return None
    return Value.constant(bias.name, steps.astype(np.int32), Quantization(scale, axis=0))
