"""Operators that read or write elements at the positions that another tensor lists."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators.checks import (
    common_dtype,
    like_input,
    require,
    require_choice,
    require_count,
    require_indices,
    require_integers,
    require_numbers,
    require_rank,
    require_shape,
    resolve_axis,
)


def _average_at(target: Array, positions: Any, updates: Array) -> None:
    """Average each element with its updates. Integers round down."""
    is_float = target.dtype.kind == "f"
    # Python's integers cannot overflow.
    totals = target.astype(np.float64 if is_float else object)
    counts = np.ones(target.shape, np.int64)
    np.add.at(totals, positions, updates.astype(totals.dtype))
    np.add.at(counts, positions, 1)
    target[...] = totals / counts if is_float else totals // counts


_REDUCTIONS: dict[str, Callable[[Array, Any, Array], None]] = {
    "none": np.ndarray.__setitem__,
    "add": np.add.at,
    "mul": np.multiply.at,
    "max": np.maximum.at,
    "min": np.minimum.at,
    "mean": _average_at,
}


def _check_along(x: TensorType, indices: TensorType, axis: int) -> None:
    require_integers(indices, "indices")
    require(x.shape[axis] or 0 in indices.shape, f"its axis {axis} is empty")
    require_indices(indices.data, x.shape[axis])


def _gather_shape(x: TensorType, indices: TensorType, *, axis: int) -> TensorType:
    _check_along(x, indices, axis)
    return x.with_shape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


@operator("Gather", resolve=resolve_axis(0), shape=_gather_shape, moves_data=True)
def gather(x: Array, indices: Array, *, axis: int) -> Array:
    require_indices(indices, x.shape[axis])
    return np.asarray(np.take(x, indices.astype(np.intp, copy=False), axis), x.dtype)


def _elements_shape(x: TensorType, indices: TensorType, *, axis: int) -> TensorType:
    require_rank(indices, x.ndim, "indices")
    _check_along(x, indices, axis)
    others = (other for other in range(x.ndim) if other != axis)
    fits = all(indices.shape[other] <= x.shape[other] for other in others)
    require(fits, "its indices are larger than its input")
    return x.with_shape(indices.shape)


def _element_positions(x: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    require_indices(indices, x.shape[axis])
    positions: list[Array] = list(np.indices(indices.shape, sparse=True))
    positions[axis] = indices
    return tuple(positions)


@operator("GatherElements", resolve=resolve_axis(0), shape=_elements_shape, moves_data=True)
def gather_elements(x: Array, indices: Array, *, axis: int) -> Array:
    return np.asarray(x[_element_positions(x, indices, axis)])


def _slices_shape(x: TensorType, indices: TensorType, *, batch_dims: int = 0) -> TensorType:
    require_integers(indices, "indices")
    require_count(batch_dims, "batch_dims", least=0)
    require(batch_dims < indices.ndim, f"its indices have no more than {batch_dims} dimensions")
    require(x.shape[:batch_dims] == indices.shape[:batch_dims], "its inputs' batches differ")
    depth = batch_dims + indices.shape[-1]
    require(depth <= x.ndim, f"it indexes {depth} of {x.ndim} dimensions")
    require(all(x.shape[:depth]) or 0 in indices.shape[:-1], "it indexes an empty axis")
    if indices.data is not None:
        _row_numbers(x.shape, indices.data, batch_dims)
    return x.with_shape(indices.shape[:-1] + x.shape[depth:])


def _row_numbers(shape: tuple[int, ...], indices: Array, batch_dims: int = 0) -> Array:
    """Turn each tuple of indices into one position along the indexed axes, taken as one."""
    batches = np.arange(math.prod(shape[:batch_dims]))
    spread = batches.reshape(shape[:batch_dims] + (1,) * (indices.ndim - 1 - batch_dims))
    rows = np.broadcast_to(spread, indices.shape[:-1])
    for component, size in zip(np.moveaxis(indices, -1, 0), shape[batch_dims:], strict=False):
        require_indices(np.asarray(component), size)
        position = component.astype(np.intp)
        rows = rows * size + np.where(position < 0, position + size, position)
    return np.asarray(rows)


def _as_rows(x: Array, depth: int) -> Array:
    return x.reshape(math.prod(x.shape[:depth]), *x.shape[depth:])


@operator("GatherND", shape=_slices_shape, moves_data=True)
def gather_slices(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    rows = _as_rows(x, batch_dims + indices.shape[-1])
    return np.asarray(rows.take(_row_numbers(x.shape, indices, batch_dims), 0), x.dtype)


def _scatter_shape(
    x: TensorType, due: TensorType, updates: TensorType, reduction: str
) -> TensorType:
    require_choice(reduction, _REDUCTIONS, "reduction")
    require_shape(updates, due.shape, "updates")
    common_dtype(x, updates)
    if reduction == "mean":
        require_numbers(x)
    return like_input(x)


def _scatter_elements_shape(
    x: TensorType, indices: TensorType, updates: TensorType, *, axis: int, reduction: str = "none"
) -> TensorType:
    return _scatter_shape(x, _elements_shape(x, indices, axis=axis), updates, reduction)


@operator("ScatterElements", resolve=resolve_axis(0), shape=_scatter_elements_shape)
def scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int, reduction: str = "none"
) -> Array:
    result = x.copy()
    _REDUCTIONS[reduction](result, _element_positions(x, indices, axis), updates)
    return result


def _scatter_slices_shape(
    x: TensorType, indices: TensorType, updates: TensorType, *, reduction: str = "none"
) -> TensorType:
    return _scatter_shape(x, _slices_shape(x, indices), updates, reduction)


@operator("ScatterND", shape=_scatter_slices_shape)
def scatter_slices(x: Array, indices: Array, updates: Array, *, reduction: str = "none") -> Array:
    result = x.copy()
    rows = _row_numbers(x.shape, indices).ravel()
    updates = _as_rows(updates, indices.ndim - 1)
    _REDUCTIONS[reduction](_as_rows(result, indices.shape[-1]), rows, updates)
    return result
