"""Joins the emulator's integer graphs and the CPU's nodes into one graph, in QDQ's usual form."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np

import xdl
from xdl.ir import Graph, Node, Quantization, Source, Value
from xdl.plugin import Array, Insides
from xdl_ti_handoff.options import TIDL
from xdl_ti_handoff.qdq.scales import match_multipliers

_BIAS_BITS = 30
_EPSILON = 2.0**-16
"""A BatchNormalization's, which with a variance of 1 less this divides by exactly 1."""


def quantized_model(plan: xdl.Plan, *, may_move_scales: bool) -> Graph:
    """Return the whole model of a session's plan, with its TIDL partitions as calibrated."""
    model = plan.graph
    values: dict[Value, Value] = {}
    nodes: list[Node] = []
    inputs = _copies(model.inputs, values)
    for partition in plan.partitions:
        if partition.backend != TIDL:
            nodes += [_copy(node, values) for node in partition.nodes]
            continue
        shown = _insides(partition)
        inner = dict(zip(shown.graph.inputs, _copies(partition.inputs, values), strict=True))
        inner.update(zip(shown.graph.outputs, _copies(partition.outputs, values), strict=True))
        layers = [_copy(node, inner) for node in shown.graph.nodes]
        tensors = {name: inner[value] for name, value in shown.tensors.items() if value in inner}
        _name_conversions(layers, tensors, partition)
        # A model that came quantized keeps its author's scales.
        if may_move_scales and not any(node.is_quantized for node in partition.nodes):
            match_multipliers(layers, set(_copies(partition.outputs, values)))
        _standardise(layers, partition)
        nodes += layers
    outputs = _copies(model.outputs, values)
    return dataclasses.replace(model, inputs=inputs, outputs=outputs, nodes=nodes, resizable={})


def _insides(partition: xdl.Partition) -> Insides:
    shown = partition.compiled.executable.insides() if partition.compiled else None
    if shown is None:
        cause = f"{partition.executor} does not show its quantization"
        raise xdl.UsageError(cause, "Export from the emulator: leave --executor out.")
    return shown


def _copies(originals: Iterable[Value], known: dict[Value, Value]) -> list[Value]:
    return [known.setdefault(value, value.copy()) for value in originals]


def _copy(node: Node, known: dict[Value, Value]) -> Node:
    inputs = [value and known.setdefault(value, value.copy()) for value in node.inputs]
    return node.copy(inputs, _copies(node.outputs, known))


def _name_conversions(
    layers: list[Node], tensors: Mapping[str, Value], partition: xdl.Partition
) -> None:
    """The emulator's lone Relu or Clip is a nameless change of format. It gets its name back."""
    named = {source for node in layers for source in node.sources}
    own = {source for node in partition.nodes for source in node.sources}
    for original in partition.nodes:
        result = tensors.get(original.outputs[0].name)
        heir = result.producer if result else None
        if heir and heir.source not in own and original.source not in named:
            heir.sources = original.sources
    for node in layers:
        if node.source not in own:
            # By default it has its tensor's name, which may be that of a node too.
            node.sources = (Source("xdl", node.op, f"{node.outputs[0].name}/{node.op}"),)


def _standardise(layers: list[Node], partition: xdl.Partition) -> None:
    kinds = {node.outputs[0].name: node.kind for node in partition.nodes}
    own = {source for node in partition.nodes for source in node.sources}
    for node in layers:
        # Otherwise the writer states it, by reading a tensor with another scale than it has.
        node.arithmetic = dataclasses.replace(node.arithmetic, output=None, inputs=())
        if node.kind == "Concat":
            node.inputs = [_before_rescaling(value, own) for value in node.operands]
        elif node.kind == "Conv" and kinds.get(node.outputs[0].name) == "BatchNormalization":
            _restore_normalization(node)
    conversions = [_dequantize_bias(node) for node in layers if _has_wide_bias(node)]
    layers[:0] = conversions


def _before_rescaling(value: Value, own: set[Source]) -> Value:
    """In QDQ a Concat rescales its inputs itself, and runtimes merge a second pair inexactly."""
    node = value.producer
    if node is None or node.kind != "QuantizeLinear" or node.clamp or node.source in own:
        return value
    return node.input(0) if node.input(0).quantization else value


def _restore_normalization(node: Node) -> None:
    """The emulator's form, a depthwise convolution of one tap, is not one that TIDL takes."""
    gain, bias = _real(node.input(1)).ravel(), node.optional_input(2)
    parameters = {
        "scale": gain,
        "bias": _real(bias) if bias else np.zeros_like(gain),
        "mean": np.zeros_like(gain),
        "variance": np.full_like(gain, 1 - _EPSILON),
    }
    constants = (Value.constant(f"{node.name}/{role}", data) for role, data in parameters.items())
    node.inputs = [node.input(0), *constants]
    node.op = "BatchNormalization"
    node.attributes = {"layout": node.attributes["layout"], "epsilon": _EPSILON}


def _has_wide_bias(node: Node) -> bool:
    bias = node.optional_input(2)
    return bias is not None and bias.quantization is not None and bias.dtype == np.int64


def _dequantize_bias(layer: Node) -> Node:
    """DequantizeLinear takes no 64-bit bias, so that gets the coarser steps that 32 bits hold.

    It needs a node of its own, as a layer reads an integer bias in the accumulator's steps. It
    cannot be a float constant: ONNX Runtime would quantize that in those steps, and overflow.
    """
    bias = layer.input(2)
    integers = np.asarray(bias.data)
    step = np.exp2(np.maximum(np.frexp(integers)[1] - _BIAS_BITS, 0))
    scale = bias.quantization.scale if bias.quantization else 1
    narrow = np.rint(integers / step).astype(np.int32)
    stored = Value.constant(bias.name, narrow, Quantization(scale * step, 0, 0))
    real = Value(f"{bias.name}/real", np.dtype(np.float32), bias.shape)
    layer.inputs = [*layer.inputs[:2], real]
    source = Source("xdl", "DequantizeLinear", f"{layer.name}/bias")
    return Node("DequantizeLinear", [stored], [real], sources=[source])


def _real(constant: Value) -> Array:
    data = np.asarray(constant.data)
    return constant.quantization.dequantize(data) if constant.quantization else data
