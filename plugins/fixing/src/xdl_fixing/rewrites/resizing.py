"""Resize, in a mode that samples alike, or as the matrices that it amounts to."""

from __future__ import annotations

import numpy as np

import xdl
from xdl.ir import Builder, Node
from xdl.plugin import Array
from xdl_fixing.rewrites.patch import Patch, around, constant_input
from xdl_fixing.rewrites.recipe import Forms, recipe

_COORDINATES = "coordinate_transformation_mode"
_PLAIN_MODES = (
    {"mode": "nearest", _COORDINATES: "asymmetric", "nearest_mode": "floor"},
    {"mode": "linear", _COORDINATES: "half_pixel"},
)
_LONGEST = 2048
"""The longest axis for which a matrix is made."""


def _matrix(size: int, length: int, scale: float | None, attributes: dict[str, object]) -> Array:
    """Return what a Resize multiplies one axis by: what it makes of the identity matrix."""
    builder = Builder()
    target = (None, [length]) if scale is None else ([scale], None)
    identity = np.eye(size, dtype=np.float32)
    resized = builder.add_node("Resize", [identity, None, *target], 1, attributes | {"axes": (1,)})
    return np.asarray(xdl.load(builder.graph(*resized.outputs), simplify=True).outputs[0].data)


def _matrices(node: Node) -> dict[int, Array] | None:
    """Return the matrix of each axis that changes."""
    before, after = node.input(0).static_shape, node.outputs[0].static_shape
    axes, stated = node.attributes["axes"] or range(len(before)), constant_input(node, 2)
    scales = [None] * len(axes) if stated is None or not stated.size else stated.tolist()
    changed = {
        axis % len(before): scale
        for axis, scale in zip(axes, scales, strict=True)
        if before[axis] != after[axis] or scale not in (None, 1)
    }
    if not changed or any(max(before[axis], after[axis]) > _LONGEST for axis in changed):
        return None
    return {
        axis: _matrix(before[axis], after[axis], scale, node.attributes)
        for axis, scale in sorted(changed.items())
    }


@recipe(
    "resize-scales",
    "Resize",
    "scales in place of sizes, in the plainest mode that samples alike",
    quantized=True,
    for_notes=True,
)
def resize_scales(patch: Patch, node: Node) -> Forms:
    if not (matrices := _matrices(node)):
        return
    scales = np.ones(len(node.input(0).static_shape), np.float32)
    for axis, matrix in matrices.items():
        scales[axis] = matrix.shape[1] / matrix.shape[0]
    for modes in _PLAIN_MODES:
        plain = (
            _matrix(len(each), 0, float(scales[at]), {**modes}) for at, each in matrices.items()
        )
        is_alike = all(map(np.array_equal, plain, matrices.values()))
        is_new = node.optional_input(3) or not modes.items() <= node.attributes.items()
        if is_alike and is_new:
            yield patch.like(node.input(0), None, scales, axes=None, stepped=0, **modes)


@recipe("resize-as-matmul", "Resize", "a MatMul for each axis, by its interpolation weights")
def resize_as_matmul(patch: Patch, node: Node) -> Forms:
    if not (matrices := _matrices(node)):
        return
    y, shape = node.input(0), list(node.input(0).static_shape)
    for axis, matrix in matrices.items():
        outer, length, inner = around(shape, axis)
        if inner == 1:
            y = patch.add("MatMul", patch.view(y, (1, outer, length)), matrix)
        else:
            rows = patch.transpose(patch.view(y, (outer, length, inner)), (0, 2, 1))
            y = patch.transpose(patch.add("MatMul", rows, matrix), (0, 2, 1))
        shape[axis] = matrix.shape[1]
    yield patch.restore(y)


RECIPES = (resize_scales, resize_as_matmul)
