"""Picks elements by their indices, or puts them there."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xdl_tflite.decompositions.terms import Term, whole
from xdl_tflite.operators.indexing import neutral

_REDUCTIONS = {"SUM": "add", "PROD": "mul", "MAX": "max", "MIN": "min"}


def _wide(indices: Term) -> Term:
    return indices.astype(np.int64)


def _filled(shape: Term, element: Term) -> Term:
    return element.reshape().apply("Expand", _wide(shape))


def _batch_gather(x: Term, indices: Term, *, axis: int, batch_dims: int) -> Term:
    """With the batch and the axis merged, each element's indices only need an offset."""
    axis, shared = axis % x.rank, batch_dims + indices.rank * (batch_dims < 0)
    batch, length = math.prod(x.shape[:shared]), x.shape[axis]
    between, inner = math.prod(x.shape[shared:axis]), math.prod(x.shape[axis + 1 :])
    starts = length * np.arange(batch * between).reshape(batch, between, 1)
    chosen = x.reshape(-1, inner).take(_wide(indices).reshape(batch, 1, -1) + starts)
    return chosen.reshape(*x.shape[:axis], *indices.shape[shared:], *x.shape[axis + 1 :])


def _scatter_sum(indices: Term, updates: Term, shape: Term) -> Term:
    zeros = _filled(shape, updates.like(0))
    return zeros.apply("ScatterND", _wide(indices), updates, reduction="add")


def _fill_and_scatter(indices: Term, shape: Term, values: Term, default: Term) -> Term:
    points = _wide(indices if indices.rank == 2 else indices.reshape(-1, 1))
    updates = values.apply("Expand", points.sizes().part(0, 0, 1))
    return _filled(shape, default).apply("ScatterND", points, updates)


def _combine_segments(x: Term, segments: Term, count: Term, *, combination: str) -> Term:
    """A spare last segment takes the elements that are left out."""
    inner, places = x.shape[segments.rank :], _wide(segments).reshape(-1, 1)
    shape = (_wide(count).reshape(1) + 1).apply("Concat", whole(inner), axis=0)
    start = _filled(shape, x.like(neutral(combination, x.dtype)))
    places, how = (places < 0).where(-1, places), _REDUCTIONS[combination]
    return start.apply("ScatterND", places, x.reshape(-1, *inner), reduction=how).part(0, 0, -1)


def _update_slice(x: Term, update: Term, starts: Term) -> Term:
    room = np.subtract(x.shape, update.shape)
    corner = _wide(starts).reshape(-1).apply("Max", 0).apply("Min", room)
    offsets = np.moveaxis(np.indices(update.shape), 0, -1)
    return x.apply("ScatterND", corner + offsets, update)


def _reverse_prefixes(x: Term, lengths: Term, *, axis: int, batch_axis: int) -> Term:
    leading = [batch_axis % x.rank, axis % x.rank]
    order = [*leading, *(each for each in range(x.rank) if each not in leading)]
    rows = x.transpose(*order).apply("ReverseSequence", _wide(lengths), batch_axis=0, time_axis=1)
    return rows.transpose(*np.argsort(order).tolist())


def _set_diagonal(x: Term, diagonal: Term) -> Term:
    *outer, height, width = x.shape
    along = np.arange(min(height, width))
    places = np.arange(height * width)
    places[along * (width + 1)] = height * width + along
    both = x.reshape(*outer, -1).apply("Concat", diagonal, axis=-1)
    return both.take(places.reshape(height, width), axis=len(outer))


def _make_diagonal(diagonal: Term) -> Term:
    *outer, length = diagonal.shape
    padded = diagonal.apply("Concat", np.zeros((*outer, 1)), axis=-1)
    return padded.take(np.where(np.eye(length), np.arange(length), length), axis=len(outer))


def _transpose_by(x: Term, order: Term) -> Term:
    return x.transpose(*(order.contents("permutation").ravel() % x.rank).tolist())


def _position_along(x: Term, axis: Term, *, largest: int, output_dtype: str) -> Term:
    op, along = "ArgMax" if largest else "ArgMin", axis.contents("axis").item()
    return x.apply(op, axis=along, keepdims=0, output_dtype=output_dtype).typed(output_dtype)


def _split_along(x: Term, axis: Term, sizes: Term) -> list[Term]:
    return x.several("Split", sizes.shape[0], _wide(sizes), axis=axis.contents("axis").item())


def _broadcast_shapes(a: Term, b: Term) -> Term:
    rank = max(a.shape[0], b.shape[0])
    first, second = (x.like(np.ones(rank - x.shape[0])).apply("Concat", x, axis=0) for x in (a, b))
    return first.equals(1).where(second, first)


FORMS: dict[str, Callable[..., Any]] = {
    "BatchGather": _batch_gather,
    "BroadcastShapes": _broadcast_shapes,
    "CombineSegments": _combine_segments,
    "FillAndScatter": _fill_and_scatter,
    "MakeDiagonal": _make_diagonal,
    "PositionAlong": _position_along,
    "ReversePrefixes": _reverse_prefixes,
    "ScatterSum": _scatter_sum,
    "SetDiagonal": _set_diagonal,
    "SplitAlong": _split_along,
    "TransposeBy": _transpose_by,
    "UpdateSlice": _update_slice,
}
