"""Removes nodes that no output depends on."""

from __future__ import annotations

from xdl.ir import Graph
from xdl.plugin import Operators


def remove_dead_nodes(graph: Graph, operators: Operators) -> None:
    """Drop every pure node whose results are unused."""
    outputs = set(graph.outputs)
    alive = []
    for node in reversed(graph.nodes):
        used = any(value.consumers or value in outputs for value in node.outputs)
        if used or not operators[node.kind].pure:
            alive.append(node)
        else:
            node.detach()
    graph.nodes = alive[::-1]
