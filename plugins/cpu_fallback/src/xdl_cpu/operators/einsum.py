"""Einstein summation."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xdl.ir import Node
from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators.checks import common_dtype, require, require_numbers
from xdl_cpu.operators.precision import widening

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


@dataclass(frozen=True)
class _Equation:
    """A number for each axis of each operand and of the result, and the size of each number."""

    operands: list[list[int]]
    result: list[int]
    sizes: list[int]

    @classmethod
    def of(cls, equation: str, shapes: Sequence[tuple[int, ...]]) -> _Equation:
        left, arrow, right = "".join(str(equation).split()).partition("->")
        terms = left.split(",")
        require(len(terms) == len(shapes), f"'{equation}' is not for {len(shapes)} inputs")
        operands, sizes = [], dict[str, int]()
        for term, shape in zip(terms, shapes, strict=True):
            labels = _labels(term, len(shape) - len(term.replace("...", "")))
            require(len(labels) == len(shape), f"'{term}' does not fit {len(shape)} dimensions")
            for label, size in dict(zip(labels, shape, strict=True)).items():
                known = sizes.setdefault(label, size)
                require(size == known or 1 in (size, known), f"the sizes of '{label}' differ")
                sizes[label] = size if known == 1 else known
            is_square = len(set(zip(labels, shape, strict=True))) == len(set(labels))
            require(is_square, f"'{term}' takes the diagonal of unequal axes")
            operands.append(labels)
        if not arrow:
            right = "..." + "".join(sorted(x for x in sizes if x.isalpha() and left.count(x) == 1))
        result = _labels(right, sum(not label.isalpha() for label in sizes))
        is_valid = len(set(result)) == len(result) and set(result) <= set(sizes)
        require(is_valid, f"the result of '{equation}' repeats or invents an axis")
        number = list(sizes).index
        numbered = [list(map(number, labels)) for labels in operands]
        return cls(numbered, list(map(number, result)), list(sizes.values()))


def _labels(term: str, unnamed: int) -> list[str]:
    """Name the axes of an ellipsis by their distance from its end, which aligns them."""
    if (parts := _TERM.fullmatch(term)) is None:
        raise ValueError(f"'{term}' is not a term of an equation")
    before, ellipsis, after = parts.groups()
    return [*before, *(f"...{place}" for place in range(unnamed, 0, -1) if ellipsis), *after]


def _shape(*operands: TensorType, equation: str) -> TensorType:
    parsed = _Equation.of(equation, [operand.shape for operand in operands])
    require_numbers(operands[0])
    return TensorType(tuple(parsed.sizes[axis] for axis in parsed.result), common_dtype(*operands))


def _macs(node: Node) -> int:
    """Count the products as if the operands were taken from left to right."""
    shapes = [value.static_shape for value in node.operands]
    parsed = _Equation.of(node.attributes["equation"], shapes)
    total, held = 0, set(parsed.operands[0])
    for position, axes in enumerate(parsed.operands[1:], 2):
        held |= set(axes)
        total += math.prod(parsed.sizes[axis] for axis in held)
        held &= set(parsed.result).union(*parsed.operands[position:])
    return total


@operator("Einsum", shape=_shape, macs=_macs)
@widening
def einsum(*operands: Array, equation: str) -> Array:
    parsed = _Equation.of(equation, [operand.shape for operand in operands])
    arguments: list[Array | list[int]] = []
    for operand, axes in zip(operands, parsed.operands, strict=True):
        arguments += [np.broadcast_to(operand, [parsed.sizes[axis] for axis in axes]), axes]
    return np.asarray(np.einsum(*arguments, parsed.result, optimize=True), operands[0].dtype)
