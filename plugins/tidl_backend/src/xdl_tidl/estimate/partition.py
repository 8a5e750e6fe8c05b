"""The estimate of an offloaded partition, for the session's clock, cores and SDK."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from xdl.ir import Graph
from xdl.plugin import Context, Estimate, LayerEstimate
from xdl_tidl.estimate import options
from xdl_tidl.estimate.constants import fitted
from xdl_tidl.estimate.timing import Sharing, measure
from xdl_tidl.lowering import lower
from xdl_tidl.options import SDK, device_of


def estimate_partition(graph: Graph, context: Context) -> Estimate | None:
    """Estimate one run. The graph is lowered in place."""
    accelerator = device_of(context).accelerator
    if accelerator is None:
        return None
    megahertz = context.options[options.MEGAHERTZ] or accelerator.megahertz
    accelerator = replace(accelerator, megahertz=megahertz)
    network, constants = lower(graph, context), fitted()
    sdk = constants.nearest_sdk(context.options[SDK])
    costs = constants.costs.scaled(constants.sdks[sdk])
    demands = {
        sharing: measure(network, accelerator, sharing)
        for sharing in _sharings(graph, context, accelerator.cores)
    }
    sharing, demand = min(demands.items(), key=lambda item: item[1].cycles(costs))
    layers = [
        LayerEstimate(
            layer.name,
            layer.type,
            round(cycles) / (1000 * megahertz),
            {
                "cycles": round(cycles),
                "ddr_bytes": int(ddr_bytes),
                "weight_bytes": memory.weights,
                "activation_bytes": memory.live,
            },
        )
        for layer, cycles, ddr_bytes, memory in zip(
            network.layers, demand.layer_cycles(costs), demand.ddr_bytes, demand.memory, strict=True
        )
    ]
    boundary = round(demand.boundary_cycles(costs))
    cycles = boundary + sum(layer.figures["cycles"] for layer in layers)
    buffers = [*(value.size for value in graph.inputs), *(each.written for each in demand.memory)]
    figures = {
        "cycles": cycles,
        "boundary_cycles": boundary,
        "ddr_bytes": int(demand.ddr_bytes.sum()),
        "weight_bytes": sum(each.weights for each in demand.memory),
        "activation_bytes": max(each.live for each in demand.memory),
        "activation_bytes_without_reuse": sum(buffers),
    }
    cores = f" on {sharing.cores} C7x" if accelerator.cores > 1 else ""
    basis = f"estimated for SDK {sdk} at {megahertz} MHz{cores}"
    milliseconds = cycles / (1000 * megahertz)
    return Estimate(milliseconds=milliseconds, basis=basis, figures=figures, layers=layers)


def _sharings(graph: Graph, context: Context, available: int) -> Iterator[Sharing]:
    """Yield the ways to run that the options allow. More cores do not always pay."""
    yield Sharing()
    mode, batch = context.options[options.INFERENCE_MODE], _batch(graph)
    for cores in range(2, min(context.options[options.CORES], available) + 1):
        if mode == options.SPREAD_BATCH and cores <= batch:
            yield Sharing(cores, math.ceil(batch / cores) / batch)
        if mode == options.SPLIT_FRAME:
            yield Sharing(cores, 1 / cores, splits_frames=True)


def _batch(graph: Graph) -> int:
    """Return the first dimension that all inputs and outputs share, or else 1."""
    shapes = [value.static_shape for value in (*graph.inputs, *graph.outputs)]
    sizes = {shape[0] if len(shape) > 1 else 1 for shape in shapes}
    return sizes.pop() if len(sizes) == 1 else 1
