"""From an ONNX file to a graph: parse it, name its nodes, and translate each by the table."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from onnx import GraphProto, ModelProto, NodeProto, defs

from xdl import ModelError
from xdl.ir import Graph, Node, Source
from xdl_onnx.onnx_node import OnnxNode
from xdl_onnx.schemas import check_against_schema
from xdl_onnx.scope import Scope
from xdl_onnx.tensors import text
from xdl_onnx.translators import TRANSLATORS

OLDEST_OPSET = 7


def load_model(path: Path) -> Graph:
    model = _parse(path)
    return _translate_graph(model.graph, _opsets(model), path.parent)


def _parse(path: Path) -> ModelProto:
    model = ModelProto()
    cause, remedy = f"The ONNX model '{path}' is truncated or damaged", "Copy or export it again."
    contents = path.read_bytes()
    try:
        model.ParseFromString(contents)
    except Exception as error:  # Protobuf's parsers differ in what they raise.
        raise ModelError(cause, remedy) from error
    # A file that is cut between two fields still parses.
    if not model.HasField("graph"):
        raise ModelError(f"{cause}: it has no graph", remedy)
    if not model.opset_import:
        raise ModelError(f"{cause}: it names no opset", remedy)
    return model


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else text(name)


def _opsets(model: ModelProto) -> dict[str, int]:
    opsets = {_domain(entry.domain): entry.version for entry in model.opset_import}
    version, newest = opsets.get("", OLDEST_OPSET), defs.onnx_opset_version()
    if version < OLDEST_OPSET:
        raise ModelError(
            f"The model has opset {version}, and xdl reads {OLDEST_OPSET} to {newest}",
            "Convert it with onnx.version_converter, or export it again.",
        )
    if version > newest:
        raise ModelError(
            f"The model has opset {version}, and the installed onnx package knows up to {newest}",
            "Upgrade onnx, or export the model with an older opset.",
        )
    return opsets


def _translate_graph(graph: GraphProto, opsets: Mapping[str, int], folder: Path) -> Graph:
    scope = Scope(graph, folder)
    inputs = scope.inputs()
    named = zip(graph.node, _unique_names(graph.node), strict=True)
    nodes = []
    # Constants go first, so that translators see their data whatever the file's order is.
    for proto, name in sorted(named, key=lambda pair: pair[0].op_type != "Constant"):
        source = Source("onnx", text(proto.op_type), name, outputs=tuple(map(text, proto.output)))
        nodes += _translate_node(proto, source, opsets, scope)
    return Graph(inputs, scope.outputs(), nodes, text(graph.name))


def _translate_node(
    proto: NodeProto, source: Source, opsets: Mapping[str, int], scope: Scope
) -> list[Node]:
    domain = _domain(proto.domain)
    node = OnnxNode(proto, source, opsets.get(domain, 0), scope)
    if not node.outputs:
        raise node.invalid("has no outputs")
    translator = TRANSLATORS.get((domain, source.op))
    if translator is None:
        # A plugin's operator without a shape rule is held to these.
        for value in node.outputs:
            scope.declare(value)
        operands, results, attributes = node.inputs, node.outputs, node.attributes
        return [Node(source.op, operands, results, attributes, domain=domain, sources=[source])]
    if not domain:
        check_against_schema(node, proto)
    translator(node)
    for name in node.attributes:
        raise node.unsupported(f"has the attribute '{name}'")
    return node.emitted


def _unique_names(nodes: Sequence[NodeProto]) -> Iterator[str]:
    """Name each node, by its first output if need be. A repeated name gets a number."""
    wanted = [text(node.name or next(filter(None, node.output), node.op_type)) for node in nodes]
    reserved, seen = set(wanted), set()
    numbers: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(2))
    for name in wanted:
        unique = name
        if name in seen:
            candidates = (f"{name}_{number}" for number in numbers[name])
            unique = next(candidate for candidate in candidates if candidate not in reserved)
            reserved.add(unique)
        seen.add(name)
        yield unique
