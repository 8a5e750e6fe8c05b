"""A rough time for nodes that stay on a SoC's Arm cores, all of which share the work."""

from __future__ import annotations

from xdl.ir import Graph, Node
from xdl.plugin import ArmCores, Estimate, LayerEstimate, Operators
from xdl_tidl.estimate.constants import ArmCosts, fitted
from xdl_tidl.tensors import RESHAPES

# Stands in for a model of core that has no published times.
_TYPICAL_CORE = "Cortex-A72"


def count(node: Node, operators: Operators) -> tuple[int, int]:
    """Return a node's multiply-accumulates and the elements that it touches, as far as is known."""
    if node.kind in RESHAPES:
        return 0, 0
    count_macs = operators[node.kind].macs
    macs = int(count_macs(node)) if count_macs and node.is_static else 0
    known = [value for value in (*node.operands, *node.outputs) if value.is_static]
    if node.kind.startswith("Gather") or node.kind == "Slice":
        # These read what they write, however large their source is.
        return 0, 2 * sum(value.size for value in known if value.producer is node)
    return macs, sum(value.size for value in known)


def milliseconds(
    macs: int, elements: int, model_format: str, arm: ArmCores, costs: ArmCosts
) -> float:
    rate = costs.cycles_per_mac.get(arm.model) or costs.cycles_per_mac[_TYPICAL_CORE]
    runtime = costs.tflite if model_format == "tflite" else 1
    cycles = (macs + elements * costs.macs_per_element) * rate * runtime
    return cycles / (arm.count * arm.megahertz * 1000)


def estimate_on_arm(graph: Graph, arm: ArmCores, operators: Operators) -> Estimate:
    """Estimate one run of a CPU partition. Tensors whose shapes depend on data count as empty."""
    costs = fitted().arm
    layers = [
        LayerEstimate(
            node.name,
            node.op,
            milliseconds(*count(node, operators), node.source.format, arm, costs),
        )
        for node in graph.nodes
    ]
    basis = f"rough, for {arm}"
    if arm.model not in costs.cycles_per_mac:
        basis += f", taken as {_TYPICAL_CORE}"
    if not all(node.is_static for node in graph.nodes):
        basis += ", without the tensors whose shapes depend on data"
    total = sum(layer.milliseconds for layer in layers)
    return Estimate(milliseconds=total, basis=basis, layers=layers)
