"""Reads ONNX models, of opset 7 and later."""

from __future__ import annotations

from collections.abc import Iterable

from xdl.plugin import Diagnostic, Finding, Frontend, hookimpl
from xdl_onnx.frontend import OnnxFrontend

__all__: list[str] = []


@hookimpl
def xdl_frontends() -> Iterable[Frontend]:
    return [OnnxFrontend()]


@hookimpl
def xdl_diagnostics() -> Iterable[Diagnostic]:
    return [Diagnostic("onnx", _check_parser)]


def _check_parser() -> Finding:
    from onnx import __version__, defs

    return Finding("ok", f"onnx {__version__} reads opsets up to {defs.onnx_opset_version()}")
