"""Operators that normalise along an axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from xdl.ir import Method, Node
from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators import fixed_point
from xdl_cpu.operators.checks import like_float_input, positive_axis, require, require_float
from xdl_cpu.operators.integer import quantization_of
from xdl_cpu.operators.windows import channel_axis


def _resolve_batch(
    *_: TensorType,
    epsilon: float = 1e-5,
    layout: str = "NCHW",
    training_mode: int = 0,
    momentum: float = 0.9,
) -> dict[str, Any]:
    require(not training_mode, "it is in training mode; export the model for inference")
    return {"epsilon": float(epsilon), "layout": layout}


def _batch_shape(x: TensorType, *parameters: TensorType, epsilon: float, layout: str) -> TensorType:
    require(x.ndim >= 2, "it needs a batch and channels")
    channels = x.shape[channel_axis(layout, x.ndim)]
    fits = [parameter.shape for parameter in parameters] == [(channels,)] * 4
    require(fits, f"it needs a scale, bias, mean and variance of {channels} elements")
    for parameter in parameters:
        require_float(parameter)
    return like_float_input(x)


@operator("BatchNormalization", resolve=_resolve_batch, shape=_batch_shape)
def batch_normalization(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float,
    layout: str,
) -> Array:
    axis = channel_axis(layout, x.ndim)
    result = (np.moveaxis(x, axis, -1) - mean) * (scale / np.sqrt(variance + epsilon)) + bias
    return np.asarray(np.moveaxis(result, -1, axis), x.dtype)


def _resolve_softmax(x: TensorType, *, axis: int = -1, **rest: float) -> dict[str, Any]:
    return {"axis": positive_axis(axis, x.ndim), **{name: float(rest[name]) for name in rest}}


def _softmax_shape(x: TensorType, *, axis: int, beta: float = 1.0) -> TensorType:
    return like_float_input(x)


def _integer_softmax(node: Node, inputs: Sequence[Array | None]) -> Array | None:
    x = np.asarray(inputs[0])
    if node.arithmetic.method is not Method.FIXED_POINT or x.itemsize > 1 or not x.size:
        return None
    scale = float(quantization_of(node.input(0)).scale[0]) * node.attributes.get("beta", 1.0)
    require(0 <= scale < np.inf, "its beta is negative or not finite")
    steps = fixed_point.softmax(x, scale, node.attributes["axis"])
    limits = np.iinfo(node.outputs[0].static_dtype)
    return np.asarray(np.minimum(steps + limits.min, limits.max), limits.dtype)


@operator("Softmax", resolve=_resolve_softmax, shape=_softmax_shape, integer=_integer_softmax)
def softmax(x: Array, *, axis: int, beta: float = 1.0) -> Array:
    scaled = x if beta == 1 else x * beta
    exponentials = np.exp(scaled - scaled.max(axis, keepdims=True, initial=-np.inf))
    return np.asarray(exponentials / exponentials.sum(axis, keepdims=True))


@operator("LogSoftmax", resolve=_resolve_softmax, shape=lambda x, *, axis: like_float_input(x))
def log_softmax(x: Array, *, axis: int) -> Array:
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)))
