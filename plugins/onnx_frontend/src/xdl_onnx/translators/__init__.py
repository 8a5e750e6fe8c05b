"""The table of translators. Each family's module holds its own part of it."""

from __future__ import annotations

from xdl_onnx.onnx_node import Translator
from xdl_onnx.translators import (
    constants,
    elementwise,
    layers,
    quantized,
    reductions,
    resize,
    shapes,
)

_FAMILIES = (constants, elementwise, layers, quantized, reductions, resize, shapes)

TRANSLATORS: dict[tuple[str, str], Translator] = {
    **{("", op): entry for family in _FAMILIES for op, entry in family.STANDARD.items()},
    **{("com.microsoft", op): entry for op, entry in quantized.MICROSOFT.items()},
}
"""By domain and operator."""
