"""The table of translators. Each family's module holds its own part of it."""

from __future__ import annotations

from xdl_tflite.tflite_node import Translator
from xdl_tflite.translators import (
    activations,
    blocks,
    conversions,
    elementwise,
    layers,
    reductions,
    resize,
    shapes,
    slicing,
)
from xdl_tflite.translators.custom import CUSTOMS

__all__ = ["BUILTINS", "CUSTOMS"]

_FAMILIES = (
    activations,
    blocks,
    conversions,
    elementwise,
    layers,
    reductions,
    resize,
    shapes,
    slicing,
)

BUILTINS: dict[str, Translator] = {
    name: translator for family in _FAMILIES for name, translator in family.BUILTINS.items()
}
"""By the operator's name in the schema."""
