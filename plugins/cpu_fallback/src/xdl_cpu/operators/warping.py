"""Sampling an image on a grid of positions."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators import interpolation
from xdl_cpu.operators.checks import (
    integers,
    require,
    require_choice,
    require_float,
    require_numbers,
    require_rank,
    require_shape,
)
from xdl_cpu.operators.precision import widening
from xdl_cpu.operators.windows import split_shape

_FILTERS = {"linear": interpolation.LINEAR, "nearest": None, "cubic": interpolation.cubic()}


def _resolve_sample(
    *_: TensorType, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> dict[str, Any]:
    require_choice(mode, _FILTERS, "mode")
    require_choice(padding_mode, ("zeros", "border", "reflection"), "padding_mode")
    return {"mode": mode, "padding_mode": padding_mode, "align_corners": int(bool(align_corners))}


def _sample_shape(x: TensorType, grid: TensorType, *, mode: str, **_: Any) -> TensorType:
    batch, channels, sizes = split_shape(x.shape, "NCHW")
    if mode != "nearest":
        require_numbers(x)
    require_float(grid)
    require_rank(grid, x.ndim, "grid")
    require_shape(grid, (batch, *grid.shape[1:-1], len(sizes)), "grid")
    require(min(sizes) > 0, "its plane is empty")
    return x.with_shape((batch, channels, *grid.shape[1:-1]))


@operator("GridSample", resolve=_resolve_sample, shape=_sample_shape)
@widening
def grid_sample(
    x: Array, grid: Array, *, mode: str, padding_mode: str, align_corners: int
) -> Array:
    plane = grid.shape[1:-1]
    # The grid lists the innermost axis first.
    points = grid.reshape(len(x), math.prod(plane), len(plane))[..., ::-1] + 1
    positions = [
        points[..., axis] / 2 * (size - 1) if align_corners else (points[..., axis] * size - 1) / 2
        for axis, size in enumerate(x.shape[2:])
    ]
    folds: dict[str, Any] = {
        "border": interpolation.clamp,
        "reflection": functools.partial(interpolation.reflect, repeats_edge=not align_corners),
    }
    sampled = interpolation.sample(x, positions, _FILTERS[mode], folds.get(padding_mode))
    result = sampled.swapaxes(1, 2).reshape(*x.shape[:2], *plane)
    return result.astype(x.dtype, copy=False)


def _grid_shape(
    theta: TensorType, size: TensorType, *, align_corners: int = 0
) -> TensorType | None:
    require_float(theta)
    require(size.shape in ((4,), (5,)), "its size must list 4 or 5 dimensions")
    rank = size.shape[0] - 2
    require_shape(theta, (*theta.shape[:1], rank, rank + 1), "matrices")
    if size.data is None:
        return None
    plane = integers(size.data)[2:]
    require(min(plane) >= 0, "a size is negative")
    return theta.with_shape((theta.shape[0], *plane, rank))


@operator("AffineGrid", shape=_grid_shape)
def affine_grid(theta: Array, size: Array, *, align_corners: int = 0) -> Array:
    plane = integers(size)[2:]
    axes = [
        np.linspace(-1, 1, length) if align_corners else (2 * np.arange(length) + 1) / length - 1
        for length in plane
    ]
    points = np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(plane)], -1)
    moved = points.reshape(-1, len(plane) + 1) @ theta.astype(np.float64).mT
    return np.asarray(moved, theta.dtype).reshape(len(theta), *plane, len(plane))
