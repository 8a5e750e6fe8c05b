"""Stands for a node whose translation depends on shapes, until the core has inferred those."""

from __future__ import annotations

from typing import Any

from xdl.ir import Builder, Graph, Node, Value
from xdl.plugin import Array, operator


def _expand(node: Node) -> Graph | None:
    from xdl_mxnet.translation import resume

    return resume(node) if all(value.is_static for value in node.operands) else None


def _decompose(builder: Builder, *inputs: Value, **attributes: Any) -> list[Value]:
    from xdl_mxnet.translation import translate_open

    return translate_open(builder, inputs, **attributes)


@operator(
    "Deferred",
    domain="mxnet",
    shape=lambda *inputs, **attributes: None,
    expand=_expand,
    decompose=_decompose,
)
def deferred(*inputs: Array, **attributes: Any) -> Array:
    """Gives way to standard operators once the shapes of its inputs are known."""
    raise ValueError("it needs the shapes of its inputs before the model runs")
