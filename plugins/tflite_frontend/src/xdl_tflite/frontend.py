"""Recognises TFLite files by their FlatBuffer identifier."""

from __future__ import annotations

from pathlib import Path

from xdl.ir import Graph
from xdl.plugin import Frontend


class TfliteFrontend(Frontend):
    name = "tflite"
    description = "TFLite (LiteRT) models: float32, float16 weights, int8 and uint8"

    def recognises(self, path: Path, head: bytes) -> bool:
        return head[4:8] == b"TFL3"

    def load(self, path: Path) -> Graph:
        from xdl_tflite.loader import load_model

        return load_model(path)
