"""The tensors of one subgraph, as values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import tflite

from xdl import ModelError
from xdl.ir import Quantization, Value, format_shape
from xdl.plugin import Array
from xdl_tflite.model_file import COPY_AGAIN, ModelFile, check_index, enum_names, integers, text

_TYPES = (
    *("BOOL", "FLOAT16", "FLOAT32", "FLOAT64"),
    *("INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64"),
)
DTYPES = {getattr(tflite.TensorType, name): np.dtype(name.lower()) for name in _TYPES}
SMALLEST_SCALE = np.finfo(np.float32).smallest_normal


class Tensors:
    """Makes each value when it is first used, so that unused tensors cannot fail a model."""

    def __init__(self, file: ModelFile, subgraph: Any) -> None:
        self._file = file
        self._subgraph = subgraph
        self._count = subgraph.TensorsLength()
        self._inputs = set(integers(subgraph.InputsAsNumpy()))
        self._values: dict[int, Value] = {}
        self._names: set[str] = set()

    def __getitem__(self, index: int) -> Value:
        if index not in self._values:
            self._values[index] = self._make(index)
        return self._values[index]

    def is_variable(self, index: int) -> bool:
        return bool(self._tensor(index).IsVariable())

    def _tensor(self, index: int) -> Any:
        check_index(index, self._count, "tensor")
        return self._subgraph.Tensors(index)

    def _make(self, index: int) -> Value:
        tensor = self._tensor(index)
        name = self._unique_name(text(tensor.Name()), index)
        if tensor.Type() not in DTYPES:
            type_name = enum_names(tflite.TensorType).get(tensor.Type(), tensor.Type())
            raise _unsupported(name, f"has the element type {type_name}")
        if tensor.Sparsity() is not None:
            raise _unsupported(name, "is sparse")
        # Where shape_signature leaves a size open, `shape` has the one that LiteRT runs with.
        shape = tuple(None if size < 0 else size for size in integers(tensor.ShapeAsNumpy()))
        value = Value(name, DTYPES[tensor.Type()], shape)
        try:
            if index not in self._inputs:
                value.data = _data(value, self._file.buffer(tensor.Buffer()))
            value.quantization = _quantization(value, tensor.Quantization())
        except ValueError as error:
            described = f"Tensor '{name}' ({value.dtype} {format_shape(shape)})"
            raise ModelError(f"{described} is invalid: {error}", COPY_AGAIN) from error
        return value

    def _unique_name(self, name: str, index: int) -> str:
        """Stripped models leave names empty, and feeds and results go by name."""
        name = name or f"tensor_{index}"
        while name in self._names:
            name += f"_{index}"
        self._names.add(name)
        return name


def _unsupported(name: str, problem: str) -> ModelError:
    cause = f"Tensor '{name}' {problem}, which xdl does not support"
    return ModelError(cause, "Convert the model to dense float32, float16 or 8-bit tensors.")


def _data(value: Value, stored: memoryview) -> Array | None:
    if not stored:
        return None
    dtype, shape = value.static_dtype, value.static_shape
    if len(stored) != (due := math.prod(shape) * dtype.itemsize):
        raise ValueError(f"it holds {len(stored)} bytes where {due} are due")
    data = np.frombuffer(stored, dtype.newbyteorder("<")).reshape(shape)
    return np.require(data, dtype, ["ALIGNED"])


def _quantization(value: Value, record: Any) -> Quantization | None:
    """Wider integers are indices or biases, and TFLite's kernels ignore their scales."""
    dtype = value.static_dtype
    if record is None or dtype.kind not in "iu" or dtype.itemsize > 2:
        return None
    if record.DetailsType() != tflite.QuantizationDetails.NONE:
        raise _unsupported(value.name, "has blockwise or custom quantization")
    scales, zero_points = record.ScaleAsNumpy(), integers(record.ZeroPointAsNumpy())
    if not np.any(scales):
        return None
    if scales.size > 1:
        if value.data is None:
            raise _unsupported(value.name, "is quantized by channel but is not a constant")
        # Converters give a channel of zeros the scale 0.
        scales = np.where(scales == 0, SMALLEST_SCALE, scales)
    shape = value.static_shape if scales.size > 1 else ()
    axis = 0 if len(shape) == 1 else record.QuantizedDimension()
    quantization = Quantization(scales, zero_points or 0, axis)
    quantization.check(shape, dtype)
    return quantization
