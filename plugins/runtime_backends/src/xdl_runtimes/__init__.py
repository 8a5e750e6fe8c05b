"""ONNX Runtime, LiteRT and TVM as backends (docs/runtimes.md)."""

from __future__ import annotations

from xdl.plugin import Backend, Diagnostic, Finding, hookimpl
from xdl_runtimes.litert import LiteRtBackend
from xdl_runtimes.onnxrt import OnnxRuntimeBackend
from xdl_runtimes.packages import PACKAGES
from xdl_runtimes.tvm import TvmBackend


@hookimpl
def xdl_backends() -> list[Backend]:
    return [OnnxRuntimeBackend(), LiteRtBackend(), TvmBackend()]


@hookimpl
def xdl_diagnostics() -> list[Diagnostic]:
    return [Diagnostic("runtimes", _list_runtimes)]


def _list_runtimes() -> Finding:
    """They are optional, so none that is missing is a fault."""
    return Finding("ok", "; ".join(package.describe() for package in PACKAGES))
