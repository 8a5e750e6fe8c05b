"""Conversions between real and integer tensors.

With one input, the integer side carries the quantization and the operator is the identity on
real numbers. With ONNX's scale and zero point as inputs, the integer side is a plain tensor.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators.checks import (
    like_float_input,
    positive_axis,
    require,
    require_float,
    require_numbers,
)
from xdl_cpu.operators.integer import requantize


def _check_parameters(
    x: TensorType, scale: TensorType, zero_point: TensorType | None, axis: int
) -> None:
    require_float(scale)
    for parameter in (scale, zero_point):
        if parameter is not None and parameter.shape not in ((), (1,)):
            channels = x.shape[positive_axis(axis, x.ndim)]
            require(parameter.shape == (channels,), f"its parameters do not fit axis {axis}")
    if scale.data is not None:
        usable = np.isfinite(scale.data) & (scale.data != 0)
        require(np.all(usable), "a scale is zero or not finite")


def _along(parameter: Array | None, x: Array, axis: int) -> Array:
    if parameter is None:
        return np.zeros((), np.int32)
    if parameter.size == 1:
        return parameter.reshape(())
    return parameter.reshape([-1 if index == axis % x.ndim else 1 for index in range(x.ndim)])


def _quantize_shape(
    x: TensorType,
    scale: TensorType | None = None,
    zero_point: TensorType | None = None,
    *,
    axis: int = 1,
    output_dtype: DTypeLike = "uint8",
) -> TensorType:
    if scale is None:
        return like_float_input(x)
    require_numbers(x)
    _check_parameters(x, scale, zero_point, axis)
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
) -> TensorType:
    if scale is None:
        return like_float_input(x)
    _check_parameters(x, scale, zero_point, axis)
    if x.dtype.kind not in "iu":
        raise ValueError(f"it cannot dequantize {x.dtype}")
    require(zero_point is None or zero_point.dtype == x.dtype, "its zero point is of another type")
    return TensorType(x.shape, scale.dtype)


@operator("QuantizeLinear", shape=_quantize_shape, integer=requantize)
def quantize(
    x: Array,
    scale: Array | None = None,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    output_dtype: DTypeLike = "uint8",
) -> Array:
    if scale is None:
        return x
    limits = np.iinfo(np.dtype(output_dtype).name if zero_point is None else zero_point.dtype)
    steps = np.rint(x / _along(scale, x, axis)).astype(np.float64) + _along(zero_point, x, axis)
    return np.asarray(np.fmin(np.fmax(steps, limits.min), limits.max), limits.dtype)


@operator("DequantizeLinear", shape=_dequantize_shape)
def dequantize(
    x: Array, scale: Array | None = None, zero_point: Array | None = None, *, axis: int = 1
) -> Array:
    if scale is None:
        return x
    centred = x.astype(np.int64) - _along(zero_point, x, axis)
    return np.asarray(centred.astype(np.float32) * _along(scale, x, axis), scale.dtype)
