"""Quantized operators whose integer form is TFLite's own.

Each function is the meaning on real numbers, and its `integer` form gives LiteRT's bits.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xdl.ir import Node, Quantization, Value
from xdl.plugin import Array, TensorType, operator
from xdl_tflite.operators import fixed_point, tables
from xdl_tflite.operators.fixed_point import EXP_INTEGER_BITS, SUM_INTEGER_BITS
from xdl_tflite.operators.rules import (
    broadcast,
    like_input,
    on_stored,
    positive_axis,
    require,
    whole_numbers,
)

_Inputs = Sequence[Array | None]
_RELATIONS = {
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
}
_COMPARISON_HEADROOM = 8
_EXP_POINT = 31 - EXP_INTEGER_BITS


def _quantization(value: Value) -> Quantization:
    if value.quantization is None or value.quantization.axis is not None:
        raise ValueError(f"'{value.name}' needs to be quantized as a whole")
    return value.quantization


def _scale(value: Value) -> float:
    return float(_quantization(value).scale[0])


def _centred(node: Node, inputs: _Inputs, position: int = 0) -> Array:
    return _quantization(node.input(position)).centre(np.asarray(inputs[position]))


def _stored(node: Node, steps: Array) -> Array:
    output = node.outputs[0]
    return _quantization(output).saturate(np.asarray(steps), output.static_dtype)


@on_stored("Relabel", shape=like_input)
def relabel(x: Array) -> Array:
    """The same stored integers, in a tensor that gains, loses or changes its quantization."""
    return x


def _integer_quotient(node: Node, inputs: _Inputs) -> Array:
    dividend, divisor = _centred(node, inputs), _centred(node, inputs, 1)
    dividend = np.where(divisor < 0, -dividend, dividend)
    ratio = _scale(node.input(0)) / (_scale(node.input(1)) * _scale(node.outputs[0]))
    multiplier, exponent = fixed_point.quantized_multiplier(ratio)
    inverse, bits = fixed_point.reciprocal(np.maximum(np.abs(divisor), 1))
    headroom = 31 - fixed_point.bit_length(np.where(dividend < 0, ~dividend, dividend))
    quotient = fixed_point.multiply(dividend << headroom, inverse)
    steps = fixed_point.rescale(quotient, multiplier, exponent - bits - headroom)
    return _stored(node, np.where(divisor == 0, np.sign(dividend) * fixed_point.ONE, steps))


@operator("QuantizedDiv", domain="tflite", shape=broadcast, integer=_integer_quotient)
def divide(a: Array, b: Array) -> Array:
    return np.asarray(a / b)


def _integer_comparison(node: Node, inputs: _Inputs) -> Array:
    sides = [
        fixed_point.rescale(
            _centred(node, inputs, position) << _COMPARISON_HEADROOM,
            *fixed_point.quantized_multiplier(_scale(node.input(position))),
        )
        for position in (0, 1)
    ]
    return np.asarray(compare(*sides, **node.attributes))


def _comparison_shape(a: TensorType, b: TensorType, *, relation: str) -> TensorType:
    require(relation in _RELATIONS, f"the relation {relation!r} is unknown")
    return TensorType(broadcast(a, b).shape, np.dtype(bool))


@operator("QuantizedCompare", domain="tflite", shape=_comparison_shape, integer=_integer_comparison)
def compare(a: Array, b: Array, *, relation: str) -> Array:
    return np.asarray(_RELATIONS[relation](a, b))


def _row_shape(x: TensorType, **_: Any) -> TensorType:
    require(x.ndim and x.shape[-1], "its rows are empty")
    return like_input(x)


def _below_maximum(x: Array) -> Array:
    return np.asarray(x - x.max(-1, keepdims=True))


class _Exponentials:
    """The exponentials of 8-bit rows, less their maxima, and each row's total."""

    def __init__(self, x: Array, scale: float) -> None:
        ratio = min(scale * 2**_EXP_POINT, 2**30 - 1)
        self.multiplier, self.exponent = fixed_point.quantized_multiplier(ratio)
        self.lowest = -((31 << _EXP_POINT) >> max(self.exponent, 0))
        self.differences = _below_maximum(x)
        possible = -np.arange(256)
        arguments = fixed_point.rescale(possible, self.multiplier, self.exponent)
        terms = np.where(possible >= self.lowest, fixed_point.exp(arguments), 0)
        self.arguments, self.terms = arguments[-self.differences], terms[-self.differences]
        self.totals = fixed_point.shift_right(self.terms, SUM_INTEGER_BITS).sum(-1, keepdims=True)


@functools.cache
def _softmax_tables() -> tuple[Array, Array]:
    """Return exp(x) on [-10, 0], and 1 / (1 + x) on [0, 1]."""
    return tables.knots(np.exp, -10.0, 0.0, 2.0), tables.knots(lambda x: 1 / (1 + x), 0.0, 1.0, 2.0)


