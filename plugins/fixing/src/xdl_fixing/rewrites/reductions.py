"""Reductions as pools, convolutions and products, or along other axes."""

from __future__ import annotations

import numpy as np

from xdl.ir import Method, Node, Value
from xdl_fixing.rewrites.patch import Patch, around, constant_input
from xdl_fixing.rewrites.recipe import Forms, recipe
from xdl_fixing.rewrites.windows import sliding


def _axes(node: Node) -> list[int]:
    rank, listed = len(node.input(0).static_shape), constant_input(node, 1)
    if listed is None or not listed.size:
        return [] if node.attributes.get("noop_with_empty_axes") else list(range(rank))
    return sorted({int(axis) % rank for axis in listed.ravel()})


def _gathered(patch: Patch, node: Node) -> tuple[Value, int, int, int]:
    """Return the input with the reduced axes side by side, and the sizes around them."""
    x, axes = node.input(0), _axes(node)
    shape = x.static_shape
    if not axes:
        return x, x.size, 1, 1
    if axes[-1] - axes[0] < len(axes):
        return x, *around(shape, axes[0], axes[-1])
    order = [axis for axis in range(len(shape)) if axis not in axes] + axes
    kept = node.outputs[0].size
    return patch.transpose(x, order), kept, x.size // kept, 1


@recipe(
    "reduce-as-pool", "ReduceMean ReduceSum ReduceMax", "a pool of the whole plane", quantized=True
)
def reduce_as_pool(patch: Patch, node: Node) -> Forms:
    is_plain = node.arithmetic.method is Method.STANDARD and node.arithmetic.output is None
    if node.is_quantized and (node.op == "ReduceSum" or not is_plain):
        return
    if not node.is_quantized and node.input(0).dtype != np.float32:
        return
    x, outer, length, inner = _gathered(patch, node)
    shape = node.input(0).static_shape
    if node.source.format != "onnx" and node.input(0).layout == "NHWC" and inner > 1:
        layout, plane = "NHWC", (1, length)
        x = patch.view(x, (outer, *plane, inner))
    elif inner == 1:
        is_image = len(shape) == 4 and _axes(node) == [2, 3]
        layout, plane = "NCHW", (shape[2], shape[3]) if is_image else (1, length)
        x = x if is_image else patch.view(x, (1, outer, *plane))
    else:
        return
    if node.op == "ReduceMax":
        y = patch.last("MaxPool", x, layout=layout, **sliding(plane))
    elif node.op == "ReduceMean":
        y = patch.last("GlobalAveragePool", x, layout=layout)
    else:
        y = patch.last("Mul", patch.add("GlobalAveragePool", x, layout=layout), float(length))
    yield patch.restore(y)


@recipe(
    "reduce-as-product",
    "ReduceMean ReduceSum",
    "a 1x1 Conv over the channels, or a MatMul, by equal weights",
)
def reduce_as_product(patch: Patch, node: Node) -> Forms:
    x, outer, length, inner = _gathered(patch, node)
    weights = np.full((length, 1), 1 / length if node.op == "ReduceMean" else 1, np.float32)
    if outer == 1:
        channels = patch.view(x, (1, length, 1, inner))
        taps = weights.reshape(1, length, 1, 1)
        yield patch.restore(patch.last("Conv", channels, taps, layout="NCHW"))
    if inner > 1:
        x = patch.transpose(patch.view(x, (outer, length, inner)), (0, 2, 1))
    yield patch.restore(patch.last("MatMul", patch.view(x, (1, outer * inner, length)), weights))


@recipe("reduce-axis", "ReduceMax ReduceMin", "a Reshape makes one axis of them", quantized=True)
def reduce_axis(patch: Patch, node: Node) -> Forms:
    x, outer, length, inner = _gathered(patch, node)
    yield patch.restore(patch.like(patch.view(x, (1, outer, length, inner)), [2], keepdims=1))


@recipe("norm-as-sum", "ReduceL1 ReduceL2 ReduceSumSquare", "a ReduceSum of squares or magnitudes")
def norm_as_sum(patch: Patch, node: Node) -> Forms:
    x = node.input(0)
    terms = patch.add("Abs", x) if node.op == "ReduceL1" else patch.add("Mul", x, x)
    total = patch.add("ReduceSum", terms, *node.inputs[1:], **node.attributes)
    yield patch.add("Sqrt", total) if node.op == "ReduceL2" else total


RECIPES = (reduce_as_pool, reduce_as_product, reduce_axis, norm_as_sum)
