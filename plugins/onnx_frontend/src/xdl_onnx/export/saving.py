"""Checks the versions that are asked for, and writes the file whole or not at all."""

from __future__ import annotations

import contextlib
import os
import uuid
from pathlib import Path

from onnx import IR_VERSION, checker, defs, helper

from xdl import ModelError, UsageError
from xdl.ir import Graph
from xdl_onnx.export.model import build_model

OLDEST_OPSET = 9


def save_graph(
    graph: Graph, path: str | os.PathLike[str], opset: int, ir_version: int | None
) -> None:
    if not isinstance(graph, Graph):
        cause = f"The graph is a {type(graph).__name__}"
        raise UsageError(cause, "Give an xdl.ir.Graph, such as xdl.plan(model).graph.")
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"The path is a {type(path).__name__}", "Give the name of a file.")
    _check_version("opset", opset, OLDEST_OPSET, defs.onnx_opset_version())
    # An opset may have come between two releases, and ONNX lists only those of releases.
    oldest = min(row[1] for row in helper.VERSION_TABLE if row[2] >= opset)
    ir_version = oldest if ir_version is None else ir_version
    _check_version(f"opset {opset} with IR version", ir_version, oldest, IR_VERSION)
    size = sum(value.data.nbytes for value in graph.values() if value.data is not None)
    if size >= checker.MAXIMUM_PROTOBUF:
        cause = f"The graph has {size} bytes of constants, and an ONNX file holds under 2 GiB"
        raise ModelError(cause, "Save it in parts.")
    model = build_model(graph, opset, ir_version)
    _replace(Path(path), model.SerializeToString(deterministic=True))


def _check_version(what: str, version: object, oldest: int, newest: int) -> None:
    if not isinstance(version, int) or not oldest <= version <= newest:
        raise UsageError(f"Cannot write {what} {version!r}", f"Choose {oldest} to {newest}.")


def _replace(path: Path, contents: bytes) -> None:
    partial = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        with partial.open("xb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, ValueError) as error:
        cause = f"Cannot write '{path}': {getattr(error, 'strerror', None) or error}"
        raise UsageError(cause, "Name a file in a folder that exists and is writable.") from error
    finally:
        with contextlib.suppress(OSError, ValueError):
            partial.unlink()
