"""Groups placed nodes into partitions that can run one after another."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from xdl.ir import Graph, Node, Value
from xdl.plugin import Limits, Refusal

CPU = "cpu"


@dataclass(eq=False)
class Group:
    """Nodes of one backend, in an order in which they can run."""

    backend: str
    nodes: list[Node]


def group_in_waves(
    graph: Graph, placement: Mapping[Node, str], order: Sequence[str]
) -> list[Group]:
    """Let the backends take turns, each running every node that it can reach on its own.

    A node joins a group only once its producers are in that group or an earlier one, so the
    groups cannot form a cycle. The CPU goes first, and so clears the way for each wave of an
    accelerator: with one accelerator, no order gives it fewer partitions.
    """
    position = {node: index for index, node in enumerate(graph.nodes)}
    waiting = {}
    ready: dict[str, list[int]] = {backend: [] for backend in (CPU, *order)}
    for index, node in enumerate(graph.nodes):
        waiting[node] = len({value for value in node.operands if value.producer})
        if not waiting[node]:
            ready[placement[node]].append(index)
    groups = []
    while backend := next((backend for backend, queue in ready.items() if queue), None):
        group = Group(backend, [])
        while ready[backend]:
            # The model's own order is kept within a group: it usually keeps few tensors alive.
            node = graph.nodes[heapq.heappop(ready[backend])]
            group.nodes.append(node)
            for value in node.outputs:
                for consumer in value.consumers:
                    waiting[consumer] -= 1
                    if not waiting[consumer]:
                        heapq.heappush(ready[placement[consumer]], position[consumer])
        groups.append(group)
    return groups


def split_large(groups: Sequence[Group], limits: Mapping[str, Limits]) -> list[Group]:
    """Cut each group that is over its backend's size into equal parts."""
    result = []
    for group in groups:
        largest = limits.get(group.backend, Limits()).nodes or len(group.nodes)
        size = math.ceil(len(group.nodes) / math.ceil(len(group.nodes) / largest))
        for start in range(0, len(group.nodes), size):
            result.append(Group(group.backend, group.nodes[start : start + size]))
    return result


def keep_most_valuable(
    groups: Sequence[Group], backend: str, allowed: int, worth: Callable[[Node], int]
) -> list[Refusal]:
    """Return to the CPU all but the `allowed` most valuable groups of a backend."""
    own = [group for group in groups if group.backend == backend]
    own.sort(key=lambda group: (sum(map(worth, group.nodes)), len(group.nodes)), reverse=True)
    refusals = []
    for group in own[allowed:]:
        group.backend = CPU
        observed = f"{len(own)} partitions, of which this node's is among the smallest"
        fix = "Mend the refusals that split the model, so that its partitions join up."
        refusals += [
            Refusal.of(node, "partition-count", observed, f"at most {allowed}", fix)
            for node in group.nodes
        ]
    return refusals


def join_cpu_groups(groups: Sequence[Group]) -> list[Group]:
    """Merge neighbouring CPU groups, which returned partitions leave behind."""
    joined: list[Group] = []
    for group in groups:
        if joined and group.backend == CPU and joined[-1].backend == CPU:
            joined[-1].nodes.extend(group.nodes)
        else:
            joined.append(group)
    return joined


def boundary(nodes: Sequence[Node], model_outputs: set[Value]) -> tuple[list[Value], list[Value]]:
    """Return the variables that a group reads from outside, and those it must hand on."""
    members = set(nodes)
    inputs = {
        value: None
        for node in nodes
        for value in node.operands
        if value.data is None and value.producer not in members
    }
    outputs = [
        value
        for node in nodes
        for value in node.outputs
        if value in model_outputs or not members.issuperset(value.consumers)
    ]
    return list(inputs), outputs
