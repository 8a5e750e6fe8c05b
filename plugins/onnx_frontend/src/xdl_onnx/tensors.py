"""Decodes ONNX's element types, declared shapes and stored tensors."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, TypeProto, numpy_helper

from xdl import ModelError
from xdl.ir import Shape, format_shape
from xdl.plugin import Array

EXPORT_AGAIN = "Export the model again."

DTYPES: dict[int, np.dtype[Any]] = {
    TensorProto.FLOAT: np.dtype("float32"),
    TensorProto.FLOAT16: np.dtype("float16"),
    TensorProto.DOUBLE: np.dtype("float64"),
    TensorProto.BOOL: np.dtype("bool"),
    TensorProto.INT8: np.dtype("int8"),
    TensorProto.INT16: np.dtype("int16"),
    TensorProto.INT32: np.dtype("int32"),
    TensorProto.INT64: np.dtype("int64"),
    TensorProto.UINT8: np.dtype("uint8"),
    TensorProto.UINT16: np.dtype("uint16"),
    TensorProto.UINT32: np.dtype("uint32"),
    TensorProto.UINT64: np.dtype("uint64"),
}


def text(field: str | bytes) -> str:
    """Return a string field. Protobuf gives bytes for one that is not UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="backslashreplace")


def element_type(code: int, owner: str) -> np.dtype[Any]:
    if code not in DTYPES:
        names = {number: name for name, number in TensorProto.DataType.items()}
        raise ModelError(
            f"{owner} has the element type {names.get(code, code)}, which xdl does not support",
            "Export the model with float32 or 8-bit tensors.",
        )
    return DTYPES[code]


def declared_shape(declaration: TypeProto) -> Shape | None:
    """Return the shape that the file states. Exporters write an open size in three ways."""
    if not declaration.tensor_type.HasField("shape"):
        return None
    return tuple(
        size.dim_value
        if size.HasField("dim_value") and size.dim_value >= 0
        else text(size.dim_param) or None
        for size in declaration.tensor_type.shape.dim
    )


def read_tensor(tensor: TensorProto, folder: Path) -> Array:
    """Return a stored tensor. External data must lie inside `folder`."""
    owner = f"Tensor '{text(tensor.name)}'"
    dtype, shape = element_type(tensor.data_type, owner), tuple(tensor.dims)
    described = f"{dtype} {format_shape(shape)}"
    if min(shape, default=0) < 0:
        raise ModelError(f"{owner} has a negative dimension ({described})", EXPORT_AGAIN)
    due = math.prod(shape) * dtype.itemsize
    if tensor.data_location == TensorProto.EXTERNAL:
        stored = _read_external(tensor, folder, due, owner)
    elif tensor.HasField("raw_data"):
        stored = tensor.raw_data
    else:
        try:
            return numpy_helper.to_array(tensor)
        except ValueError as error:
            cause = f"{owner} does not hold the elements of {described}"
            raise ModelError(cause, EXPORT_AGAIN) from error
    if len(stored) != due:
        cause = f"{owner} holds {len(stored)} bytes, but {described} takes {due}"
        raise ModelError(cause, "The file is truncated or damaged: copy or export it again.")
    return np.frombuffer(stored, dtype.newbyteorder("<")).astype(dtype, copy=False).reshape(shape)


def _read_external(tensor: TensorProto, folder: Path, due: int, owner: str) -> bytes:
    entries = {text(entry.key): text(entry.value) for entry in tensor.external_data}
    location = entries.get("location", "")
    remedy = "Keep the data file, and not a link to it, in the model's folder."
    try:
        path = (folder / location).resolve()
        if not path.is_relative_to(folder.resolve()):
            cause = f"{owner} has its data in '{location}', outside the model's folder"
            raise ModelError(cause, remedy)
        if not path.is_file():
            raise ModelError(f"{owner} has its data in '{location}', which is missing", remedy)
        offset, length = int(entries.get("offset") or 0), int(entries.get("length") or due)
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(max(min(length, path.stat().st_size - offset), 0))
    except (OSError, ValueError) as error:
        cause = f"{owner} has its data in '{location}', which cannot be read: {error}"
        raise ModelError(cause, remedy) from error
