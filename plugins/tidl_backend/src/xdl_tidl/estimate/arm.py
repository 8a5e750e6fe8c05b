"""A rough time for nodes that stay on a SoC's Arm cores, all of which share the work."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from xdl.ir import Graph, Node
from xdl.plugin import ArmCores, Estimate, LayerEstimate, Operators
from xdl_tidl.estimate.constants import ArmCosts, fitted
from xdl_tidl.tensors import CONVERSIONS, RESHAPES

# Stands in for a model of core that has no published times.
_TYPICAL_CORE = "Cortex-A72"
# No published time is for more cores than one cluster has. Only large nodes gain by more.
_CLUSTER_CORES, _LEAST_MS_ACROSS_CLUSTERS = 4, 0.25
# These read what they write, however large their source is.
_SELECTIONS = frozenset({"Gather", "GatherElements", "GatherND", "Slice"})
# These take at most an instruction for a vector, so they wait for memory and not for the cores.
_STREAMING = _SELECTIONS | {
    *("Concat", "Split", "Pad", "Transpose", "Expand", "Tile", "DepthToSpace", "SpaceToDepth"),
    *("Relu", "Clip", "Abs", "Neg", "Add", "Sub", "Mul", "Div", "Sum", "Min", "Max"),
    *("BatchNormalization", "LeakyRelu", "PRelu", *CONVERSIONS),
}


class Counts(NamedTuple):
    macs: int = 0
    elements: int = 0
    """Those that are read or written by a node that computes."""
    streamed: int = 0
    """Those of a node that does little more than copy them."""


def count(node: Node, operators: Operators) -> Counts:
    """Count a node's work, as far as its shapes are known."""
    if node.kind in RESHAPES:
        return Counts()
    touched = node.outputs * 2 if node.kind in _SELECTIONS else {*node.operands, *node.outputs}
    elements = sum(value.size for value in touched if value.is_static)
    if node.kind in _STREAMING:
        return Counts(streamed=elements)
    count_macs = operators[node.kind].macs
    return Counts(int(count_macs(node)) if count_macs and node.is_static else 0, elements)


def milliseconds(counts: Counts, model_format: str, arm: ArmCores, costs: ArmCosts) -> float:
    rate = costs.cycles_per_mac.get(arm.model) or costs.cycles_per_mac[_TYPICAL_CORE]
    runtime = costs.tflite if model_format == "tflite" else 1
    cycles = (counts.macs + counts.elements * costs.macs_per_element) * rate * runtime
    on_one_core = cycles / (arm.megahertz * 1000)
    least = min(on_one_core / min(arm.count, _CLUSTER_CORES), _LEAST_MS_ACROSS_CLUSTERS)
    return max(on_one_core / arm.count, least) + counts.streamed * costs.copy_ns / 1e6


def _omissions(graph: Graph) -> Iterator[str]:
    if not all(node.is_static for node in graph.nodes):
        yield "the tensors whose shapes depend on data"
    if any(node.subgraphs for node in graph.nodes):
        yield "the work inside branches and loops"


def estimate_on_arm(graph: Graph, arm: ArmCores, operators: Operators) -> Estimate:
    """Estimate one run of a CPU partition. Tensors whose shapes depend on data count as empty."""
    costs = fitted().arm
    layers = [
        LayerEstimate(
            node.name,
            node.op,
            milliseconds(count(node, operators), node.source.format, arm, costs),
        )
        for node in graph.nodes
    ]
    basis = f"rough, for {arm}"
    if arm.model not in costs.cycles_per_mac:
        basis += f", taken as {_TYPICAL_CORE}"
    if omits := " and ".join(_omissions(graph)):
        basis += f", without {omits}"
    total = sum(layer.milliseconds for layer in layers)
    return Estimate(milliseconds=total, basis=basis, layers=layers, omits=omits)
