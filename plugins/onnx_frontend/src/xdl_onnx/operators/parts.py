"""One item of a SplitToSequence, cut without making the sequence."""

from __future__ import annotations

import numpy as np

from xdl.ir import Builder, Graph, Node
from xdl.plugin import Array, operator


def _bounds(length: int, position: Array, split: Array | None) -> tuple[int, int]:
    if split is None or split.ndim == 0:
        step = 1 if split is None else int(split)
        if step < 1:
            raise ValueError("its parts must have a positive size")
        edges = np.append(np.arange(0, length, step), length)
    elif split.ndim > 1 or np.any(split < 0) or split.sum() != length:
        raise ValueError(f"its sizes do not add up to {length}")
    else:
        edges = np.append(0, np.cumsum(split))
    count = len(edges) - 1
    if position.size != 1 or not -count <= position.item() < count:
        raise ValueError(f"its position is not one of the {count} parts")
    index = int(position.item()) % count
    return int(edges[index]), int(edges[index + 1])


def _as_slice(node: Node) -> Graph | None:
    position, split, x = node.input(0), node.optional_input(1), node.input(2)
    if position.data is None or (split and split.data is None) or not x.is_static:
        return None
    axis = node.attributes.get("axis", 0)
    start, end = _bounds(x.static_shape[axis], position.data, split.data if split else None)
    builder = Builder(f"{node.name}/")
    whole = builder.input(x.name, x.static_shape, x.static_dtype)
    part = builder.add("Slice", whole, [start], [end], [axis])
    if split is None and not node.attributes.get("keepdims", 1):
        part = builder.add("Squeeze", part, [axis])
    return builder.graph(part)


@operator("SplitPart", domain="onnx", shape=lambda *_, **__: None, expand=_as_slice)
def split_part(
    position: Array, split: Array | None, x: Array, *, axis: int = 0, keepdims: int = 1
) -> Array:
    start, end = _bounds(x.shape[axis], position, split)
    keeps_axis = keepdims or split is not None
    return np.asarray(np.take(x, np.arange(start, end) if keeps_axis else start, axis))
