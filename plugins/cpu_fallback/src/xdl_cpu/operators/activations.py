"""Activation functions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xdl.ir import Node
from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators.checks import broadcast, common_dtype, like_float_input, like_input, require
from xdl_cpu.operators.integer import quantization_of, requantize


def _with_parameters(x: TensorType, **parameters: float) -> TensorType:
    numbers = all(isinstance(value, int | float) for value in parameters.values())
    require(numbers, f"its attributes {', '.join(parameters)} must be numbers")
    return like_float_input(x)


def _clip_shape(
    x: TensorType, low: TensorType | None = None, high: TensorType | None = None
) -> TensorType:
    scalars = all(bound is None or bound.shape in ((), (1,)) for bound in (low, high))
    require(scalars, "its bounds must be single numbers")
    return TensorType(x.shape, common_dtype(x, low, high))


def _prelu_shape(x: TensorType, slope: TensorType) -> TensorType:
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


@operator("Relu", shape=like_input, integer=_integer_clip)
def relu(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0), x.dtype)


@operator("Clip", shape=_clip_shape, integer=_integer_clip)
def clip(x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    if low is not None:
        x = np.maximum(x, low.reshape(()))
    return x if high is None else np.minimum(x, high.reshape(()))


@operator("LeakyRelu", shape=_with_parameters)
def leaky_relu(x: Array, *, alpha: float = 0.01) -> Array:
    return np.where(x < 0, x * alpha, x)


@operator("PRelu", shape=_prelu_shape)
def prelu(x: Array, slope: Array) -> Array:
    return np.where(x < 0, x * slope, x)


@operator("Elu", shape=_with_parameters)
def elu(x: Array, *, alpha: float = 1.0) -> Array:
    return np.where(x < 0, alpha * np.expm1(x), x)


@operator("Sigmoid", shape=like_float_input)
def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


@operator("HardSigmoid", shape=_with_parameters)
def hard_sigmoid(x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return np.asarray(np.clip(x * alpha + beta, 0, 1))


@operator("HardSwish", shape=like_float_input)
def hard_swish(x: Array) -> Array:
    return np.asarray(x * hard_sigmoid(x, alpha=1 / 6, beta=0.5))
