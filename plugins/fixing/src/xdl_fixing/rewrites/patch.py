"""The builder that rewrites use. What it adds keeps the quantization of what it reads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xdl.ir import Builder, Node, Value
from xdl.plugin import Array

Operand = Value | ArrayLike | None


def around(shape: Sequence[int], first: int, last: int | None = None) -> tuple[int, int, int]:
    """Return how many elements lie before, along and after an axis, or a run of axes."""
    end = (first if last is None else last) + 1
    return math.prod(shape[:first]), math.prod(shape[first:end]), math.prod(shape[end:])


def constant_input(node: Node, position: int) -> Array | None:
    """Return the contents of an input, unless it is omitted or computed."""
    value = node.optional_input(position)
    return None if value is None else value.data


class Patch:
    """Collects the nodes that may replace one node."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._builder = Builder()
        self.likenesses: set[Node] = set()
        """The nodes that are the original's own operation, on other operands."""

    @property
    def nodes(self) -> list[Node]:
        return self._builder.nodes

    def add(self, kind: str, x: Value, /, *others: Operand, **attributes: Any) -> Value:
        """Add a node whose result is stored as its first input is."""
        return self.add_several(kind, 1, x, *others, **attributes)[0]

    def add_several(
        self, kind: str, count: int, x: Value, /, *others: Operand, **attributes: Any
    ) -> list[Value]:
        results = [Value("", x.dtype, None, x.quantization) for _ in range(count)]
        return list(self._builder.add_node(kind, [x, *others], results, attributes).outputs)

    def last(self, kind: str, /, *inputs: Operand, **attributes: Any) -> Value:
        """Add the last node that computes: it has the original's clamp and output format."""
        outputs = self._outputs()[:1]
        self._builder.add_node(kind, inputs, outputs, attributes, clamp=self._node.clamp)
        return outputs[0]

    def like(self, /, *inputs: Operand, **changes: Any) -> Value:
        """Add the original's operation and arithmetic, with these inputs and changed attributes."""
        return self.like_several(*inputs, **changes)[0]

    def like_several(self, /, *inputs: Operand, **changes: Any) -> list[Value]:
        node = self._node
        likeness = self._builder.add_node(
            node.kind,
            inputs,
            self._outputs(),
            node.attributes | changes,
            clamp=node.clamp,
            arithmetic=node.arithmetic,
        )
        self.likenesses.add(likeness)
        return list(likeness.outputs)

    def view(self, x: Value, shape: Sequence[int]) -> Value:
        """Give the same elements another shape."""
        return self.add("Reshape", x, np.array(shape, np.int64))

    def restore(self, y: Value, position: int = 0) -> Value:
        """Give a result the shape of the original's."""
        return self.view(y, self._node.outputs[position].static_shape)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        is_moved = list(order) != sorted(order)
        return self.add("Transpose", x, perm=tuple(order)) if is_moved else x

    def cut(self, x: Value, axis: int, start: int, end: int, step: int = 1) -> Value:
        return self.add("Slice", x, [start], [end], [axis], [step])

    def pad(self, x: Value, before: Sequence[int], after: Sequence[int]) -> Value:
        """Surround with zeros. There is a width for every axis."""
        widths = np.array([*before, *after], np.int64)
        return self.add("Pad", x, widths) if widths.any() else x

    def _outputs(self) -> list[Value]:
        return [Value("", value.dtype, None, value.quantization) for value in self._node.outputs]
