"""What a rewrite is. It knows mathematics and no backend: the plan decides where it is used."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from xdl.ir import Node, Value
from xdl_fixing.rewrites.patch import Patch

Forms = Iterator[Value | list[Value]]
"""The node's results, computed in other ways, the most promising first."""

Function = Callable[[Patch, Node], Forms]


@dataclass(frozen=True)
class Recipe:
    name: str
    kinds: tuple[str, ...]
    effect: str
    function: Function
    quantized: bool
    """It computes the same integers on quantized tensors. The others take float32 alone."""
    for_notes: bool
    """It is also tried on nodes that offload, as it may spare the plan a note of caution."""
    last_resort: bool
    """It multiplies the work, so any chain of other rewrites is better."""

    def takes(self, node: Node) -> bool:
        tensors = (*node.operands, *node.outputs)
        if node.kind not in self.kinds or not node.is_static or not node.outputs[0].size:
            return False
        if not node.input(0).size or all(value.data is not None for value in node.operands):
            return False
        is_float = not any(value.quantization for value in tensors)
        return self.quantized or (is_float and node.input(0).dtype == np.float32)


def recipe(
    name: str,
    kinds: str,
    effect: str,
    *,
    quantized: bool = False,
    for_notes: bool = False,
    last_resort: bool = False,
) -> Callable[[Function], Recipe]:
    """Turn a function into a `Recipe` for some operators, which are separated by spaces."""
    return lambda function: Recipe(
        name, tuple(kinds.split()), effect, function, quantized, for_notes, last_resort
    )