def _softmax_of_int16(x: Array, scale: float) -> Array:
    exponentials, inverses = _softmax_tables()
    ratio = scale / (10 / 65535)
    left = max(math.frexp(ratio)[1], 0)
    # An attention mask of -1e9 makes the scale so coarse that this shift wraps, as in LiteRT.
    shifted = (_below_maximum(x) << left % 32).astype(np.int32).astype(np.int64)
    multiplier = fixed_point.quantized_multiplier(math.ldexp(ratio, -left))
    arguments = np.clip(fixed_point.rescale(shifted, *multiplier) + 32767, -32768, 32767)
    terms = tables.interpolate(exponentials, arguments).astype(np.int64)
    totals = terms.sum(-1, keepdims=True)
    length = fixed_point.bit_length(totals)
    normalised = ((totals << np.maximum(31 - length, 0)) + 2**13) >> 14
    inverse = tables.interpolate(inverses, np.clip(normalised - 3 * 2**15, -32768, 32767))
    return np.asarray(np.clip(fixed_point.shift_right(terms * inverse, length - 1), 0, 32767))


def _integer_softmax(node: Node, inputs: _Inputs) -> Array:
    x, scale = _centred(node, inputs), _scale(node.input(0)) * node.attributes["beta"]
    limits = np.iinfo(node.outputs[0].static_dtype)
    if node.input(0).static_dtype.itemsize == 2:
        return _softmax_of_int16(x, scale).astype(limits.dtype)
    rows = _Exponentials(x, scale)
    inverse, bits = fixed_point.reciprocal(rows.totals)
    shares = fixed_point.multiply(inverse, rows.terms)
    steps = fixed_point.shift_right(shares, bits + SUM_INTEGER_BITS - limits.bits)
    return np.asarray(np.minimum(steps + limits.min, limits.max), limits.dtype)


@operator("WideSoftmax", domain="tflite", shape=_row_shape, integer=_integer_softmax)
def softmax(x: Array, *, beta: float) -> Array:
    """A softmax into 16 bits."""
    return np.asarray(np.exp(log_softmax(x * beta)))


def _integer_log_softmax(node: Node, inputs: _Inputs) -> Array:
    require(node.input(0).static_dtype.itemsize == 1, "its input must have 8 bits")
    rows = _Exponentials(_centred(node, inputs), _scale(node.input(0)))
    logarithms = fixed_point.log(rows.totals)
    # A difference further down than this would leave 32 bits once the logarithm is taken off.
    back = fixed_point.quantized_multiplier(2.0 ** (31 - rows.exponent) / rows.multiplier)
    floor = np.maximum(rows.lowest - 1, fixed_point.rescale(logarithms - 2**31, *back))
    steps = fixed_point.shift_right(rows.arguments - logarithms, _EXP_POINT - 4)
    return _stored(node, np.where(rows.differences > floor, steps, -256))


@operator("QuantizedLogSoftmax", domain="tflite", shape=_row_shape, integer=_integer_log_softmax)
def log_softmax(x: Array) -> Array:
    differences = _below_maximum(x)
    return np.asarray(differences - np.log(np.exp(differences).sum(-1, keepdims=True)))


def _integer_l2_normalization(node: Node, inputs: _Inputs) -> Array:
    x = _centred(node, inputs)
    multiplier, exponent = fixed_point.inverse_square_root((x * x).sum(-1, keepdims=True))
    # The result has 7 fractional bits, which the two types bring in at different points.
    if node.input(0).dtype == np.uint8:
        return _stored(node, fixed_point.rescale(x << 7, multiplier, exponent))
    return _stored(node, fixed_point.rescale(x, multiplier, exponent + 7))


@operator("QuantizedL2Norm", domain="tflite", shape=_row_shape, integer=_integer_l2_normalization)
def l2_normalization(x: Array) -> Array:
    return np.asarray(x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-6))


def _reduced_axes(axes: Array, rank: int) -> tuple[int, ...]:
    return tuple(sorted({positive_axis(axis, rank) for axis in whole_numbers(axes, "axes")}))


def _product_shape(x: TensorType, axes: TensorType, *, keepdims: int) -> TensorType | None:
    if axes.data is None:
        return None
    return x.with_shape(product(np.broadcast_to(0, x.shape), axes.data, keepdims=keepdims).shape)


def _integer_product(node: Node, inputs: _Inputs) -> Array:
    """Each factor brings in an equal share of the output's scale, so that nothing overflows."""
    x, output = _centred(node, inputs), node.outputs[0]
    require(x.size, "its input is empty")
    axes = _reduced_axes(np.asarray(inputs[1]), x.ndim)
    count = math.prod(x.shape[axis] for axis in axes)
    share = _scale(node.input(0)) / _scale(output) ** (1 / count)
    multiplier, exponent = fixed_point.quantized_multiplier(share)
    require(exponent < 15, "its output's scale is too fine for its input's")
    short = min((multiplier + 2**15) >> 16, 2**15 - 1)

    def rescaled(wide: Array) -> Array:
        steps = (wide * short + 2 ** (14 - exponent)) >> (15 - exponent)
        return np.asarray(np.clip(steps, -(2**31), fixed_point.ONE))

    factors = np.moveaxis(x, axes, range(len(axes))).reshape(count, -1)
    result = rescaled(functools.reduce(lambda total, factor: rescaled(total * factor), factors))
    shape = x.sum(axes, keepdims=bool(node.attributes["keepdims"])).shape
    return _stored(node, result.reshape(shape))


@operator("QuantizedProduct", domain="tflite", shape=_product_shape, integer=_integer_product)
def product(x: Array, axes: Array, *, keepdims: int) -> Array:
    return np.asarray(x.prod(_reduced_axes(axes, x.ndim), keepdims=bool(keepdims)))
