"""Nodes that do nothing, or only renumber axes, and Transposes of many dimensions."""

from __future__ import annotations

import math

from xdl.ir import Node
from xdl_fixing.rewrites.patch import Patch, constant_input
from xdl_fixing.rewrites.recipe import Forms, recipe
from xdl_fixing.rewrites.slices import cuts


def _keeps_order(node: Node) -> bool:
    """Tell whether a node of as many results as inputs leaves each element where it was."""
    x, y = node.input(0), node.outputs[0]
    if x.size != y.size or x.dtype != y.dtype or len(node.outputs) > 1:
        return False
    pads, scales = constant_input(node, 1), constant_input(node, 2)
    match node.op:
        case "Transpose":
            order = [axis for axis in node.attributes["perm"] if x.static_shape[axis] > 1]
            return order == sorted(order)
        case "Slice":
            return not cuts(node)
        case "Pad":
            return pads is not None and not pads.any()
        case "Resize":
            is_centred = node.attributes["coordinate_transformation_mode"] != "tf_half_pixel_for_nn"
            return x.shape == y.shape and is_centred and (scales is None or all(scales == 1))
        case "Sum" | "Mean" | "Max" | "Min":
            return len(node.operands) == 1
    return True


@recipe(
    "no-op",
    "Identity Cast Slice Split Pad Resize Expand Tile Transpose Concat Sum Mean Max Min",
    "removes a node that changes nothing",
    quantized=True,
)
def no_op(patch: Patch, node: Node) -> Forms:
    if node.input(0).shape == node.outputs[0].shape and _keeps_order(node):
        yield node.input(0)


@recipe(
    "as-reshape",
    "Reshape Squeeze Unsqueeze Flatten Transpose Expand ReduceMean ReduceSum ReduceMax ReduceMin",
    "a plain Reshape, where only axes of size 1 change",
    quantized=True,
)
def as_reshape(patch: Patch, node: Node) -> Forms:
    if _keeps_order(node) and (node.op != "Reshape" or node.attributes.get("allowzero")):
        yield patch.restore(node.input(0))


@recipe("transpose-rank", "Transpose", "axes that move together are merged", quantized=True)
def transpose_rank(patch: Patch, node: Node) -> Forms:
    shape = node.input(0).static_shape
    real = [axis for axis, size in enumerate(shape) if size > 1]
    runs: list[list[int]] = []
    for axis in (real.index(axis) for axis in node.attributes["perm"] if axis in real):
        if runs and runs[-1][-1] == axis - 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    if 1 < len(runs) < len(shape):
        ordered = sorted(runs)
        merged = [math.prod(shape[real[axis]] for axis in run) for run in ordered]
        order = tuple(ordered.index(run) for run in runs)
        yield patch.restore(patch.like(patch.view(node.input(0), merged), perm=order))


@recipe("repeat-as-concat", "Tile Expand", "a Concat of copies", quantized=True)
def repeat_as_concat(patch: Patch, node: Node) -> Forms:
    wanted, given = node.outputs[0].static_shape, node.input(0).static_shape
    given = (1,) * (len(wanted) - len(given)) + given
    y = patch.view(node.input(0), given)
    for axis, (length, size) in enumerate(zip(wanted, given, strict=True)):
        if length > size:
            y = patch.add("Concat", *[y] * (length // size), axis=axis)
    yield y


RECIPES = (no_op, as_reshape, transpose_rank, repeat_as_concat)
