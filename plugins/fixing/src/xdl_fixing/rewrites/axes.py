"""Operators along one axis, moved to another. A Reshape does that for nothing where it can."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from xdl.ir import Node
from xdl_fixing.rewrites.patch import Patch, around
from xdl_fixing.rewrites.recipe import Forms, recipe


def _placements(shape: Sequence[int], axis: int) -> Iterator[tuple[tuple[int, ...], int]]:
    """Yield 4-D shapes in which an axis has another position. Its own size is left as -1."""
    outer, _, inner = around(shape, axis)
    if outer == 1:
        yield (1, -1, 1, inner), 1
    if inner == 1:
        yield (1, 1, outer, -1), 3
    yield (1, outer, -1, inner), 2


@recipe("softmax-axis", "Softmax", "a Reshape or a Transpose moves the axis", quantized=True)
def softmax_axis(patch: Patch, node: Node) -> Forms:
    x, axis = node.input(0), node.attributes["axis"]
    outer, length, inner = around(x.static_shape, axis)
    unchecked = {"assumed_rank": 4} if node.attributes.get("assumed_rank") else {}
    if inner == 1:
        rows = patch.view(x, (1, 1, outer, length))
        yield patch.restore(patch.like(rows, axis=3, **unchecked))
        return
    columns = patch.view(x, (1, outer, length, inner))
    yield patch.restore(patch.like(columns, axis=2))
    rows = patch.transpose(columns, (0, 1, 3, 2))
    yield patch.restore(patch.transpose(patch.like(rows, axis=3), (0, 1, 3, 2)))


@recipe("concat-axis", "Concat", "Reshapes move the axis", quantized=True)
def concat_axis(patch: Patch, node: Node) -> Forms:
    shape, axis = node.outputs[0].static_shape, node.attributes["axis"]
    placements = list(_placements(shape, axis))
    if around(shape, axis)[0] == 1:
        placements.append(((1, 1, 1, -1), 3))
    for moved, position in placements:
        parts = [patch.view(x, moved) for x in node.operands if x.size]
        yield patch.restore(patch.like(*parts, axis=position))


@recipe("split-axis", "Split", "Reshapes to 4-D move the axis", quantized=True)
def split_axis(patch: Patch, node: Node) -> Forms:
    for moved, position in _placements(node.input(0).static_shape, node.attributes["axis"]):
        parts = patch.like_several(
            patch.view(node.input(0), moved), *node.inputs[1:], axis=position
        )
        yield [patch.restore(part, index) for index, part in enumerate(parts)]


@recipe(
    "argmax-axis",
    "ArgMax ArgMin",
    "the axis moves to the channels, and is kept until a last Reshape",
    quantized=True,
)
def argmax_axis(patch: Patch, node: Node) -> Forms:
    x, axis = node.input(0), node.attributes["axis"]
    outer, length, inner = around(x.static_shape, axis)
    if axis == len(x.static_shape) - 3:
        yield patch.restore(patch.like(x, keepdims=1))
    channels = patch.view(x, (1, outer, length, inner))
    if outer > 1:
        channels = patch.transpose(channels, (0, 2, 1, 3))
    channels = patch.view(channels, (1, length, outer, inner))
    yield patch.restore(patch.like(channels, axis=1, keepdims=1))


@recipe("argmin-as-argmax", "ArgMin", "the ArgMax of the negated input")
def argmin_as_argmax(patch: Patch, node: Node) -> Forms:
    yield patch.last("ArgMax", patch.add("Mul", node.input(0), -1.0), **node.attributes)


@recipe(
    "layernorm-axes",
    "LayerNormalization",
    "a Reshape merges the normalized axes, and the scale and bias follow apart",
)
def layernorm_axes(patch: Patch, node: Node) -> Forms:
    shape, axis = node.input(0).static_shape, node.attributes["axis"]
    length = math.prod(shape[axis:])
    rows = patch.view(node.input(0), (*shape[:axis], length))
    y = patch.restore(patch.like(rows, np.ones(length, np.float32), axis=axis))
    for kind, parameter in zip(("Mul", "Add"), node.inputs[1:], strict=False):
        y = y if parameter is None else patch.add(kind, y, parameter)
    yield y


RECIPES = (softmax_axis, concat_axis, split_axis, argmax_axis, argmin_as_argmax, layernorm_axes)
