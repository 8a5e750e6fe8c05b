"""The reference kernels: each operator's definition, shape rule and validation, in plain NumPy."""

from __future__ import annotations

import functools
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


def is_standard(operator: Operator) -> bool:
    """Tell whether an operator is one of these, and not a plugin's that overrides it."""
    standard = _by_kind().get(operator.kind)
    return standard is not None and operator.function is standard.function


@functools.cache
def _by_kind() -> dict[str, Operator]:
    return {operator.kind: operator for operator in standard_operators()}
