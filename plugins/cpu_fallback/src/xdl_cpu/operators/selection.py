"""Operators that choose elements by their values."""

from __future__ import annotations

import numpy as np

from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators.checks import (
    like_float_input,
    positive_axis,
    require,
    require_numbers,
    require_one,
    require_rank,
    resolve_axis,
)

_INDEX = np.dtype(np.int64)
# Finding the best few before sorting them pays once a row is this many times longer.
_PARTITION_RATIO = 4


def _top_shapes(
    x: TensorType, count: TensorType, *, axis: int, largest: int = 1, sorted: int = 1
) -> list[TensorType] | None:
    require_numbers(x)
    require_one(count, "K")
    if count.data is None:
        return None
    wanted = count.data.item()
    require(0 <= wanted <= x.shape[axis], f"it cannot take {wanted} of {x.shape[axis]} elements")
    shape = (*x.shape[:axis], wanted, *x.shape[axis + 1 :])
    return [x.with_shape(shape), TensorType(shape, _INDEX)]


def _smallest(keys: Array, count: int) -> Array:
    """Return the positions of the smallest keys of each row, in order. The earlier wins a tie."""
    if 0 < count * _PARTITION_RATIO < keys.shape[-1]:
        last = np.partition(keys, count - 1)[..., count - 1, None]
        if not np.isnan(last).any():
            chosen, ties = keys < last, keys == last
            chosen |= ties & (ties.cumsum(-1) <= count - chosen.sum(-1, keepdims=True))
            positions = chosen.nonzero()[-1].reshape(*keys.shape[:-1], count)
            order = np.take_along_axis(keys, positions, -1).argsort(stable=True)
            return np.take_along_axis(positions, order, -1)
    return keys.argsort(stable=True)[..., :count]


@operator("TopK", resolve=resolve_axis(-1), shape=_top_shapes)
def top(x: Array, count: Array, *, axis: int, largest: int = 1, sorted: int = 1) -> list[Array]:
    keys = np.moveaxis(x, axis, -1)
    if largest:
        # Negating would wrap unsigned integers, and the lowest signed one.
        keys = -keys if x.dtype.kind == "f" else ~keys
    positions = np.moveaxis(_smallest(keys, count.item()), -1, axis).astype(_INDEX)
    return [np.take_along_axis(x, positions, axis), positions]


@operator("Hardmax", resolve=resolve_axis(-1), shape=lambda x, *, axis: like_float_input(x))
def hardmax(x: Array, *, axis: int) -> Array:
    result = np.zeros(x.shape, x.dtype)
    if x.size:
        np.put_along_axis(result, x.argmax(axis, keepdims=True), 1, axis)
    return result


@operator("NonZero", shape=lambda x: None)
def non_zero(x: Array) -> Array:
    return np.argwhere(x).T.astype(_INDEX)


def _compress_shape(
    x: TensorType, condition: TensorType, *, axis: int | None = None
) -> TensorType | None:
    require(condition.dtype == bool, "its condition is not boolean")
    require_rank(condition, 1, "condition")
    shape = [int(np.prod(x.shape))] if axis is None else list(x.shape)
    along = positive_axis(axis or 0, len(shape))
    if condition.data is None:
        return None
    shape[along] = int(np.count_nonzero(condition.data[: shape[along]]))
    return x.with_shape(shape)


@operator("Compress", shape=_compress_shape, moves_data=True)
def compress(x: Array, condition: Array, *, axis: int | None = None) -> Array:
    return np.compress(condition[: x.size if axis is None else x.shape[axis]], x, axis)


def _check_unique(x: TensorType, *, axis: int | None = None, sorted: int = 1) -> None:
    if axis is not None:
        positive_axis(axis, x.ndim)


@operator("Unique", shape=_check_unique)
def unique(x: Array, *, axis: int | None = None, sorted: int = 1) -> list[Array]:
    values, firsts, inverse, counts = np.unique(x, True, True, True, axis)
    if not sorted:
        order = firsts.argsort()
        values, firsts, counts = values.take(order, axis or 0), firsts[order], counts[order]
        inverse = order.argsort()[inverse]
    return [values, *(each.ravel().astype(_INDEX) for each in (firsts, inverse, counts))]
