"""The table of writers, which mirrors the translators'. Other operators are written as they are."""

from __future__ import annotations

from xdl_onnx.export.operation import Writer
from xdl_onnx.export.writers import (
    constants,
    elementwise,
    layers,
    quantized,
    reductions,
    resize,
    shapes,
    windows,
)

_FAMILIES = (constants, elementwise, layers, quantized, reductions, resize, shapes, windows)

WRITERS: dict[str, Writer] = {
    op: writer for family in _FAMILIES for op, writer in family.WRITERS.items()
}
