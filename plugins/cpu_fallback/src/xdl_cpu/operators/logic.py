"""Operators on truth values and on bits, and tests of each element."""

from __future__ import annotations

from typing import Any

import numpy as np

from xdl.plugin import Array, Operator, TensorType, operator
from xdl_cpu.operators.checks import (
    broadcast,
    common_dtype,
    require,
    require_choice,
    require_float,
    require_integers,
)

_BOOL = np.dtype(bool)


def _comparison_shape(a: TensorType, b: TensorType) -> TensorType:
    common_dtype(a, b)
    return TensorType(broadcast(a.shape, b.shape), _BOOL)


def _logical_shape(*operands: TensorType) -> TensorType:
    require(common_dtype(*operands) == _BOOL, "it takes booleans")
    return TensorType(broadcast(*(operand.shape for operand in operands)), _BOOL)


def _bitwise_shape(*operands: TensorType) -> TensorType:
    require_integers(operands[0], "inputs")
    return TensorType(broadcast(*(operand.shape for operand in operands)), common_dtype(*operands))


def _binary(name: str, function: Any, rule: Any) -> Operator:
    # The lambdas hide the ufunc's next argument, which is its output.
    return Operator(name, lambda a, b: function(a, b), shape=lambda a, b: rule(a, b))


equal = _binary("Equal", np.equal, _comparison_shape)
greater = _binary("Greater", np.greater, _comparison_shape)
greater_or_equal = _binary("GreaterOrEqual", np.greater_equal, _comparison_shape)
less = _binary("Less", np.less, _comparison_shape)
less_or_equal = _binary("LessOrEqual", np.less_equal, _comparison_shape)
logical_and = _binary("And", np.logical_and, _logical_shape)
logical_or = _binary("Or", np.logical_or, _logical_shape)
logical_xor = _binary("Xor", np.logical_xor, _logical_shape)
bitwise_and = _binary("BitwiseAnd", np.bitwise_and, _bitwise_shape)
bitwise_or = _binary("BitwiseOr", np.bitwise_or, _bitwise_shape)
bitwise_xor = _binary("BitwiseXor", np.bitwise_xor, _bitwise_shape)
logical_not = Operator("Not", lambda x: ~x, shape=lambda x: _logical_shape(x))
bitwise_not = Operator("BitwiseNot", lambda x: ~x, shape=lambda x: _bitwise_shape(x))


def _shift_shape(x: TensorType, amounts: TensorType, *, direction: str) -> TensorType:
    require_choice(direction, ("LEFT", "RIGHT"), "direction")
    return _bitwise_shape(x, amounts)


@operator("BitShift", shape=_shift_shape)
def bit_shift(x: Array, amounts: Array, *, direction: str) -> Array:
    # As ONNX asks, NumPy shifts every bit out for an amount that is negative or too large.
    return np.asarray(x << amounts if direction == "LEFT" else x >> amounts)


def _test_shape(x: TensorType) -> TensorType:
    require_float(x)
    return TensorType(x.shape, _BOOL)


@operator("IsNaN", shape=_test_shape)
def is_nan(x: Array) -> Array:
    return np.asarray(np.isnan(x))


@operator("IsInf", shape=lambda x, *, detect_negative=1, detect_positive=1: _test_shape(x))
def is_infinite(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    return np.asarray(np.isinf(x) & np.where(x < 0, bool(detect_negative), bool(detect_positive)))


def _where_shape(condition: TensorType, a: TensorType, b: TensorType) -> TensorType:
    require(condition.dtype == bool, "its condition is not boolean")
    return TensorType(broadcast(condition.shape, a.shape, b.shape), common_dtype(a, b))


@operator("Where", shape=_where_shape)
def where(condition: Array, a: Array, b: Array) -> Array:
    return np.where(condition, a, b)
