"""Where a partition's tensors live, and what that moves to and from DDR."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from xdl.ir import Value
from xdl_tidl.lowering import Network, TidlLayer
from xdl_tidl.precision.bits import Precision

_BIAS_BYTES = 4
_BIAS_POSITIONS = {"Conv": 2, "ConvTranspose": 2, "Gemm": 2, "DeformConv": 3}


@dataclass(frozen=True)
class Usage:
    """The bytes of one layer."""

    weights: int
    written: int
    live: int
    """All activations that must exist while it runs."""
    spilled: int
    """The activations that it reads from DDR or writes there."""


def bytes_of(value: Value, precision: Precision) -> int:
    """Return the size of an activation."""
    return value.size * precision.tensor_bits(value) // 8


def _weight_bytes(layer: TidlLayer, precision: Precision) -> int:
    return sum(
        value.size
        * (_BIAS_BYTES if position == _BIAS_POSITIONS.get(node.kind) else 1)
        * (precision.node_bits(node) // 8)
        for node in layer.nodes
        for position, value in enumerate(node.inputs)
        if value is not None and value.data is not None
    )


def _edges(layer: TidlLayer, outputs: frozenset[Value]) -> tuple[list[Value], list[Value]]:
    """Return the activations that enter and leave a layer."""
    inside = set(layer.nodes)
    operands = dict.fromkeys(value for node in layer.nodes for value in node.operands)
    results = (value for node in layer.nodes for value in node.outputs)
    return (
        [value for value in operands if value.data is None and value.producer not in inside],
        [value for value in results if value in outputs or not inside.issuperset(value.consumers)],
    )


def usage(network: Network, precision: Precision, on_chip_bytes: int) -> Iterator[Usage]:
    """Walk the layers, keeping as much of each result on the chip as there is room for.

    A buffer is free again after its last reader. The partition's inputs and outputs are in DDR.
    """
    outputs = frozenset(network.graph.outputs)
    edges = [_edges(layer, outputs) for layer in network.layers]
    last_reader = {value: index for index, (reads, _) in enumerate(edges) for value in reads}
    size = functools.partial(bytes_of, precision=precision)
    on_chip: dict[Value, int] = {}
    room, live = on_chip_bytes, sum(map(size, network.graph.inputs))
    for index, (layer, (reads, writes)) in enumerate(zip(network.layers, edges, strict=True)):
        for value in writes:
            on_chip[value] = 0 if value in outputs else min(size(value), room)
            room -= on_chip[value]
        written = sum(map(size, writes))
        live += written
        spilled = sum(size(value) - on_chip.get(value, 0) for value in (*reads, *writes))
        yield Usage(_weight_bytes(layer, precision), written, live, spilled)
        for value in reads:
            if last_reader[value] == index and value not in outputs:
                room += on_chip.pop(value, 0)
                live -= size(value)
