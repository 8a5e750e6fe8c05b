"""Runs of nodes that TIDL takes as one layer, whatever its rules say of each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdl.ir import Graph, Node, Value
from xdl_tidl.tensors import sole_consumer


@dataclass(frozen=True)
class Match:
    layer: str
    nodes: tuple[Node, ...]


def find_patterns(graph: Graph) -> Iterator[Match]:
    """Yield the matches in a graph. No node is in two."""
    outputs = frozenset(graph.outputs)
    taken: set[Node] = set()
    for node in graph.nodes:
        match = _channel_shuffle(node, outputs)
        if match and taken.isdisjoint(match.nodes):
            taken.update(match.nodes)
            yield match


def _channel_shuffle(swap: Node, outputs: frozenset[Value]) -> Match | None:
    """Match a Reshape of the channels into groups, a Transpose of the two, and a Reshape back."""
    if swap.kind != "Transpose" or not swap.is_static:
        return None
    split, join = swap.input(0).producer, sole_consumer(swap.outputs[0], outputs)
    if split is None or join is None or sole_consumer(swap.input(0), outputs) is not swap:
        return None
    if not all(node.kind == "Reshape" and node.is_static for node in (split, join)):
        return None
    shape, grouped = split.input(0).static_shape, swap.input(0).static_shape
    if (len(shape), len(grouped)) != (4, 5) or join.outputs[0].shape != shape:
        return None
    channels_last = split.source.format == "tflite" or split.input(0).layout == "NHWC"
    axis = 3 if channels_last else 1
    swapped = (*range(axis), axis + 1, axis, *range(axis + 2, 5))
    others_stay = (grouped[:axis], grouped[axis + 2 :]) == (shape[:axis], shape[axis + 1 :])
    if not others_stay or tuple(swap.attributes["perm"]) != swapped:
        return None
    return Match("ShuffleChannel", (split, swap, join))
