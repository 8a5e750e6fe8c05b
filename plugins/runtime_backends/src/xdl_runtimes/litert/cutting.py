"""Writes a TFLite file that holds only some operators of another."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from xdl import BackendError
from xdl.ir import Graph, Value
from xdl.plugin import Stored
from xdl_runtimes.litert.original import Original, indices
from xdl_tflite import OperatorOrigin

_SCHEMA_VERSION = 3
_BUFFER_ALIGNMENT = 16
# It leaves the rows beyond its count as they were, which would show what other layers left there.
_WRITES_IN_PART = b"TFLite_Detection_PostProcess"


@dataclass(frozen=True)
class Cut:
    """A file, and which of its tensors a partition's inputs and outputs are, in order."""

    contents: bytes
    inputs: Sequence[int]
    outputs: Sequence[int]

    def store(self) -> Stored:
        contents = np.frombuffer(self.contents, np.uint8)
        return Stored(data={"file": contents, "inputs": self.inputs, "outputs": self.outputs})

    @classmethod
    def restore(cls, stored: Stored) -> Cut:
        return cls(stored.data["file"].tobytes(), stored.data["inputs"], stored.data["outputs"])


def cut_out(original: Original, partition: Graph) -> Cut:
    """Cut out the operators that a partition's nodes came from, be they fused or in pieces."""
    origins = (source.origin for node in partition.nodes for source in node.sources)
    positions = {origin.position for origin in origins if isinstance(origin, OperatorOrigin)}

    def tensor_of(value: Value) -> int:
        if value.name not in original.tensor_named:
            cause = f"'{value.name}' lies inside an operator, so LiteRT cannot give or take it"
            raise BackendError(cause, "Ask for a tensor of the TFLite file.")
        return original.tensor_named[value.name]

    inputs, outputs = ([*map(tensor_of, end)] for end in (partition.inputs, partition.outputs))
    return cut(original, positions, inputs, outputs)


def cut(
    original: Original, positions: Iterable[int], inputs: Sequence[int], outputs: Sequence[int]
) -> Cut:
    """Write the operators at some positions, between tensors of the original."""
    writer = _Writer(original, _with_constant_operators(original, positions))
    ends = [[writer.tensor(index) for index in end] for end in (inputs, outputs)]
    return Cut(writer.finish(*ends), *ends)


def stands_alone(original: Original, position: int) -> bool:
    """Tell whether an operator needs no other subgraph, and no resource."""
    operator = original.operators[position]
    tables = filter(None, (operator.builtinOptions, operator.builtinOptions2))
    calls = any("subgraph" in field.lower() for table in tables for field in vars(table))
    tensors = map(original.tensor, indices(operator.inputs) + indices(operator.outputs))
    return not calls and all(tensor.type != schema.TensorType.RESOURCE for tensor in tensors)


def _with_constant_operators(original: Original, positions: Iterable[int]) -> list[int]:
    """Add those that xdl folded into weights, such as the DEQUANTIZE of float16 ones.

    LiteRT then rounds and packs these as it does in the whole file. Sizes and indices are
    written as constants instead: they may follow from the shape of a tensor that is not here.
    """
    chosen = set(positions)
    pending = list(chosen)
    while pending:
        for tensor in indices(original.operators[pending.pop()].inputs):
            writer = original.writers.get(tensor)
            if writer is None or writer in chosen or not original.is_constant(tensor):
                continue
            dtype = original.values[tensor].static_dtype
            is_size = dtype.kind in "iu" and dtype.itemsize > 2
            is_folded = all(map(original.is_constant, indices(original.operators[writer].inputs)))
            is_usable = writer in original.translated and stands_alone(original, writer)
            if is_folded and is_usable and not is_size:
                chosen.add(writer)
                pending.append(writer)
    return sorted(chosen)


class _Writer:
    """Copies operators, and numbers the tensors, buffers and codes that they use afresh."""

    def __init__(self, original: Original, positions: Sequence[int]) -> None:
        self._original = original
        self._positions = set(positions)
        self._numbers: dict[int, int] = {}
        self._codes: dict[int, int] = {}
        self._buffer_numbers: dict[int, int] = {}
        self._tensors: list[Any] = []
        self._buffers = [schema.BufferT()]
        self._operators = [self._operator(original.operators[at]) for at in positions]

    def tensor(self, index: int) -> int:
        if index >= 0 and index not in self._numbers:
            self._numbers[index] = len(self._tensors)
            self._tensors.append(self._copy_tensor(index))
        return self._numbers.get(index, index)

    def finish(self, inputs: Sequence[int], outputs: Sequence[int]) -> bytes:
        inputs, outputs = (
            [number for number in end if not self._tensors[number].isVariable]
            for end in (inputs, outputs)
        )
        subgraph = schema.SubGraphT(self._tensors, inputs, outputs, self._operators)
        codes = [self._original.operator_code(index) for index in self._codes]
        model = schema.ModelT(_SCHEMA_VERSION, codes, [subgraph], buffers=self._buffers)
        builder = _AligningBuilder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def _operator(self, source: Any) -> Any:
        operator = copy.copy(source)
        operator.opcodeIndex = self._codes.setdefault(source.opcodeIndex, len(self._codes))
        for field in ("inputs", "outputs", "intermediates"):
            if (tensors := getattr(source, field)) is not None:
                setattr(operator, field, [self.tensor(int(index)) for index in tensors])
        operator.customOptions = self._original.located(
            source.customOptions, source.largeCustomOptionsOffset, source.largeCustomOptionsSize
        )
        operator.largeCustomOptionsOffset = operator.largeCustomOptionsSize = 0
        operator.debugMetadataIndex = -1
        if self._original.operator_code(source.opcodeIndex).customCode == _WRITES_IN_PART:
            for number in operator.outputs:
                self._tensors[number].isVariable = True  # Those are cleared before each run.
        return operator

    def _copy_tensor(self, index: int) -> Any:
        original = self._original
        tensor, value = copy.copy(original.tensor(index)), original.values.get(index)
        if value is not None and value.is_static:
            tensor.shape, tensor.shapeSignature = list(value.static_shape), None
        writer = original.writers.get(index)
        is_input = value is not None and value.data is None
        if writer in self._positions or is_input:
            tensor.buffer = 0
        elif writer is not None and value is not None and value.data is not None:
            tensor.buffer = self._add_buffer(np.frombuffer(value.data.tobytes(), np.uint8))
        elif (stored := original.stored(index)) is None:
            tensor.buffer = 0
        else:
            if tensor.buffer not in self._buffer_numbers:
                self._buffer_numbers[tensor.buffer] = self._add_buffer(stored)
            tensor.buffer = self._buffer_numbers[tensor.buffer]
        return tensor

    def _add_buffer(self, data: Any) -> int:
        self._buffers.append(schema.BufferT(data))
        return len(self._buffers) - 1


class _AligningBuilder(flatbuffers.Builder):  # type: ignore[misc]
    """The schema asks for aligned buffers, which the generated Python code overlooks."""

    def CreateNumpyVector(self, x: Any) -> Any:  # noqa: N802 (an override)
        if x.dtype == np.uint8:
            self.Prep(_BUFFER_ALIGNMENT, x.nbytes)
        return super().CreateNumpyVector(x)
