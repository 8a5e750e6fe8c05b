"""The operators that edge models seldom use: the rest of the standard, and ONNX-ML.

Every session lists them, so nothing here imports onnx until a node needs it.
"""

from __future__ import annotations

from dataclasses import replace

from xdl.plugin import Operator
from xdl_onnx.tail import dropout, flex_attention, standard, strings
from xdl_onnx.tail.ml import encoders, linear, maps, preprocessing, svm, trees

_FAMILIES = (
    *(standard, dropout, flex_attention, strings),
    *(encoders, linear, maps, preprocessing, svm, trees),
)


def tail_operators() -> list[Operator]:
    """Return them all, as fallbacks: any other plugin's operator of the same name wins."""
    return [replace(each, fallback=True) for family in _FAMILIES for each in family.OPERATORS]
