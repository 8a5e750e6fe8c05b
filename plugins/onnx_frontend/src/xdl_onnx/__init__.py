"""Reads ONNX models, of opset 7 and later."""

from __future__ import annotations

from collections.abc import Iterable

from xdl.plugin import Frontend, hookimpl
from xdl_onnx.frontend import OnnxFrontend

__all__: list[str] = []


@hookimpl
def xdl_frontends() -> Iterable[Frontend]:
    return [OnnxFrontend()]
