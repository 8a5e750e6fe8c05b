"""Operators that only ONNX files have. Importing them does not import onnx."""

from __future__ import annotations

from xdl_onnx.operators import attention, decoders, fused, quantized
from xdl_onnx.operators.expansion import expanding
from xdl_onnx.operators.narrow import narrow_cast

_FUSED = [
    expanding(name, recipe)
    for family in (attention, decoders, fused, quantized)
    for name, recipe in family.RECIPES.items()
]

FUSED_KINDS = frozenset(operator.kind for operator in _FUSED)
OPERATORS = (*_FUSED, narrow_cast)
