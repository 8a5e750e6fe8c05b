"""ONNX Runtime, LiteRT and TVM as backends (docs/runtimes.md)."""

from __future__ import annotations

from xdl.plugin import Backend, hookimpl


@hookimpl
def xdl_backends() -> list[Backend]:
    return []
