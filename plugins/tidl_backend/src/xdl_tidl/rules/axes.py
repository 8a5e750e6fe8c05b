"""Names axes as TI's rules do: W, H and C counted from the end, and the batch before them."""

from __future__ import annotations

from collections.abc import Iterable

from xdl.ir import Node


def axis_name(node: Node, axis: int) -> str:
    """Name an axis of a node's first input."""
    data = node.input(0)
    # TI reads every ONNX tensor as channels first, and every TFLite tensor as channels last.
    by_format = {"onnx": False, "tflite": True}
    channels_last = by_format.get(node.source.format, data.layout == "NHWC")
    from_end = len(data.static_shape) - 1 - axis
    return ("CWH" if channels_last else "WHC")[from_end] if from_end < 3 else "batch"


def stray_axes(node: Node, axes: Iterable[int], allowed: str) -> str | None:
    """Describe those of some axes whose names are not among the letters of `allowed`."""
    names = {axis: axis_name(node, axis) for axis in axes}
    stray = [f"axis {axis} ({name})" for axis, name in names.items() if name not in set(allowed)]
    return ", ".join(stray) or None


def changed_axes(node: Node) -> list[int]:
    """Return the axes along which the first output differs in size from the first input."""
    sizes = zip(node.input(0).static_shape, node.outputs[0].static_shape, strict=True)
    return [axis for axis, (before, after) in enumerate(sizes) if before != after]


def listed_axes(node: Node, position: int) -> list[int]:
    """Return the axes that an input lists, counted from 0. Without a list, that is all of them."""
    rank, listed = len(node.input(0).static_shape), node.optional_input(position)
    if listed is None or listed.data is None or not listed.data.size:
        return [] if node.attributes.get("noop_with_empty_axes") else list(range(rank))
    return [int(axis) % rank for axis in listed.data.ravel()]
