"""Arithmetic on each element, with broadcasting."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from xdl.ir import Node
from xdl.plugin import Array, Operator, TensorType, operator
from xdl_cpu.operators.checks import (
    broadcast,
    common_dtype,
    like_float_input,
    like_numeric_input,
    require,
    require_choice,
    require_numbers,
)
from xdl_cpu.operators.integer import centred, finish, is_wide
from xdl_cpu.operators.precision import widening


def _variadic_shape(first: TensorType, *others: TensorType) -> TensorType:
    operands = (first, *others)
    require_numbers(first)
    return TensorType(broadcast(*(operand.shape for operand in operands)), common_dtype(*operands))


def _binary_shape(a: TensorType, b: TensorType) -> TensorType:
    return _variadic_shape(a, b)


def _integer_sum(node: Node, inputs: Sequence[Array | None]) -> Array | None:
    if node.arithmetic.output is None:
        return None
    terms = [centred(node, inputs, position) for position in range(len(inputs))]
    if node.arithmetic.inputs:
        pairs = zip(node.arithmetic.inputs, terms, strict=True)
        terms = [rescale.apply(term, wide=is_wide(node)) for rescale, term in pairs]
    accumulator = functools.reduce(np.subtract if node.op == "Sub" else np.add, terms)
    return finish(node, np.asarray(accumulator), node.arithmetic.output)


def _integer_product(node: Node, inputs: Sequence[Array | None]) -> Array | None:
    if node.arithmetic.output is None:
        return None
    accumulator = centred(node, inputs, 0) * centred(node, inputs, 1)
    return finish(node, np.asarray(accumulator), node.arithmetic.output)


@operator("Add", shape=_binary_shape, integer=_integer_sum)
def add(a: Array, b: Array) -> Array:
    return np.asarray(a + b)


@operator("Sub", shape=_binary_shape, integer=_integer_sum)
def subtract(a: Array, b: Array) -> Array:
    return np.asarray(a - b)


@operator("Mul", shape=_binary_shape, integer=_integer_product)
def multiply(a: Array, b: Array) -> Array:
    return np.asarray(a * b)


@operator("Div", shape=_binary_shape)
def divide(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return np.asarray(a / b)
    require(np.all(b != 0), "it divides an integer by zero")
    # Integers truncate towards zero, where NumPy's floor.
    return np.asarray((a - np.fmod(a, b)) // b)


def _remainder_shape(a: TensorType, b: TensorType, *, fmod: int = 0) -> TensorType:
    require_choice(fmod, (0, 1), "fmod")
    return _variadic_shape(a, b)


@operator("Mod", shape=_remainder_shape)
def remainder(a: Array, b: Array, *, fmod: int = 0) -> Array:
    require(a.dtype.kind == "f" or np.all(b != 0), "it divides an integer by zero")
    return np.asarray(np.fmod(a, b) if fmod else np.mod(a, b))


def _power_shape(x: TensorType, exponent: TensorType) -> TensorType:
    require_numbers(x)
    require_numbers(exponent)
    return TensorType(broadcast(x.shape, exponent.shape), x.dtype)


@operator("Pow", shape=_power_shape)
def power(x: Array, exponent: Array) -> Array:
    if x.dtype.kind != "f" and np.any(exponent < 0):
        exponent = exponent.astype(np.float64)  # NumPy refuses negative powers of integers.
    return np.asarray(np.power(x, exponent)).astype(x.dtype, copy=False)


@operator("Sum", shape=_variadic_shape, integer=_integer_sum)
def add_all(*terms: Array) -> Array:
    return functools.reduce(np.add, terms)


@operator("Mean", shape=lambda *terms: like_float_input(_variadic_shape(*terms)))
@widening
def mean(*terms: Array) -> Array:
    return np.asarray(add_all(*terms) / len(terms))


@operator("Max", shape=_variadic_shape)
def maximum(*operands: Array) -> Array:
    return functools.reduce(np.maximum, operands)


@operator("Min", shape=_variadic_shape)
def minimum(*operands: Array) -> Array:
    return functools.reduce(np.minimum, operands)


def _unary(name: str, function: Any, takes_integers: bool = False) -> Operator:
    # The lambda hides the ufunc's second argument, which is its output.
    shape = like_numeric_input if takes_integers else like_float_input
    return Operator(name, lambda x: function(x), shape=shape)


absolute = _unary("Abs", np.abs, takes_integers=True)
negate = _unary("Neg", np.negative, takes_integers=True)
ceil = _unary("Ceil", np.ceil)
floor = _unary("Floor", np.floor)
round_to_even = _unary("Round", np.rint)
sign = _unary("Sign", np.sign, takes_integers=True)
sin = _unary("Sin", np.sin)
cos = _unary("Cos", np.cos)
exp = _unary("Exp", np.exp)
log = _unary("Log", np.log)
reciprocal = _unary("Reciprocal", np.reciprocal)
sqrt = _unary("Sqrt", np.sqrt)
tanh = _unary("Tanh", np.tanh)
tan = _unary("Tan", np.tan)
sinh = _unary("Sinh", np.sinh)
cosh = _unary("Cosh", np.cosh)
arcsin = _unary("Asin", np.arcsin)
arccos = _unary("Acos", np.arccos)
arctan = _unary("Atan", np.arctan)
arcsinh = _unary("Asinh", np.arcsinh)
arccosh = _unary("Acosh", np.arccosh)
arctanh = _unary("Atanh", np.arctanh)
expm1 = _unary("Expm1", np.expm1)
log1p = _unary("Log1p", np.log1p)
