"""Lane-wise formulas as data, for kernels that apply one to each element."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from xdl_cpu.codegen.function import Function
from xdl_cpu.codegen.values import Pointer, Vector
from xdl_cpu.kernels import transcendental
from xdl_cpu.kernels.rescaling import Narrowing, Rescaler, round_to_integer


@dataclass(frozen=True)
class Term:
    """An operation on other terms and on parameters that are known while generating."""

    op: str
    arguments: tuple[Any, ...]

    @staticmethod
    def operand(position: int) -> Term:
        return Term("operand", (position,))

    @staticmethod
    def number(value: float, dtype: str = "float32") -> Term:
        return Term("number", (value, dtype))

    def apply(self, op: str, *arguments: Any) -> Term:
        return Term(op, (self, *arguments))

    def __add__(self, other: Term | float) -> Term:
        return self.apply("add", other)

    def __sub__(self, other: Term | float) -> Term:
        return self.apply("subtract", other)

    def __mul__(self, other: Term | float) -> Term:
        return self.apply("multiply", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.apply("divide", other)


@dataclass
class Scope:
    """The values that a formula's operands and tables stand for, at one place in a kernel."""

    function: Function
    lanes: int
    operands: Sequence[Vector]
    tables: Sequence[Pointer] = ()
    _emitted: dict[int, Vector] = field(default_factory=dict)

    def emit(self, term: Term) -> Vector:
        if id(term) not in self._emitted:
            arguments = [
                self.emit(item) if isinstance(item, Term) else item for item in term.arguments
            ]
            emitter = _PURE.get(term.op) or getattr(self, f"_{term.op}")
            self._emitted[id(term)] = emitter(*arguments)
        return self._emitted[id(term)]

    def _operand(self, position: int) -> Vector:
        return self.operands[position]

    def _number(self, value: float, dtype: str) -> Vector:
        return self.function.constant(value, dtype, self.lanes)

    def _look_up(self, byte: Vector, table: int) -> Vector:
        return self.tables[table].gather(byte.view(np.uint8))

    def _rescale(self, accumulator: Vector, rescaler: Rescaler, fields: Sequence[int]) -> Vector:
        return rescaler.emit(
            self.function.target, accumulator, lambda row: accumulator.like(fields[row])
        )

    def _narrow(self, steps: Vector, narrowing: Narrowing) -> Vector:
        return narrowing.emit(steps)


def _maximum(a: Vector, b: Vector) -> Vector:
    """Unlike `at_least`, this returns a NaN from either side."""
    return a.at_least(b).replaced(b.equals(b).equals(0), b)


_PURE: dict[str, Callable[..., Vector]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negate": operator.neg,
    "maximum": _maximum,
    "minimum": lambda a, b: -_maximum(-a, -b),
    "clip": Vector.clipped,
    "convert": Vector.astype,
    "round": round_to_integer,
    "by_sign": lambda x, negative, otherwise: otherwise.replaced(x < 0, negative),
    "absolute": lambda x: x.intrinsic("fabs"),
    "square_root": lambda x: x.intrinsic("sqrt"),
    "exp": transcendental.exp,
    "sigmoid": transcendental.sigmoid,
    "softplus": transcendental.softplus,
    "tanh": transcendental.tanh,
}
