"""Quantizes a float model well enough to time it, with the ranges that one feed shows.

It writes the QuantizeLinear and DequantizeLinear nodes that a quantizer would, and the core folds
them as it does any model's.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

import xdl
from xdl.ir import Graph, Node, Quantization, Value
from xdl.plugin import Array, Request

_WEIGHTED = ("Conv", "Gemm", "MatMul")
# Quantizers give the results of these the scale of their first input.
_KEEP_SCALE = {
    *("DepthToSpace", "Expand", "Flatten", "Gather", "MaxPool", "Reshape"),
    *("Slice", "SpaceToDepth", "Split", "Squeeze", "Transpose", "Unsqueeze"),
}
# A tensor that reaches further is a mask, which 8 bits would wipe out.
_LARGEST = 1e6
_LEAST_WIDTH = 1e-6
# A channel with a finer scale than this share of the coarsest could not hold its bias.
_FINEST_CHANNEL = 1e-3


def quantize_request(request: Request, feed: Mapping[str, Array]) -> None:
    """Replace a request's model by one of 8-bit layers between the same inputs and outputs."""
    if request.is_bundle:
        raise xdl.UsageError("--synthetic cannot change a bundle", "Give the source model.")
    # Planning folds normalizations and activations into their layers, as quantizers do.
    graph = xdl.plan(request.graph, plugins=request.plugins).graph.copy()
    if any(node.is_quantized for node in graph.nodes):
        raise xdl.UsageError(f"'{request.path}' is quantized already", "Leave --synthetic out.")
    scales = _measure(graph, feed, request.plugins)
    if not scales:
        cause = f"'{request.path}' has no float32 tensors of known shapes to quantize"
        raise xdl.UsageError(cause, "Leave --synthetic out.")
    _share_scales(graph, scales)
    _insert_conversions(graph, scales)
    request.graph = graph
    folded = xdl.load(graph, plugins=request.plugins, simplify=True)
    weighted = [node for node in folded.nodes if node.kind in _WEIGHTED]
    count = sum(node.arithmetic.output is not None for node in weighted)
    request.notes.append(
        f"--synthetic: {count} of {len(weighted)} convolutions and matrix products are int8, with "
        "the ranges of one input. This shows their time, and nothing of their accuracy."
    )


def _measure(
    graph: Graph, feed: Mapping[str, Array], plugins: Sequence[object]
) -> dict[Value, Quantization]:
    """Run once, and return a quantization for each float tensor that can have one."""
    probe, by_name = graph.copy(), {}
    for number, (value, copy) in enumerate(zip(graph.values(), probe.values(), strict=True)):
        if value.data is None and value.is_static and value.dtype == np.float32 and value.size:
            seen = Value(f"probe {number}")
            probe.nodes.append(Node("Identity", [copy], [seen]))
            probe.outputs.insert(0, seen)
            by_name[seen.name] = value
    results = xdl.Session(probe, options={"cpu:kernels": "reference"}, plugins=plugins).run(feed)
    scales = {}
    for name, value in by_name.items():
        low, high = float(results[name].min(initial=0)), float(results[name].max(initial=0))
        if high - low < _LARGEST:
            scale = max(high - low, _LEAST_WIDTH) / 255
            scales[value] = Quantization(scale, round(-low / scale) - 128)
    return scales


def _share_scales(graph: Graph, scales: dict[Value, Quantization]) -> None:
    """Let data move without being rescaled."""
    for node in reversed(graph.nodes):
        if node.kind == "Concat" and (joined := scales.get(node.outputs[0])):
            scales.update({value: joined for value in node.operands if value in scales})
        elif node.kind in _KEEP_SCALE and (moved := scales.get(node.outputs[0])):
            source = node.input(0)
            if source in scales and len(source.consumers) == len(node.outputs) == 1:
                scales[source] = moved
    for node in graph.nodes:
        if node.kind in _KEEP_SCALE and (kept := scales.get(node.input(0))):
            scales.update({value: kept for value in node.outputs if value in scales})


def _insert_conversions(graph: Graph, scales: Mapping[Value, Quantization]) -> None:
    nodes: list[Node] = []
    rounded: dict[Value | None, Value] = {}

    def dequantized(integers: Value, like: Value) -> Value:
        real = Value(like.name, like.dtype, like.shape, layout=like.layout)
        nodes.append(Node("DequantizeLinear", [integers], [real]))
        return real

    def convert(values: Sequence[Value]) -> None:
        for value in filter(scales.__contains__, values):
            integers = Value(value.name, np.dtype(np.int8), value.shape, scales[value])
            nodes.append(Node("QuantizeLinear", [value], [integers]))
            rounded[value] = dequantized(integers, value)

    convert(graph.inputs)
    for node in graph.nodes:
        inputs = [rounded.get(value, value) for value in node.inputs]
        is_weighted = node.kind in _WEIGHTED and node.input(0) in scales
        if is_weighted and (weights := _quantized_weights(node)):
            inputs[1] = dequantized(weights, node.input(1))
        node.inputs = inputs
        nodes.append(node)
        convert(node.outputs)
    graph.nodes = nodes
    graph.outputs = [rounded.get(value, value) for value in graph.outputs]


def _quantized_weights(node: Node) -> Value | None:
    """Return constant weights as symmetric int8, with a scale for each output channel."""
    data = node.input(1).data
    if data is None or data.ndim < 2 or not data.size or not np.isfinite(data).all():
        return None
    axis = 0 if node.kind == "Conv" or node.attributes.get("transB") else data.ndim - 1
    reach = np.abs(data).max(axis=tuple(other for other in range(data.ndim) if other != axis))
    finest = max(float(reach.max()) * _FINEST_CHANNEL, _LEAST_WIDTH)
    quantization = Quantization(np.maximum(reach, finest) / 127, axis=axis)
    return Value.constant(node.input(1).name, quantization.quantize(data, np.int8), quantization)
