"""Operators that lay out a regular pattern: a fill, a ramp, a diagonal, a triangle."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators.checks import (
    common_dtype,
    integers,
    like_input,
    number_type,
    positive_axis,
    require,
    require_numbers,
    require_one,
    require_rank,
)


def _filled_shape(shape: TensorType, *, value: Array | None = None) -> TensorType | None:
    require(value is None or np.size(value) == 1, "its value must be one number")
    if shape.data is None:
        return None
    sizes = tuple(integers(shape.data))
    require(min(sizes, default=0) >= 0, "a size is negative")
    return TensorType(sizes, np.dtype("float32") if value is None else value.dtype)


@operator("ConstantOfShape", shape=_filled_shape)
def constant_of_shape(shape: Array, *, value: Array | None = None) -> Array:
    return np.full(integers(shape), np.float32(0) if value is None else value.reshape(()))


def _range_length(start: Array, limit: Array, delta: Array) -> int:
    span, step = limit.item() - start.item(), delta.item()
    require(step != 0, "its delta is zero")
    return max(math.ceil(span / step) if isinstance(step, float) else -(-span // step), 0)


def _range_shape(start: TensorType, limit: TensorType, delta: TensorType) -> TensorType | None:
    require_numbers(start)
    dtype = common_dtype(start, limit, delta)
    sizes = {math.prod(operand.shape) for operand in (start, limit, delta)}
    require(sizes == {1}, "its start, limit and delta must be one number each")
    if start.data is None or limit.data is None or delta.data is None:
        return None
    return TensorType((_range_length(start.data, limit.data, delta.data),), dtype)


@operator("Range", shape=_range_shape)
def number_range(start: Array, limit: Array, delta: Array) -> Array:
    steps = np.arange(_range_length(start, limit, delta))
    return np.asarray(start.item() + steps * delta.item()).astype(start.dtype)


def _eye_shape(x: TensorType, *, dtype: DTypeLike | None = None, k: int = 0) -> TensorType:
    require_rank(x, 2)
    require(isinstance(k, int), f"k {k!r} is not an integer")
    return TensorType(x.shape, number_type(dtype or x.dtype))


@operator("EyeLike", shape=_eye_shape)
def eye_like(x: Array, *, dtype: DTypeLike | None = None, k: int = 0) -> Array:
    return np.asarray(_diagonal_numbers(x) == k, dtype or x.dtype)


def _diagonal_numbers(x: Array) -> Array:
    rows, columns = x.shape[-2:]
    return np.arange(columns) - np.arange(rows)[:, None]


def _triangle_shape(x: TensorType, k: TensorType | None = None, *, upper: int = 1) -> TensorType:
    require(x.ndim >= 2, "it needs a matrix")
    require_one(k, "k")
    return like_input(x)


@operator("Trilu", shape=_triangle_shape)
def triangle(x: Array, k: Array | None = None, *, upper: int = 1) -> Array:
    numbers, edge = _diagonal_numbers(x), 0 if k is None else k.item()
    blank = np.array("" if x.dtype.hasobject else 0, x.dtype)
    return np.where(numbers >= edge if upper else numbers <= edge, x, blank)


def _one_hot_shape(
    indices: TensorType, depth: TensorType, values: TensorType, *, axis: int = -1
) -> TensorType | None:
    require_numbers(indices)
    require_one(depth, "depth", "iuf")
    require(values.shape == (2,), "its values must be a pair: off and on")
    axis = positive_axis(axis, indices.ndim + 1)
    if depth.data is None:
        return None
    require(0 <= depth.data.item() < math.inf, f"its depth is {depth.data.item()}")
    return values.with_shape((*indices.shape[:axis], int(depth.data.item()), *indices.shape[axis:]))


@operator("OneHot", shape=_one_hot_shape)
def one_hot(indices: Array, depth: Array, values: Array, *, axis: int = -1) -> Array:
    count, positions = int(depth.item()), indices.astype(np.int64)[..., None]
    is_on = np.where(positions < 0, positions + count, positions) == np.arange(count)
    return np.where(np.moveaxis(is_on, -1, axis), values[1:], values[:1])
