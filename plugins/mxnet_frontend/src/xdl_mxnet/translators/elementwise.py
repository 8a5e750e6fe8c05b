"""Arithmetic and comparisons, between tensors and with a scalar."""

from __future__ import annotations

import math
from functools import partial

from xdl.ir import Value
from xdl_mxnet.mxnet_node import MxnetNode, Translator

_UNARY = {
    **{name: name.capitalize() for name in ("abs", "ceil", "cos", "cosh", "erf", "exp", "floor")},
    **{name: name.capitalize() for name in ("log", "reciprocal", "relu", "sigmoid", "sign")},
    **{name: name.capitalize() for name in ("sin", "sinh", "softsign", "sqrt", "tan", "tanh")},
    "negative": "Neg",
    "arcsin": "Asin",
    "arccos": "Acos",
    "arctan": "Atan",
}
# The names between tensors, with a scalar on the right, and with one on the left.
_BINARY = {
    "Add": (
        "elemwise_add _add _plus _Plus broadcast_add broadcast_plus",
        "_plus_scalar _PlusScalar",
        "",
    ),
    "Sub": (
        "elemwise_sub _sub _minus _Minus broadcast_sub broadcast_minus",
        "_minus_scalar _MinusScalar",
        "_rminus_scalar _RMinusScalar",
    ),
    "Mul": ("elemwise_mul _mul _Mul broadcast_mul", "_mul_scalar _MulScalar", ""),
    "Div": (
        "elemwise_div _div _Div broadcast_div",
        "_div_scalar _DivScalar",
        "_rdiv_scalar _RDivScalar",
    ),
    "Pow": (
        "_power _Power broadcast_power",
        "_power_scalar _PowerScalar",
        "_rpower_scalar _RPowerScalar",
    ),
    "Max": ("_maximum _Maximum broadcast_maximum", "_maximum_scalar _MaximumScalar", ""),
    "Min": ("_minimum _Minimum broadcast_minimum", "_minimum_scalar _MinimumScalar", ""),
    "Mod": ("_mod broadcast_mod", "_mod_scalar", "_rmod_scalar"),
}
_PREDICATES = {
    "equal": "Equal",
    "not_equal": "Equal",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "lesser": "Less",
    "lesser_equal": "LessOrEqual",
    "logical_and": "And",
    "logical_or": "Or",
    "logical_xor": "Xor",
}


def _unary(kind: str, node: MxnetNode) -> Value:
    return node.add(kind, node.input())


def _operands(node: MxnetNode) -> tuple[Value, Value]:
    has_scalar = node.op.lower().endswith("scalar")
    return node.input(), node.constant(node.number("scalar")) if has_scalar else node.input(1)


def _binary(kind: str, is_reversed: bool, node: MxnetNode) -> Value:
    left, right = _operands(node)[:: -1 if is_reversed else 1]
    if kind == "Mod" and node.dtype().kind == "f":
        # The result has the divisor's sign, which ONNX offers only for integers.
        remainder = node.add("Mod", left, right, fmod=1)
        is_opposite = node.add("Less", node.add("Mul", remainder, right), node.constant(0))
        return node.add("Where", is_opposite, node.add("Add", remainder, right), remainder)
    return node.add(kind, left, right)


def _predicate(name: str, node: MxnetNode) -> Value:
    """MXNet's truth values are 0 and 1 in the operands' type."""
    left, right = _operands(node)
    if name.startswith("logical"):
        left, right = node.cast(left, "bool"), node.cast(right, "bool")
    truth = node.add(_PREDICATES[name], left, right)
    return node.cast(node.add("Not", truth) if name == "not_equal" else truth, node.dtype())


def _logical_not(node: MxnetNode) -> Value:
    return node.cast(node.add("Equal", node.input(), node.constant(0)), node.dtype())


def _truncate(node: MxnetNode) -> Value:
    x = node.input()
    return node.add("Mul", node.add("Sign", x), node.add("Floor", node.add("Abs", x)))


def _round(node: MxnetNode) -> Value:
    """Ties go away from zero, where ONNX's go to even."""
    whole = _truncate(node)
    fraction = node.add("Sub", node.input(), whole)
    is_far = node.add("GreaterOrEqual", node.add("Abs", fraction), node.constant(0.5))
    return node.add("Where", is_far, node.add("Add", whole, node.add("Sign", fraction)), whole)


def _logarithm(base: int, node: MxnetNode) -> Value:
    return node.add("Div", node.add("Log", node.input()), node.constant(math.log(base)))


def _sum(node: MxnetNode) -> Value:
    total = node.input()
    for term in node.inputs[1:]:
        total = node.add("Add", total, term)
    return total


def _where(node: MxnetNode) -> Value:
    condition = node.cast(node.input(), "bool")
    if node.rank() == 1 and node.rank(1) > 1:
        condition = node.reshape(condition, (-1, *[1] * (node.rank(1) - 1)))
    return node.add("Where", condition, node.input(1), node.input(2))


def _cast(node: MxnetNode) -> Value:
    dtype = node.stated_dtype()
    is_needless = node.input().dtype is not None and node.dtype() == dtype
    return node.input() if is_needless else node.cast(node.input(), dtype)


TABLE: dict[str, Translator] = {
    **{name: partial(_unary, kind) for name, kind in _UNARY.items()},
    **{
        names: partial(_binary, kind, position == 2)
        for kind, spellings in _BINARY.items()
        for position, names in enumerate(spellings)
    },
    **{
        f"_{name} broadcast_{name} _{name}_scalar": partial(_predicate, name)
        for name in _PREDICATES
    },
    "logical_not": _logical_not,
    "square": lambda node: node.add("Mul", node.input(), node.input()),
    "rsqrt": lambda node: node.add("Reciprocal", node.add("Sqrt", node.input())),
    "log2": partial(_logarithm, 2),
    "log10": partial(_logarithm, 10),
    "trunc fix": _truncate,
    "round": _round,
    "add_n ElementWiseSum": _sum,
    "where": _where,
    "Cast cast amp_cast": _cast,
    "amp_multicast": lambda node: node.inputs,
}
