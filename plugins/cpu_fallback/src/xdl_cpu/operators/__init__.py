"""The reference kernels: each operator's definition, shape rule and validation, in plain NumPy."""

from __future__ import annotations

from dataclasses import replace

from xdl.plugin import Operator
from xdl_cpu.operators import (
    activations,
    convolution,
    elementwise,
    error_function,
    indexing,
    linear,
    normalization,
    pooling,
    quantization,
    reduction,
    reshaping,
    resize,
    transposed_convolution,
)

_FAMILIES = (
    activations,
    convolution,
    elementwise,
    error_function,
    indexing,
    linear,
    normalization,
    pooling,
    quantization,
    reduction,
    reshaping,
    resize,
    transposed_convolution,
)


def standard_operators() -> list[Operator]:
    """Return every operator that the family modules define."""
    members = (member for family in _FAMILIES for member in vars(family).values())
    # Without a domain they would also serve custom operators that happen to share their names.
    return [replace(member, domain="") for member in members if isinstance(member, Operator)]
