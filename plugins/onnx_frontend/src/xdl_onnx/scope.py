"""The values of one ONNX graph, by name."""

from __future__ import annotations

from pathlib import Path

from onnx import GraphProto

from xdl import ModelError
from xdl.ir import Value
from xdl_onnx.tensors import (
    DTYPES,
    EXPORT_AGAIN,
    declared_shape,
    element_type,
    read_tensor,
    text,
)


class Scope:
    """Makes each value when it is first named, so that nodes may come in any order."""

    def __init__(self, graph: GraphProto, folder: Path) -> None:
        self.folder = folder
        self._graph = graph
        self._values: dict[str, Value] = {}
        self._initializers = {text(tensor.name): tensor for tensor in graph.initializer}
        self._declarations = {
            text(info.name): info.type for info in (*graph.value_info, *graph.output, *graph.input)
        }
        self._read = {text(name) for node in graph.node for name in node.input}
        self._read.update(text(info.name) for info in graph.output)
        for sparse in graph.sparse_initializer:
            cause = f"Tensor '{text(sparse.values.name)}' is sparse, which xdl does not support"
            raise ModelError(cause, "Export the model with dense weights.")

    def value(self, name: str) -> Value:
        if name not in self._values:
            self._values[name] = self._make(name)
        return self._values[name]

    def is_read(self, value: Value) -> bool:
        """Tell whether a node or the graph's outputs name this value."""
        return bool(value.name) and value.name in self._read

    def declared_rank(self, value: Value) -> int | None:
        declaration = self._declarations.get(value.name)
        shape = None if declaration is None else declared_shape(declaration)
        return None if shape is None else len(shape)

    def declare(self, value: Value) -> None:
        """Give a value the type and shape that the file states for it, if it does."""
        if (declaration := self._declarations.get(value.name)) is not None:
            value.dtype = DTYPES.get(declaration.tensor_type.elem_type)
            value.shape = declared_shape(declaration)

    def inputs(self) -> list[Value]:
        """Return the inputs, less the weights that older exporters list among them."""
        values = []
        for info in self._graph.input:
            name = text(info.name)
            if name in self._initializers:
                continue
            if not info.type.HasField("tensor_type"):
                kind = info.type.WhichOneof("value") or "no type"
                raise ModelError(f"Input '{name}' is not a tensor ({kind})", EXPORT_AGAIN)
            value = self.value(name)
            value.dtype = element_type(info.type.tensor_type.elem_type, f"Input '{name}'")
            value.shape = declared_shape(info.type)
            values.append(value)
        return values

    def outputs(self) -> list[Value]:
        """Return the outputs, with the declared types that stand until the core infers them."""
        values = []
        for info in self._graph.output:
            value = self.value(text(info.name))
            if value.producer is not None and value.data is None:
                self.declare(value)
            values.append(value)
        return values

    def _make(self, name: str) -> Value:
        if name in self._initializers:
            return Value.constant(name, read_tensor(self._initializers[name], self.folder))
        return Value(name)
