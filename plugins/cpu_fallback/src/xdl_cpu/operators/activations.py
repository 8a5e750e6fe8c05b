"""Activation functions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xdl.ir import Method, Node, Rescale, Rounding
from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators import fixed_point
from xdl_cpu.operators.checks import (
    broadcast,
    common_dtype,
    like_float_input,
    like_numeric_input,
    require,
    require_numbers,
    require_single,
    with_numbers,
)
from xdl_cpu.operators.integer import centred, is_wide, quantization_of, requantize
from xdl_cpu.operators.precision import widening

_LEAK = 0.01
SELU_ALPHA = 1.6732632423543772
SELU_GAMMA = 1.0507009873554805


def _clip_shape(
    x: TensorType, low: TensorType | None = None, high: TensorType | None = None
) -> TensorType:
    require_single(low, x, "lower bound")
    require_single(high, x, "upper bound")
    return like_numeric_input(x)


def _prelu_shape(x: TensorType, slope: TensorType) -> TensorType:
    require_numbers(x)
    require(broadcast(x.shape, slope.shape) == x.shape, "its slope is larger than its input")
    return TensorType(x.shape, common_dtype(x, slope))


def _integer_clip(node: Node, inputs: Sequence[Array | None]) -> Array | None:
    if (rescaled := requantize(node, inputs)) is None:
        return None
    bounds = [np.zeros(())] if node.op == "Relu" else inputs[1:]
    quantization, rounding = quantization_of(node.outputs[0]), node.arithmetic.rounding
    limits = [
        None if bound is None else quantization.quantize(bound, rescaled.dtype, rounding)
        for bound in bounds
    ]
    return np.asarray(clip(rescaled, *limits))


def _scales(node: Node) -> tuple[np.float32, np.float32]:
    return quantization_of(node.input(0)).scale[0], quantization_of(node.outputs[0]).scale[0]


def _saturate(node: Node, steps: Array) -> Array:
    return quantization_of(node.outputs[0]).saturate(steps, node.outputs[0].static_dtype)


def _two_slopes(node: Node, x: Array, negatives: Array, slope: float) -> Array:
    """TFLite rescales each side of zero by its own multiplier."""
    source, result = map(float, _scales(node))
    above = Rescale.from_ratio(source / result, Rounding.DOUBLE)
    below = Rescale.from_ratio(source * abs(slope) / result, Rounding.DOUBLE)
    wide, signed = is_wide(node), negatives * int(np.sign(slope))
    steps = np.where(x >= 0, above.apply(x, wide=wide), below.apply(signed, wide=wide))
    return _saturate(node, steps)


def _integer_leaky_relu(node: Node, inputs: Sequence[Array | None]) -> Array | None:
    if node.arithmetic.method is not Method.FIXED_POINT:
        return None
    x = centred(node, inputs, 0)
    return _two_slopes(node, x, x, node.attributes.get("alpha", _LEAK))


def _integer_prelu(node: Node, inputs: Sequence[Array | None]) -> Array | None:
    if node.arithmetic.method is not Method.FIXED_POINT:
        return None
    x, slopes = centred(node, inputs, 0), quantization_of(node.input(1))
    require(slopes.axis is None, "its slope is quantized by channel")
    return _two_slopes(node, x, np.asarray(x * centred(node, inputs, 1)), float(slopes.scale[0]))


def _integer_hard_swish(node: Node, inputs: Sequence[Array | None]) -> Array | None:
    if node.arithmetic.method is not Method.FIXED_POINT:
        return None
    return _saturate(node, fixed_point.hard_swish(centred(node, inputs, 0), *_scales(node)))


@operator("Relu", shape=like_numeric_input, integer=_integer_clip)
def relu(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0), x.dtype)


@operator("Clip", shape=_clip_shape, integer=_integer_clip)
def clip(x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    if low is not None:
        x = np.maximum(x, low.reshape(()).astype(x.dtype))
    return x if high is None else np.minimum(x, high.reshape(()).astype(x.dtype))


@operator("LeakyRelu", shape=with_numbers, integer=_integer_leaky_relu)
@widening
def leaky_relu(x: Array, *, alpha: float = _LEAK) -> Array:
    return np.where(x < 0, x * alpha, x)


@operator("PRelu", shape=_prelu_shape, integer=_integer_prelu)
def prelu(x: Array, slope: Array) -> Array:
    return np.where(x < 0, x * slope, x)


@operator("Elu", shape=with_numbers)
@widening
def elu(x: Array, *, alpha: float = 1.0) -> Array:
    return np.where(x < 0, alpha * np.expm1(x), x)


@operator("Sigmoid", shape=like_float_input)
@widening
def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


@operator("HardSigmoid", shape=with_numbers)
@widening
def hard_sigmoid(x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return np.asarray(np.clip(x * alpha + beta, 0, 1))


@operator("HardSwish", shape=like_float_input, integer=_integer_hard_swish)
@widening
def hard_swish(x: Array) -> Array:
    return np.asarray(x * hard_sigmoid(x, alpha=1 / 6, beta=0.5))


@operator("Selu", shape=with_numbers)
@widening
def selu(x: Array, *, alpha: float = SELU_ALPHA, gamma: float = SELU_GAMMA) -> Array:
    return np.asarray(gamma * elu(x, alpha=alpha))


@operator("Softplus", shape=like_float_input)
def softplus(x: Array) -> Array:
    return np.asarray(np.logaddexp(x, 0))


@operator("Softsign", shape=like_float_input)
@widening
def softsign(x: Array) -> Array:
    return np.asarray(x / (1 + np.abs(x)))


@operator("Mish", shape=like_float_input)
@widening
def mish(x: Array) -> Array:
    return np.asarray(x * np.tanh(softplus(x)))


@operator("Swish", shape=with_numbers)
@widening
def swish(x: Array, *, alpha: float = 1.0) -> Array:
    return np.asarray(x * sigmoid(x * alpha))


@operator("Celu", shape=with_numbers)
@widening
def celu(x: Array, *, alpha: float = 1.0) -> Array:
    return np.asarray(np.maximum(x, 0) + np.minimum(alpha * np.expm1(x / alpha), 0))


@operator("ThresholdedRelu", shape=with_numbers)
def thresholded_relu(x: Array, *, alpha: float = 1.0) -> Array:
    return np.where(x > alpha, x, 0)


@operator("Shrink", shape=lambda x, *, bias=0.0, lambd=0.5: like_numeric_input(x))
@widening
def shrink(x: Array, *, bias: float = 0.0, lambd: float = 0.5) -> Array:
    return np.where(x < -lambd, x + bias, np.where(x > lambd, x - bias, 0)).astype(x.dtype)
