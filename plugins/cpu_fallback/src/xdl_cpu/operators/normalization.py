"""Operators that normalise along an axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from xdl.ir import Method, Node
from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators import fixed_point
from xdl_cpu.operators.checks import (
    broadcast,
    common_dtype,
    like_float_input,
    positive_axis,
    require,
    require_float,
)
from xdl_cpu.operators.integer import quantization_of
from xdl_cpu.operators.windows import channel_axis, channels_last, from_channels_last

EPSILON = 1e-5


def _resolve_batch(
    *_: TensorType,
    epsilon: float = EPSILON,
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


def _standardise(x: Array, axes: range, epsilon: float) -> Array:
    deviations = x - x.mean(tuple(axes), np.float64, keepdims=True)
    variance = np.square(deviations).mean(tuple(axes), keepdims=True)
    return np.asarray(deviations / np.sqrt(variance + epsilon))


def _instance_shape(
    x: TensorType, scale: TensorType, bias: TensorType, *, epsilon: float = EPSILON
) -> TensorType:
    require(x.ndim >= 3, "it needs a batch, channels and a plane")
    require(scale.shape == bias.shape == x.shape[1:2], "its scale and bias do not fit its channels")
    common_dtype(x, scale, bias)
    return like_float_input(x)


@operator("InstanceNormalization", shape=_instance_shape)
def instance_normalization(
    x: Array, scale: Array, bias: Array, *, epsilon: float = EPSILON
) -> Array:
    standard = channels_last(_standardise(x, range(2, x.ndim), epsilon), "NCHW")
    return from_channels_last(standard * scale + bias, "NCHW").astype(x.dtype)


def _resolve_layer(
    x: TensorType, *_: TensorType | None, axis: int = -1, epsilon: float = EPSILON
) -> dict[str, Any]:
    return {"axis": positive_axis(axis, x.ndim), "epsilon": float(epsilon)}


def _layer_shape(
    x: TensorType, scale: TensorType, bias: TensorType | None = None, **_: Any
) -> TensorType:
    fits = broadcast(x.shape, scale.shape, bias.shape if bias else ()) == x.shape
    require(fits, "its scale or bias is larger than its input")
    common_dtype(x, scale, bias)
    return like_float_input(x)


@operator("LayerNormalization", resolve=_resolve_layer, shape=_layer_shape)
def layer_normalization(
    x: Array, scale: Array, bias: Array | None = None, *, axis: int, epsilon: float
) -> Array:
    result = _standardise(x, range(axis, x.ndim), epsilon) * scale
    return np.asarray(result if bias is None else result + bias, x.dtype)


def _resolve_softmax(
    x: TensorType, *, axis: int = -1, assumed_rank: int | None = None, **rest: float
) -> dict[str, Any]:
    """`assumed_rank` is what a frontend relied on to find the axis. No backend sees it."""
    require(
        assumed_rank in (None, x.ndim),
        f"it has {x.ndim} dimensions, not the {assumed_rank} declared",
    )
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


def _working_type(x: Array) -> Any:
    """float16 would lose the small terms of a sum."""
    return np.promote_types(x.dtype, np.float32).type


@operator("Softmax", resolve=_resolve_softmax, shape=_softmax_shape, integer=_integer_softmax)
def softmax(x: Array, *, axis: int, beta: float = 1.0) -> Array:
    scaled = x * _working_type(x)(beta)
    exponentials = np.exp(scaled - scaled.max(axis, keepdims=True, initial=-np.inf))
    return np.asarray(exponentials / exponentials.sum(axis, keepdims=True), x.dtype)


@operator("LogSoftmax", resolve=_resolve_softmax, shape=lambda x, *, axis: like_float_input(x))
def log_softmax(x: Array, *, axis: int) -> Array:
    shifted = x.astype(_working_type(x)) - x.max(axis, keepdims=True, initial=-np.inf)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)), x.dtype)
