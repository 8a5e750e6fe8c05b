"""From a TFLite file to a graph: read each operator, and translate it by the table."""

from __future__ import annotations

import struct
from pathlib import Path
from typing import Any

import numpy as np

from xdl import ModelError
from xdl.ir import CUSTOM_DOMAIN, Graph, Node, Source
from xdl_tflite.model_file import COPY_AGAIN, CUSTOM, ModelFile, integers, text
from xdl_tflite.tensors import Tensors
from xdl_tflite.tflite_node import TfliteNode
from xdl_tflite.translators import BUILTINS, CUSTOMS

_OMITTED = -1


def load_model(path: Path) -> Graph:
    try:
        file = ModelFile(path.read_bytes())
        return _translate_subgraph(file, file.subgraph(0))
    except (struct.error, IndexError, TypeError, ValueError, OverflowError) as error:
        # These are what the FlatBuffer accessors raise for an offset that leads nowhere.
        raise ModelError(f"The TFLite model '{path}' cannot be read", COPY_AGAIN) from error


def _translate_subgraph(file: ModelFile, subgraph: Any) -> Graph:
    tensors = Tensors(file, subgraph)
    # These come first, so that they keep their names where another tensor repeats one.
    inputs = [tensors[index] for index in integers(subgraph.InputsAsNumpy())]
    outputs = [tensors[index] for index in integers(subgraph.OutputsAsNumpy())]
    nodes = []
    for position in range(subgraph.OperatorsLength()):
        nodes += _translate(_read_operator(file, tensors, subgraph.Operators(position)))
    graph = Graph(inputs, outputs, nodes, text(subgraph.Name()))
    _fill_empty_constants(graph)
    return graph


def _read_operator(file: ModelFile, tensors: Tensors, operator: Any) -> TfliteNode:
    code, op = file.operator_code(operator)
    outputs = [tensors[index] for index in integers(operator.OutputsAsNumpy())]
    indices = integers(operator.InputsAsNumpy())
    inputs = [None if index == _OMITTED else tensors[index] for index in indices]
    options = file.custom_options(operator) if code == CUSTOM else file.builtin_options(operator)
    names = tuple(value.name for value in outputs)
    source = Source("tflite", op, names[0] if names else op, code, names)
    node = TfliteNode(source, inputs, outputs, options)
    for index in indices:
        if index != _OMITTED and tensors.is_variable(index):
            raise node.unsupported(f"keeps state in the variable tensor '{tensors[index].name}'")
    return node


def _translate(node: TfliteNode) -> list[Node]:
    source = node.source
    translator = (CUSTOMS if source.code == CUSTOM else BUILTINS).get(source.op)
    if translator is None:
        operands, results, options = node.inputs, node.outputs, node.options
        domain = CUSTOM_DOMAIN if source.code == CUSTOM else "tflite"
        return [Node(source.op, operands, results, options, domain=domain, sources=[source])]
    if not node.outputs:
        raise node.invalid("has no outputs")
    for value in (*node.inputs, *node.outputs):
        if value and value.quantization and value.static_dtype.itemsize > 1:
            cause = f"{node} has 16-bit quantized tensors (int16x8), which xdl does not support"
            raise ModelError(cause, "Convert the model to full int8, or to float.")
    try:
        translator(node)
    except ValueError as error:
        raise node.invalid(f"is invalid: {error}") from error
    return node.emitted


def _fill_empty_constants(graph: Graph) -> None:
    """A constant without elements has no buffer, so it looks like a tensor that nobody writes."""
    inputs = set(graph.inputs)
    for value in graph.values():
        if value.producer is None and value not in inputs and value.is_static and not value.size:
            value.data = np.zeros(value.static_shape, value.dtype)
