"""Removes nodes that no output depends on."""

from __future__ import annotations

from xdl.ir import Graph, Node
from xdl.plugin import Operators


def is_pure(node: Node, operators: Operators) -> bool:
    """Tell whether a node, with all that its subgraphs hold, depends on its inputs alone."""
    inner = (each for subgraph in node.subgraphs for each in subgraph.all_nodes())
    return all(operators[each.kind].pure for each in (node, *inner))


def remove_dead_nodes(graph: Graph, operators: Operators) -> None:
    """Drop every pure node whose results are unused."""
    outputs = set(graph.outputs)
    alive = []
    for node in reversed(graph.nodes):
        used = any(value.consumers or value in outputs for value in node.outputs)
        if used or not is_pure(node, operators):
            alive.append(node)
        else:
            node.detach()
    graph.nodes = alive[::-1]
