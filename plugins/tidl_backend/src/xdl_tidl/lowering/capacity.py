"""The limit on layers in a partition, which shows only once the partition is lowered."""

from __future__ import annotations

from collections.abc import Sequence

from xdl.ir import Graph, Node
from xdl.plugin import Context, Refusal
from xdl_tidl.lowering import lower
from xdl_tidl.rules.verdicts import LAYER_COUNT, MOST_LAYERS


def veto_oversized(nodes: Sequence[Node], context: Context) -> list[Refusal]:
    """Return to the CPU a partition of more layers than TIDL can hold."""
    # Every layer has a node, so few partitions need to be lowered to tell.
    if len(nodes) <= MOST_LAYERS:
        return []
    count = len(lower(_copy_as_graph(nodes), context).layers)
    if count <= MOST_LAYERS:
        return []
    by_source = {node.source: node for node in nodes}
    observed = f"a partition of {count} layers"
    return [LAYER_COUNT.refuse(node, observed) for node in by_source.values()]


def _copy_as_graph(nodes: Sequence[Node]) -> Graph:
    members = set(nodes)
    read = dict.fromkeys(value for node in nodes for value in node.operands if value.data is None)
    inputs = [value for value in read if value.producer not in members]
    results = [value for node in nodes for value in node.outputs]
    outputs = [value for value in results if value not in read or value.consumers.keys() - members]
    return Graph(inputs, outputs, list(nodes)).copy()
