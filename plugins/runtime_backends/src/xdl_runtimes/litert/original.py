"""The model as its file has it, for the shapes of one plan.

A node's source only says where it came from: a rewrite, `--fix` or the user may have changed it
since. So the file is read and simplified again, and a node counts only if that gives its twin.
"""

from __future__ import annotations

import dataclasses
import functools
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

import xdl
from xdl.ir import Graph, Node, Value
from xdl_tflite import FileOrigin, OperatorOrigin

_OMITTED = -1


def origin_of(node: Node) -> OperatorOrigin | None:
    origin = node.source.origin
    return origin if isinstance(origin, OperatorOrigin) else None


def indices(vector: Any) -> list[int]:
    """Read a list of tensors, without the omitted ones."""
    return [] if vector is None else [int(index) for index in vector if index != _OMITTED]


class Original:
    """Tensors and operators go by their numbers in the subgraph that runs."""

    def __init__(self, file: FileOrigin, model: Graph) -> None:
        reading = file.read_again()
        self.file, self.contents, self.subgraph_index = file, reading.contents, reading.subgraph
        self.is_circle = self.contents[4:8] != b"TFL3"
        self.values: dict[int, Value] = {}
        """Each tensor with its inferred shape, and with its data if that follows from constants."""
        self.tensor_named: dict[str, int] = {}
        self._twins: dict[tuple[str, ...], Node] = {}
        self._model = schema.Model.GetRootAs(self.contents, 0)
        self._subgraph = self._model.Subgraphs(reading.subgraph)
        self._tensors: dict[int, Any] = {}
        count = 0 if self.is_circle else self._subgraph.OperatorsLength()
        self.operators = [
            schema.OperatorT.InitFromObj(self._subgraph.Operators(at)) for at in range(count)
        ]
        self.writers = {
            tensor: position
            for position, operator in enumerate(self.operators)
            for tensor in indices(operator.outputs)
        }
        self.translated = {
            origin.position
            for origin in map(origin_of, reading.graph.nodes)
            if origin and origin.is_translated and origin.subgraph == reading.subgraph
        }
        self._simplify(reading.graph, reading.tensors, model)

    @classmethod
    def of(cls, model: Graph) -> Original | None:
        """Read the file of a graph's first TFLite node, if it has one."""
        origin = next(filter(None, map(origin_of, model.nodes)), None)
        return cls(origin.file, model) if origin else None

    @functools.cached_property
    def uses(self) -> Counter[int]:
        """How many operators read or write each tensor."""
        touched = ({*indices(each.inputs), *indices(each.outputs)} for each in self.operators)
        return Counter(tensor for tensors in touched for tensor in tensors)

    def tensor(self, index: int) -> Any:
        if index not in self._tensors:
            self._tensors[index] = schema.TensorT.InitFromObj(self._subgraph.Tensors(index))
        return self._tensors[index]

    def operator_code(self, index: int) -> Any:
        return schema.OperatorCodeT.InitFromObj(self._model.OperatorCodes(index))

    def stored(self, index: int) -> Any:
        """Return the bytes that the file has for a tensor, or None."""
        if not (number := self.tensor(index).buffer):
            return None
        buffer = schema.BufferT.InitFromObj(self._model.Buffers(number))
        data = self.located(buffer.data, buffer.offset, buffer.size)
        return data if data is not None and data.size else None

    def located(self, inline: Any, offset: int, size: int) -> Any:
        """Large models keep their data after the FlatBuffer, which an offset above 1 marks."""
        return inline if offset <= 1 else np.frombuffer(self.contents, np.uint8, size, offset)

    def is_constant(self, index: int) -> bool:
        return index in self.values and self.values[index].data is not None

    def has_twin(self, node: Node) -> bool:
        twin = self._twins.get(_key(node))
        return twin is not None and _are_equal(_meaning(node), _meaning(twin))

    def _simplify(self, graph: Graph, tensors: Mapping[Value, int], model: Graph) -> None:
        """Simplify the file's graph on the model's inputs, with every tensor as an output."""
        present = {value.name: value for value in model.values()}
        graph = _needed_part(graph, present, {value.name for value in model.inputs})
        graph.outputs = [value for value in graph.values() if value in tensors]
        numbers = [tensors[value] for value in graph.outputs]
        names = [value.name for value in (*graph.inputs, *graph.outputs)]
        for number, value in enumerate((*graph.inputs, *graph.outputs)):
            value.name = f"tensor {number}"  # A signature's names may repeat a tensor's.
        try:
            graph = xdl.load(graph, simplify=True)
        except xdl.ModelError:
            return  # The file's operators do not fit these inputs, so no node has a twin.
        for value, name in zip((*graph.inputs, *graph.outputs), names, strict=True):
            value.name = name
        for value, number in zip(graph.outputs, numbers, strict=True):
            self.values.setdefault(number, value)
            if value.data is None:
                self.tensor_named[value.name] = number
        self._twins = {_key(node): node for node in graph.nodes}


def _needed_part(graph: Graph, present: Mapping[str, Value], given: set[str]) -> Graph:
    """Keep what leads to the present values. What only a plugin can compute becomes an input."""
    kept: list[Node] = []
    needed: set[Value] = set()
    graph.sort()
    for node in reversed(graph.nodes):
        origin, names = origin_of(node), [value.name for value in node.outputs]
        is_known = origin and origin.is_translated and not node.subgraphs
        is_needed = any(value in needed or value.name in present for value in node.outputs)
        if is_known and is_needed and given.isdisjoint(names):
            kept.append(node)
            needed.update(node.operands)
        else:
            node.detach()
    part = Graph([], [], kept[::-1])
    for value in [each for each in part.values() if each.producer is None and each.data is None]:
        like = present.get(value.name)
        value.shape = like.shape if like else None
        if like and like.data is not None and like.dtype == value.dtype:
            value.data = like.data
        else:
            part.inputs.append(value)
    return part


def _key(node: Node) -> tuple[str, ...]:
    return tuple(value.name for value in node.outputs)


def _meaning(node: Node) -> list[Any]:
    values = [
        value and [value.name, str(value.dtype), value.shape, value.quantization, value.data]
        for value in (*node.inputs, *node.outputs)
    ]
    origins = [source.origin for source in node.sources]
    return [node.kind, origins, node.attributes, node.clamp, node.arithmetic, values]


def _are_equal(one: Any, other: Any) -> bool:
    if isinstance(one, np.ndarray | np.generic) or isinstance(other, np.ndarray | np.generic):
        one, other = np.asarray(one), np.asarray(other)
        return (one.dtype, one.shape, one.tobytes()) == (other.dtype, other.shape, other.tobytes())
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_are_equal, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_are_equal(one[key], other[key]) for key in one)
    if one == other:
        return True
    # Rescales and arithmetic hold arrays, and so compare by identity.
    is_record = dataclasses.is_dataclass(one) and type(one) is type(other)
    return is_record and _are_equal(vars(one), vars(other))
