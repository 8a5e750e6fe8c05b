"""Stands for a node whose translation depends on shapes, until the core has inferred those."""

from __future__ import annotations

from typing import Any

from xdl.ir import Graph, Node
from xdl.plugin import Array, operator


def _expand(node: Node) -> Graph | None:
    from xdl_mxnet.translation import resume

    return resume(node) if all(value.is_static for value in node.operands) else None


@operator("Deferred", domain="mxnet", shape=lambda *inputs, **attributes: None, expand=_expand)
def deferred(*inputs: Array, **attributes: Any) -> Array:
    """Gives way to standard operators once the shapes of its inputs are known."""
    raise ValueError("it needs the shapes of its inputs before the model runs")
