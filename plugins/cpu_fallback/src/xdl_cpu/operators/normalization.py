"""Operators that normalise along an axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators.checks import (
    broadcast,
    common_dtype,
    like_float_input,
    positive_axes,
    positive_axis,
    require,
    require_choice,
    require_count,
    require_float,
    resolve_axis,
)
from xdl_cpu.operators.precision import widening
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
@widening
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


def _average(x: Array, axes: Sequence[int]) -> Array:
    total = x.sum(tuple(axes), np.float64, keepdims=True)
    return np.asarray(total / math.prod(x.shape[axis] for axis in axes))


def _moments(x: Array, axes: Sequence[int]) -> tuple[Array, Array]:
    """Return the mean and the variance, in float64."""
    mean = _average(x, axes)
    return mean, _average(np.square(x - mean), axes)


def _standardise(x: Array, axes: range, epsilon: float) -> Array:
    mean, variance = _moments(x, axes)
    return np.asarray((x - mean) / np.sqrt(variance + epsilon))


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


def _statistics_shapes(x: TensorType, *, axis: int, epsilon: float) -> list[TensorType]:
    require_float(x)
    return [TensorType(x.shape[:axis] + (1,) * (x.ndim - axis), np.dtype(np.float32))] * 2


@operator("LayerStatistics", domain="xdl", resolve=_resolve_layer, shape=_statistics_shapes)
def layer_statistics(x: Array, *, axis: int, epsilon: float) -> list[Array]:
    """LayerNormalization's optional outputs: the mean, and the inverse of the deviation."""
    mean, variance = _moments(x, range(axis, x.ndim))
    return [mean.astype(np.float32), (1 / np.sqrt(variance + epsilon)).astype(np.float32)]


def _root_mean_square_shape(x: TensorType, scale: TensorType, **_: Any) -> TensorType:
    require_float(x)
    require(broadcast(x.shape, scale.shape) == x.shape, "its scale is larger than its input")
    return like_float_input(scale.with_shape(x.shape))


@operator("RMSNormalization", resolve=_resolve_layer, shape=_root_mean_square_shape)
def root_mean_square_normalization(x: Array, scale: Array, *, axis: int, epsilon: float) -> Array:
    power = _average(np.square(x, dtype=np.float64), range(axis, x.ndim))
    return np.asarray(x / np.sqrt(power + epsilon) * scale, scale.dtype)


def _group_shape(
    x: TensorType, scale: TensorType, bias: TensorType, *, num_groups: int, epsilon: float = EPSILON
) -> TensorType:
    require(x.ndim >= 2, "it needs a batch and channels")
    require_count(num_groups, "num_groups")
    require(x.shape[1] % num_groups == 0, f"{x.shape[1]} channels do not make {num_groups} groups")
    # Before opset 21 there was one of each for a group.
    fits = scale.shape == bias.shape and scale.shape in (x.shape[1:2], (num_groups,))
    require(fits, "its scale and bias fit neither its channels nor its groups")
    common_dtype(x, scale, bias)
    return like_float_input(x)


@operator("GroupNormalization", shape=_group_shape)
def group_normalization(
    x: Array, scale: Array, bias: Array, *, num_groups: int, epsilon: float = EPSILON
) -> Array:
    groups = x.reshape(len(x), num_groups, x.shape[1] // num_groups, math.prod(x.shape[2:]))
    by_group = (num_groups, len(scale) // num_groups, 1)
    result = _standardise(groups, range(2, 4), epsilon) * scale.reshape(by_group)
    return np.asarray(result + bias.reshape(by_group), x.dtype).reshape(x.shape)


def _resolve_mean_variance(
    x: TensorType, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9
) -> dict[str, Any]:
    return {"axes": positive_axes(axes or range(x.ndim), x.ndim), "epsilon": float(epsilon)}


@operator(
    "MeanVarianceNormalization",
    resolve=_resolve_mean_variance,
    shape=lambda x, **_: like_float_input(x),
)
def mean_variance_normalization(x: Array, *, axes: Sequence[int], epsilon: float) -> Array:
    mean, variance = _moments(x, axes)
    return np.asarray((x - mean) / (np.sqrt(variance) + epsilon), x.dtype)


def _unit_shape(x: TensorType, *, axis: int, p: int = 2) -> TensorType:
    require_choice(p, (1, 2), "p")
    return like_float_input(x)


@operator("LpNormalization", resolve=resolve_axis(-1), shape=_unit_shape)
def lp_normalization(x: Array, *, axis: int, p: int = 2) -> Array:
    norm = np.linalg.norm(x.astype(np.float64), p, axis, keepdims=True)
    return np.asarray(x / np.where(norm == 0, 1, norm), x.dtype)


def _resolve_local(
    x: TensorType,
    *,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    bias: float = 1.0,
    layout: str = "NCHW",
) -> dict[str, Any]:
    require(x.ndim >= 2, "it needs a batch and channels")
    require_count(size, "size")
    channel_axis(layout, x.ndim)
    numbers = {"alpha": float(alpha), "beta": float(beta), "bias": float(bias)}
    return {"size": size, "layout": layout, **numbers}


@operator("LRN", resolve=_resolve_local, shape=lambda x, **_: like_float_input(x))
@widening
def local_response_normalization(
    x: Array, *, size: int, alpha: float, beta: float, bias: float, layout: str
) -> Array:
    axis = channel_axis(layout, x.ndim)
    squares = np.moveaxis(np.square(x), axis, 0)
    total = squares.copy(order="K")
    for distance in range(1, min(size // 2 + 1, len(squares))):
        total[:-distance] += squares[distance:]
        if distance <= (size - 1) // 2:
            total[distance:] += squares[:-distance]
    return np.asarray(x / (bias + alpha / size * np.moveaxis(total, 0, axis)) ** beta)
