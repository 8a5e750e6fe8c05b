"""From a session's plan to the options that have TI's tools do the same."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import xdl
import xdl_tidl
from xdl.ir import Node
from xdl.plugin import Context

TIDL = "tidl"
DENIED_NAMES = "deny_list:layer_name"
PREQUANTIZED = "advanced_options:prequantized_model"
SCALE_TYPE = "advanced_options:quantization_scale_type"
CALIBRATION_FRAMES = "advanced_options:calibration_frames"

_ASYMMETRIC, _TFLITE_AS_IT_IS = 4, 3


def offloaded(plan: xdl.Plan) -> list[xdl.Partition]:
    return [partition for partition in plan.partitions if partition.backend == TIDL]


def ti_options(plan: xdl.Plan, context: Context) -> dict[str, Any]:
    """Return TI's options for the whole model that was planned, but for the paths of its tools.

    Every node that xdl keeps on the CPU is denied by name, whatever the reason: TI's tools weigh
    no costs, and drop other subgraphs than xdl when there are too many.
    """
    partitions = offloaded(plan)
    options = xdl_tidl.ti_settings(context)
    options |= xdl_tidl.ti_wide_layers((each.graph() for each in partitions), context)
    options |= import_options((node for each in partitions for node in each.nodes), context)
    if denied := xdl_tidl.ti_list(DENIED_NAMES, names_on_cpu(plan)):
        options[DENIED_NAMES] = denied
    return options


def names_on_cpu(plan: xdl.Plan) -> list[str]:
    """A conversion that nodes on both sides share belongs to the offloaded one."""
    taken = {name for partition in offloaded(plan) for name in partition.source_names}
    names = (name for partition in plan.partitions for name in partition.source_names)
    return [name for name in dict.fromkeys(names) if name not in taken]


def import_options(nodes: Iterable[Node], context: Context) -> dict[str, Any]:
    """Return what TI's tools must be told of offloaded nodes that are quantized already."""
    formats = {node.source.format for node in nodes if node.is_quantized}
    if "onnx" in formats:
        return {PREQUANTIZED: 1}
    if "tflite" in formats and context.options[SCALE_TYPE] == _ASYMMETRIC:
        return {SCALE_TYPE: _TFLITE_AS_IT_IS}
    return {}
