"""Operators with an input where the standard ones have an attribute, for models that compute it."""

from __future__ import annotations

import numpy as np

from xdl.plugin import Array
from xdl_tflite.operators.rules import (
    on_stored,
    positive_axis,
    require,
    whole_number,
    whole_numbers,
)


@on_stored("TransposeBy", sized_by=[1])
def transpose_by(x: Array, order: Array) -> Array:
    return x.transpose(whole_numbers(order, "permutation"))


@on_stored("PositionAlong", sized_by=[1])
def position_along(x: Array, axis: Array, *, largest: int, output_dtype: str) -> Array:
    find = np.argmax if largest else np.argmin
    return np.asarray(find(x, positive_axis(whole_number(axis, "axis"), x.ndim)), output_dtype)


@on_stored("SplitAlong", sized_by=[1, 2])
def split_along(x: Array, axis: Array, sizes: Array) -> list[Array]:
    along, parts = positive_axis(whole_number(axis, "axis"), x.ndim), whole_numbers(sizes, "sizes")
    fits = min(parts, default=-1) >= 0 and sum(parts) == x.shape[along]
    require(fits, f"parts {parts} do not make {x.shape[along]}")
    return np.split(x, np.cumsum(parts[:-1], dtype=np.int64), along)


@on_stored("BroadcastShapes")
def broadcast_shapes(a: Array, b: Array) -> Array:
    rank = max(a.size, b.size)
    first, second = (np.pad(shape, (rank - shape.size, 0), constant_values=1) for shape in (a, b))
    # A size that is not known yet arrives as zero, in the shape rule.
    fits = (first == second) | (np.minimum(first, second) <= 1)
    require(fits.all(), f"the shapes {a.tolist()} and {b.tolist()} do not broadcast")
    return np.where(first == 1, second, first)
