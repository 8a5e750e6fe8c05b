"""Folds each dequantize-operator-quantize unit into one integer node, which nothing can cut."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from xdl.ir import Arithmetic, Graph, Node, Quantization, Rescale, Rounding, Value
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
        if _is_conversion(node, "QuantizeLinear"):
            # Straight after a dequantizer, it is a unit by itself: a change of scale.
            _absorb_dequantizers(node, _integer_inputs(node), outputs)
        elif node.outputs and node.is_static and not node.is_quantized:
            _fold_unit(node, operators, outputs)
    graph.nodes = [node for node in graph.nodes if node.outputs]


def _fold_unit(node: Node, operators: Operators, outputs: set[Value]) -> None:
    inputs = _integer_inputs(node)
    operands = [value for value in inputs if value is not None]
    if not any(value.quantization for value in operands):
        return
    if any(value.data is None and value.static_dtype.kind == "f" for value in operands):
        return
    paths = [_path_to_quantizer(value, operators, outputs) for value in node.outputs]
    if not all(paths):
        return
    if node.kind in _CHANNEL_AXIS and (output := paths[0][-1].outputs[0].quantization):
        weighted = _integer_product(node, inputs, output)
        if weighted is None:
            return
        inputs, node.arithmetic = weighted
    _absorb_dequantizers(node, inputs, outputs)
    _absorb_quantizers(node, paths)


def _integer_inputs(node: Node) -> list[Value | None]:
    """Return a node's inputs, each taken from before its dequantizer if it has one."""
    return [
        value.producer.input(0)
        if value and value.producer and _is_conversion(value.producer, "DequantizeLinear")
        else value
        for value in node.inputs
    ]


def _absorb_dequantizers(node: Node, inputs: list[Value | None], outputs: set[Value]) -> None:
    before, node.inputs = node.operands, inputs
    # A shared dequantizer is listed once: by itself if it survives, else by its last reader.
    unused = [value for value in before if not value.consumers and value not in outputs]
    _add_sources(node, [value.producer for value in unused if value.producer])


def _is_conversion(node: Node, kind: str) -> bool:
    """Tell whether a node is a plain conversion, with ONNX's rounding and nothing fused."""
    if node.kind != kind or len(node.inputs) != 1 or node.clamp is not None:
        return False
    before, after = node.input(0).quantization, node.outputs[0].quantization
    if kind == "DequantizeLinear":
        return before is not None and after is None
    is_plain = vars(node.arithmetic) == vars(Arithmetic())
    return is_plain and before is None and after is not None and after.axis is None


def _path_to_quantizer(value: Value, operators: Operators, outputs: set[Value]) -> list[Node]:
    """Follow sole consumers to a quantizer, through what commutes with it. Empty if none."""
    path: list[Node] = []
    while len(value.consumers) == 1 and value not in outputs:
        (consumer,) = value.consumers
        if consumer.input(0) is not value or len(consumer.outputs) > 1 or not consumer.is_static:
            break
        if _is_conversion(consumer, "QuantizeLinear"):
            return [*path, consumer]
        if not (operators[consumer.kind].moves_data or activation_bounds(consumer)):
            break
        path.append(consumer)
        value = consumer.outputs[0]
    return []


def _absorb_quantizers(node: Node, paths: list[list[Node]]) -> None:
    """Make the node, and whatever lies between it and its quantizers, produce integers."""
    results, absorbed = list(node.outputs), []
    if len(paths) == 1 and node.clamp is None and (bounds := activation_bounds(paths[0][0])):
        node.clamp = bounds
        absorbed.append(paths[0].pop(0))
        results = list(absorbed[0].outputs)
    for position, (*between, quantizer) in enumerate(paths):
        integers = quantizer.outputs[0]
        for mover in between:
            moved = mover.input(0)
            moved.quantization, moved.dtype = integers.quantization, integers.dtype
        if between:
            _add_sources(between[-1], [quantizer])
            quantizer.detach()
            between[-1].outputs = [integers]
        else:
            absorbed.append(quantizer)
            results[position] = integers
    _add_sources(node, absorbed)
    for other in absorbed:
        other.detach()
    node.outputs = results


def _add_sources(node: Node, others: list[Node]) -> None:
    sources = (source for each in (node, *others) for source in each.sources)
    node.sources = tuple(dict.fromkeys(sources))


def _integer_product(
    node: Node, inputs: list[Value | None], output: Quantization
) -> tuple[list[Value | None], Arithmetic] | None:
    """Return the operands and the rescale of an integer Conv, Gemm or MatMul, if it can be one."""
    data, weights, bias = (*inputs, None)[:3]
    if not (data and data.quantization and weights and weights.quantization):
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
        ratio = scale / output.scale
    if not np.all((scale > 0) & np.isfinite(ratio)):
        return None
    operands: list[Value | None] = [data, weights]
    if bias is not None:
        if (accumulated := _accumulator_bias(bias, scale, ratio)) is None:
            return None
        operands.append(accumulated)
    return operands, Arithmetic(output=Rescale.from_ratio(ratio, Rounding.HALF_EVEN))


def _accumulator_bias(bias: Value, scale: Array, ratio: Array) -> Value | None:
    """Express a bias in the accumulator's units, as quantizers nearly always have already."""
    if bias.data is None or bias.data.ndim != 1 or scale.size not in (1, bias.data.size):
        return None
    real: Array = bias.data.astype(np.float64)
    if bias.quantization is not None:
        real = bias.quantization.centre(bias.data) * bias.quantization.scale.astype(np.float64)
    # An int32 bias is as the model's author made it; another must leave room for the products.
    limit = 2**31 - 1 if bias.dtype == np.int32 else 2**30
    steps = np.clip(np.rint(real / scale), -limit, limit)
    if not np.all(np.abs(steps - real / scale) * ratio < 0.25):
        return None  # The output would show the difference.
    return Value.constant(bias.name, steps.astype(np.int32), Quantization(scale, axis=0))
