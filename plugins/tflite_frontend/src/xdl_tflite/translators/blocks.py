"""Operators that move blocks of a plane into the channels or the batch, and back.

TensorFlow writes a dilated convolution as a plain one between the two that use the batch.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xdl.ir import Value
from xdl_tflite.tflite_node import TfliteNode, Translator

_FAR = np.iinfo(np.int64).max


def _between_space_and_depth(op: str) -> Translator:
    def translate(node: TfliteNode) -> None:
        size = node.option("block_size")
        node.move(op, node.input(0), into=node.outputs, blocksize=size, layout="NHWC")

    return translate


def _block_and_margins(node: TfliteNode) -> tuple[int, int, tuple[int, ...]]:
    """Return the block's height and width, and the top, bottom, left and right margins."""
    block, margins = node.known_integers(1, "block shape"), node.known_integers(2, "margins")
    if len(block) != 2:
        raise node.unsupported(f"has blocks of {len(block)} dimensions")
    if len(margins) != 4 or min(margins) < 0 or min(block) < 1:
        raise node.invalid(f"has the block {block} and the margins {margins}")
    return block[0], block[1], margins


def _reshaped(
    node: TfliteNode, x: Value, *parts: Sequence[int] | Value, into: Value | None = None
) -> Value:
    pieces = [part if isinstance(part, Value) else node.constant("sizes", part) for part in parts]
    return node.move("Reshape", x, node.emit("Concat", *pieces), into=into, allowzero=1)


def _lengths(node: TfliteNode, x: Value) -> list[Value]:
    """Return the four sizes of an image, each as a list of one."""
    shape = node.emit("Reshape", node.emit("Shape", x), node.constant("rank", (4, 1)))
    return [node.emit("Gather", shape, node.constant("axis", axis)) for axis in range(4)]


def _space_to_batch(node: TfliteNode) -> None:
    high, wide, (top, bottom, left, right) = _block_and_margins(node)
    x = node.relabel(node.input(0), node.output.quantization)
    pads = node.constant("pads", (0, top, left, 0, 0, bottom, right, 0))
    x = node.emit("Pad", x, pads, into=node.like(x))
    batch, height, width, depth = _lengths(node, x)
    rows = node.emit("Div", height, node.constant("block", high))
    columns = node.emit("Div", width, node.constant("block", wide))
    x = _reshaped(node, x, batch, rows, [high], columns, [wide], depth)
    x = node.move("Transpose", x, perm=(2, 4, 0, 1, 3, 5))
    _reshaped(node, x, [-1], rows, columns, depth, into=node.output)


def _batch_to_space(node: TfliteNode) -> None:
    high, wide, (top, bottom, left, right) = _block_and_margins(node)
    x = node.input(0)
    _, rows, columns, depth = _lengths(node, x)
    x = _reshaped(node, x, [high, wide, -1], rows, columns, depth)
    x = node.move("Transpose", x, perm=(2, 3, 0, 4, 1, 5))
    height = node.emit("Mul", rows, node.constant("block", high))
    width = node.emit("Mul", columns, node.constant("block", wide))
    x = _reshaped(node, x, [-1], height, width, depth)
    bounds = (top, left), (-bottom or _FAR, -right or _FAR), (1, 2)
    node.move("Slice", x, *(node.constant("crop", bound) for bound in bounds), into=node.outputs)


BUILTINS: dict[str, Translator] = {
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "DEPTH_TO_SPACE": _between_space_and_depth("DepthToSpace"),
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "SPACE_TO_DEPTH": _between_space_and_depth("SpaceToDepth"),
}
