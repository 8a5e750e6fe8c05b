"""Chooses the graph that `xdl export --format onnx` writes, and reports on it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import xdl
from xdl.ir import Graph, Value, format_shape
from xdl.plugin import Exported, check_destination
from xdl_onnx.export.metadata import describe_file
from xdl_onnx.export.saving import serialise_graph

if TYPE_CHECKING:
    from xdl.cli import Export

_DEFAULT_OPSET = 21


def write_onnx(export: Export, path: Path) -> Exported:
    request, settings = export.request, export.settings
    source = describe_file(request.path)
    check_destination(export.destination, source.data_files if source else ())
    opset = settings["opset"]
    if opset is None:
        has_target = request.backend or request.device
        opsets = export.plan().versions.get("onnx.opset") if has_target else None
        opset = max(opsets or [_DEFAULT_OPSET])
    operators = xdl.load_operators(request.plugins)

    def write(graph: Graph) -> None:
        origin = request.path if source else None
        is_standard = not settings["keep_custom"]
        path.write_bytes(serialise_graph(graph, opset, None, origin, operators, is_standard))

    notes = []
    if settings["partition"]:
        write(graph := _partition(export, settings["partition"]))
    elif (opened := _with_open_sizes(request.graph)) is None:
        write(graph := _simplified(request.graph, export))
    else:
        try:
            write(graph := _simplified(opened, export))
        except xdl.ModelError as error:
            write(graph := _simplified(request.graph, export))
            notes.append(f"The inputs have their default sizes. With open ones: {error.cause}.")
    facts = {
        "opset": opset,
        "inputs": list(map(_described, graph.visible_inputs)),
        "outputs": [value.name for value in graph.visible_outputs],
    }
    if graph.state:
        facts["state"] = [value.name for value in graph.inputs[-len(graph.state) :]]
    return Exported(facts=facts, notes=[*notes, *_caveats(graph, export)])


def _partition(export: Export, number: int) -> Graph:
    partitions = export.plan().partitions
    if number > len(partitions):
        cause = f"There is no partition {number}: the plan has {len(partitions)}"
        raise xdl.UsageError(cause, "'xdl check' lists them, given the same --device.")
    return partitions[number - 1].graph()


def _with_open_sizes(graph: Graph) -> Graph | None:
    """Return a copy without the default sizes of a model that takes others too."""
    if not graph.resizable:
        return None
    opened = dataclasses.replace(graph.copy(), resizable={})
    for value in opened.inputs:
        value.shape = graph.resizable.get(value.name, value.shape)
    return opened


def _simplified(graph: Graph, export: Export) -> Graph:
    simple = xdl.load(graph, plugins=export.request.plugins, simplify=True)
    for value, declared in zip(simple.outputs, graph.outputs, strict=True):
        value.shape = declared.shape if value.shape is None else value.shape
    return simple


def _described(value: Value) -> str:
    return f"{value.name} ({value.dtype} {format_shape(value.shape)})"


def _caveats(graph: Graph, export: Export) -> Iterator[str]:
    if graph.state:
        yield "Feed each state's output back as its input. The property 'xdl.state' pairs them."
    if any(node.is_quantized for node in graph.nodes):
        yield "ONNX rounds in its own way, so a quantized layer may differ by a step."
    elif export.request.is_bundle or export.request.device:
        yield "This is the float model. '--format qdq' writes it as it is calibrated."
