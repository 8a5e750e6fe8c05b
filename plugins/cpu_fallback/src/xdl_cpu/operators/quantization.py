"""Conversions between real and integer tensors.

With one input, the integer side carries the quantization and the operator is the identity on
real numbers. With ONNX's scale and zero point as inputs, the integer side is a plain tensor.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators.checks import (
    like_float_input,
    number_type,
    positive_axis,
    require,
    require_count,
    require_float,
    require_numbers,
)
from xdl_cpu.operators.integer import requantize


def _check_parameters(
    x: TensorType, scale: TensorType, zero_point: TensorType | None, axis: int, block_size: int
) -> None:
    require_float(scale)
    require_count(block_size, "block_size", least=0)
    for parameter in (scale, zero_point):
        if parameter is None or math.prod(parameter.shape) == 1:
            continue
        along = positive_axis(axis, x.ndim)
        due: tuple[int, ...] = (x.shape[along],)
        if block_size:
            due = (*x.shape[:along], -(-x.shape[along] // block_size), *x.shape[along + 1 :])
        require(parameter.shape == due, f"its parameters do not fit axis {axis}")
    if scale.data is not None:
        require(np.isfinite(scale.data).all(), "a scale is not finite")


def _along(parameter: Array | None, x: Array, axis: int, block_size: int) -> Array:
    """Return a scale or a zero point in a shape that broadcasts with `x`."""
    if parameter is None:
        return np.zeros((), np.int32)
    if parameter.size == 1:
        return parameter.reshape(())
    if block_size:
        return parameter.take(np.arange(x.shape[axis]) // block_size, axis)
    return parameter.reshape([-1 if index == axis % x.ndim else 1 for index in range(x.ndim)])


def _quantize_shape(
    x: TensorType,
    scale: TensorType | None = None,
    zero_point: TensorType | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DTypeLike = "uint8",
    precision: DTypeLike | None = None,
) -> TensorType:
    if scale is None:
        return like_float_input(x)
    require_numbers(x)
    number_type(precision or "float32", "f")
    _check_parameters(x, scale, zero_point, axis, block_size)
    # Dequantizing takes a scale of zero, which is what a pruned channel may get.
    require(scale.data is None or scale.data.all(), "a scale is zero")
    dtype = np.dtype(output_dtype) if zero_point is None else zero_point.dtype
    if dtype.kind not in "iu":
        raise ValueError(f"it cannot quantize to {dtype}")
    return TensorType(x.shape, dtype)


def _dequantize_shape(
    x: TensorType,
    scale: TensorType | None = None,
    zero_point: TensorType | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DTypeLike | None = None,
) -> TensorType:
    if scale is None:
        return like_float_input(x)
    _check_parameters(x, scale, zero_point, axis, block_size)
    if x.dtype.kind not in "iu":
        raise ValueError(f"it cannot dequantize {x.dtype}")
    require(zero_point is None or zero_point.dtype == x.dtype, "its zero point is of another type")
    return TensorType(x.shape, number_type(output_dtype or scale.dtype, "f"))


@operator("QuantizeLinear", shape=_quantize_shape, integer=requantize)
def quantize(
    x: Array,
    scale: Array | None = None,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DTypeLike = "uint8",
    precision: DTypeLike | None = None,
) -> Array:
    if scale is None:
        return x
    limits = np.iinfo(np.dtype(output_dtype).name if zero_point is None else zero_point.dtype)
    ratio = np.divide(x, _along(scale, x, axis, block_size), dtype=precision)
    steps = np.rint(ratio).astype(np.float64) + _along(zero_point, x, axis, block_size)
    return np.asarray(np.fmin(np.fmax(steps, limits.min), limits.max), limits.dtype)


@operator("DequantizeLinear", shape=_dequantize_shape)
def dequantize(
    x: Array,
    scale: Array | None = None,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DTypeLike | None = None,
) -> Array:
    if scale is None:
        return x
    centred = x.astype(np.int64) - _along(zero_point, x, axis, block_size)
    real = centred.astype(np.float32) * _along(scale, x, axis, block_size)
    return np.asarray(real, output_dtype or scale.dtype)


def _dynamic_shapes(x: TensorType) -> list[TensorType]:
    require(x.dtype == np.float32, "it takes float32")
    stored = np.dtype(np.uint8)
    return [TensorType(x.shape, stored), x.with_shape(()), TensorType((), stored)]


@operator("DynamicQuantizeLinear", shape=_dynamic_shapes)
def quantize_dynamically(x: Array) -> list[Array]:
    low, high, largest = x.min(initial=0), x.max(initial=0), np.iinfo(np.uint8).max
    scale = np.float32(1) if low == high else (high - low) / largest
    zero_point = np.rint(np.clip(-low / scale, 0, largest))
    steps = np.clip(np.rint(x / scale) + zero_point, 0, largest)
    return [np.asarray(steps, np.uint8), np.asarray(scale), np.asarray(zero_point, np.uint8)]
