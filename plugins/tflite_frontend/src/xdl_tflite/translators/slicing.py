"""Operators that take parts of a tensor.

Bounds may come from a SHAPE operator, so they are converted by nodes, which the core folds.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xdl.ir import Value
from xdl_tflite.tflite_node import TfliteNode, Translator

_FAR = int(np.iinfo(np.int64).max)

_Step = tuple[str, list[Value], dict[str, int]]
"""An operator with its further inputs and its attributes, not yet emitted."""


def _gather(node: TfliteNode) -> None:
    if node.option("batch_dims"):
        raise node.unsupported(f"has batch_dims={node.option('batch_dims')}")
    node.move("Gather", node.input(0), node.input(1), into=node.outputs, axis=node.option("axis"))


def _split(node: TfliteNode) -> None:
    """The sizes are written out, so that a length that does not divide is an error."""
    x, axis, parts = node.input(1), node.axis_input(0), node.outputs
    length = node.emit("Gather", node.emit("Shape", x), node.constant("axis", [axis] * len(parts)))
    sizes = node.emit("Div", length, node.constant("parts", len(parts)))
    node.move("Split", x, sizes, into=parts, axis=axis)


def _split_by_sizes(node: TfliteNode) -> None:
    x, sizes, axis = node.input(0), node.input(1), node.axis_input(2)
    if sizes.data is not None and -1 in sizes.data:
        stated = np.array(node.known_integers(1, "sizes"))
        is_rest = stated == -1
        # The open size is the length, less the sum of the others.
        length = node.emit("Gather", node.emit("Shape", x), node.constant("axis", axis))
        offsets = node.constant("sizes", np.where(is_rest, -stated[~is_rest].sum(), stated))
        sizes = node.emit("Add", node.emit("Mul", length, node.constant("rest", is_rest)), offsets)
    node.move("Split", x, sizes, into=node.outputs, axis=axis)


def _unpack(node: TfliteNode) -> None:
    x, axis = node.input(0), node.option("axis")
    parts = [node.like(x) for _ in node.outputs]
    node.move("Split", x, node.constant("sizes", [1] * len(parts)), into=parts, axis=axis)
    for part, output in zip(parts, node.outputs, strict=True):
        node.move("Squeeze", part, node.constant("axes", [axis]), into=output)


def _reverse(node: TfliteNode) -> None:
    axes = node.known_integers(1, "axes")
    starts, ends, steps = (node.constant("bound", [n] * len(axes)) for n in (-1, -_FAR, -1))
    operands = starts, ends, node.constant("axes", axes), steps
    node.move("Slice", node.input(0), *operands, into=node.outputs)


def _slice(node: TfliteNode) -> None:
    x = node.input(0)
    starts, sizes = (node.emit("Cast", node.input(position), to="int64") for position in (1, 2))
    # A size of -1 means the rest of the axis: adding the length plus one makes it the length.
    is_rest = node.emit("Neg", node.emit("Min", sizes, node.constant("zero", 0)))
    beyond = node.emit("Add", node.emit("Shape", x), node.constant("one", 1))
    ends = node.emit("Add", node.emit("Add", starts, sizes), node.emit("Mul", is_rest, beyond))
    node.move("Slice", x, starts, ends, into=node.outputs)


def _mask(node: TfliteNode, name: str, length: int) -> list[bool]:
    return [bool(node.option(name) >> entry & 1) for entry in range(length)]


def _number_axes(entries: Sequence[int], ellipsis: int) -> dict[int, int]:
    """Give each entry its axis. Those after the ellipsis count from the end."""
    return {
        entry: position if entry < ellipsis else position - len(entries)
        for position, entry in enumerate(entries)
    }


def _masked_bounds(
    node: TfliteNode, given: Value, entries: list[int], mask: list[bool], limits: list[int]
) -> Value:
    """Pick these entries' bounds, with the limit in place of each that is masked."""
    masked = np.array(mask)[entries]
    picked = node.emit("Gather", given, node.constant("entries", entries))
    kept = node.emit("Mul", picked, node.constant("kept", ~masked))
    return node.emit("Add", kept, node.constant("limits", np.array(limits)[entries] * masked))


def _cutting_steps(
    node: TfliteNode, strides: Sequence[int], axes: dict[int, int], dropped: list[bool]
) -> list[_Step]:
    """Return one Slice for the axes that stay, and a Gather for each that is dropped."""
    begin, end = (node.emit("Cast", node.input(position), to="int64") for position in (1, 2))
    if node.option("offset"):
        end = node.emit("Add", begin, end)
    from_start, to_end = (_mask(node, name, len(strides)) for name in ("begin_mask", "end_mask"))
    firsts = [0 if stride > 0 else -1 for stride in strides]
    lasts = [_FAR if stride > 0 else -_FAR for stride in strides]
    steps: list[_Step] = []
    if sliced := [entry for entry in axes if not dropped[entry]]:
        operands = [
            _masked_bounds(node, begin, sliced, from_start, firsts),
            _masked_bounds(node, end, sliced, to_end, lasts),
            node.constant("axes", [axes[entry] for entry in sliced]),
            node.constant("steps", [strides[entry] for entry in sliced]),
        ]
        steps.append(("Slice", operands, {}))
    # Going outwards to both ends, no axis is renumbered before it is dropped.
    for entry in sorted(axes.keys() - sliced, key=lambda entry: -abs(axes[entry] + 0.5)):
        index = node.emit("Squeeze", _masked_bounds(node, begin, [entry], from_start, firsts))
        steps.append(("Gather", [index], {"axis": axes[entry]}))
    return steps


def _strided_slice(node: TfliteNode) -> None:
    """Each entry of the bounds slices an axis, drops one, adds one, or is the ellipsis."""
    strides = node.known_integers(3, "strides")
    count = len(strides)
    ellipses, added, dropped = (
        _mask(node, name, count) for name in ("ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
    )
    if not count or sum(ellipses) > 1:
        raise node.invalid("has no strides, or several ellipses")
    ellipsis = ellipses.index(True) if any(ellipses) else count
    entries = [entry for entry in range(count) if entry != ellipsis]
    axes = _number_axes([entry for entry in entries if not added[entry]], ellipsis)
    kept = _number_axes(
        [entry for entry in entries if added[entry] or not dropped[entry]], ellipsis
    )

    steps = _cutting_steps(node, strides, axes, dropped)
    if new_axes := [axis for entry, axis in kept.items() if added[entry]]:
        steps.append(("Unsqueeze", [node.constant("new_axes", new_axes)], {}))

    x = node.input(0)
    for number, (op, operands, attributes) in enumerate(steps or [("Identity", [], {})], 1):
        into = node.outputs if number >= len(steps) else None
        x = node.move(op, x, *operands, into=into, **attributes)


BUILTINS: dict[str, Translator] = {
    "GATHER": _gather,
    "REVERSE_V2": _reverse,
    "SLICE": _slice,
    "SPLIT": _split,
    "SPLIT_V": _split_by_sizes,
    "STRIDED_SLICE": _strided_slice,
    "UNPACK": _unpack,
}
