"""From a partition to cycles. `measure` counts; `Demand` prices the counts with the constants."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from xdl.plugin import Array
from xdl_tidl.device import Accelerator
from xdl_tidl.estimate.constants import Costs
from xdl_tidl.estimate.memory import Usage, bytes_of, usage
from xdl_tidl.estimate.work import Work, work_of
from xdl_tidl.lowering import Network, TidlLayer
from xdl_tidl.precision.bits import Precision

# For a SoC that does not state its own, by the size of its MMA.
_SMALL_L3_KIB, _LARGE_L3_KIB = 1024, 3072
# These need a whole frame, so a frame that is split over cores is joined for them.
_WHOLE_FRAME = frozenset(
    {"Gemm", "MatMul", "Softmax", "GlobalAveragePool", "ReduceMean", "InstanceNormalization"}
    | {"DeformConv", "GridSample", "ScatterElements", "ScatterND", "TopK"}
)


@dataclass(frozen=True)
class Sharing:
    """How cores divide a partition."""

    cores: int = 1
    part: float = 1
    """The fraction of the work that the busiest one does."""
    splits_frames: bool = False

    def applies_to(self, layer: TidlLayer) -> bool:
        return not (self.splits_frames and any(node.kind in _WHOLE_FRAME for node in layer.nodes))


@dataclass(frozen=True)
class Demand:
    """What a partition asks of the busiest core. Arrays have a row for each layer."""

    work: Array
    """Its columns are the fields of `Work`."""
    weight_vectors: Array
    spilled_vectors: Array
    ddr_bytes: Array
    """Over all cores."""
    ddr_cycles: Array
    """How long those take at the memory's peak rate, which no clock or core improves."""
    boundary_bytes: int
    memory: list[Usage]

    def layer_cycles(self, costs: Costs) -> Array:
        """A layer waits for its weights. Its activations then stream beside the arithmetic."""
        compute = self.work @ (costs.matrix, costs.window, costs.vector, costs.group)
        streaming = np.maximum(compute, self.spilled_vectors * costs.transfer)
        busy = self.weight_vectors * costs.transfer + streaming
        return np.asarray(costs.layer + np.maximum(busy, self.ddr_cycles))

    def boundary_cycles(self, costs: Costs) -> float:
        return costs.call + costs.boundary * self.boundary_bytes

    def cycles(self, costs: Costs) -> float:
        return float(self.layer_cycles(costs).sum()) + self.boundary_cycles(costs)


def measure(
    network: Network, precision: Precision, accelerator: Accelerator, sharing: Sharing
) -> Demand:
    """Count what a partition needs. No fitted constant enters here."""
    width, graph = accelerator.mma_size, network.graph
    memory = list(usage(network, precision, _l3_kib(accelerator) * 1024 * sharing.cores))
    weights = np.array([each.weights for each in memory])
    spilled = np.array([each.spilled for each in memory])
    is_shared = np.array([sharing.applies_to(layer) for layer in network.layers])
    part = np.where(is_shared, sharing.part, 1)
    work = np.zeros((len(network.layers), len(Work._fields)))
    for row, layer in zip(work, network.layers, strict=True):
        for node in layer.nodes:
            # A vector, and each side of the MMA, holds half as many 16-bit elements.
            row += work_of(node, width * 8 // precision.node_bits(node))
    # Each core reads all the weights.
    ddr_bytes = weights * np.where(is_shared, sharing.cores, 1) + spilled
    return Demand(
        work=work * part[:, None],
        weight_vectors=weights / width,
        spilled_vectors=spilled * part / width,
        ddr_bytes=ddr_bytes,
        ddr_cycles=ddr_bytes * _cycles_per_ddr_byte(accelerator),
        boundary_bytes=sum(bytes_of(value, precision) for value in (*graph.inputs, *graph.outputs)),
        memory=memory,
    )


def _l3_kib(accelerator: Accelerator) -> int:
    if accelerator.l3_kib is not None:
        return accelerator.l3_kib
    return _LARGE_L3_KIB if accelerator.mma_size >= 64 else _SMALL_L3_KIB


def _cycles_per_ddr_byte(accelerator: Accelerator) -> float:
    if not accelerator.ddr_megatransfers:
        return 0
    return accelerator.megahertz / (accelerator.ddr_megatransfers * accelerator.ddr_bits / 8)
