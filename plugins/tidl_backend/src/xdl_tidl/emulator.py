"""Calibrates and quantizes a partition, and runs its integer graph on the CPU backend."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

from xdl.ir import Graph
from xdl.plugin import Array, Context, Executable, Frames
from xdl_tidl import fidelity, options
from xdl_tidl.lowering import Network
from xdl_tidl.quantization import (
    Scheme,
    implied_ranges,
    is_complete,
    measure_ranges,
    quantize,
    stated_ranges,
)
from xdl_tidl.rules import scale_type

ADVISED_FRAMES = 10


class Emulator(Executable):
    executor = "xdl's TIDL emulator on this machine's CPU, not TI's hardware"

    def __init__(self, graph: Graph, context: Context, details: Mapping[str, str]) -> None:
        self.details = details
        self._integer_network = context.compile_on_cpu(graph)

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return self._integer_network.run(inputs)


def emulate(network: Network, context: Context, frames: Frames | None) -> Emulator:
    """Quantize a network in the session's scheme, from the best source of ranges that there is."""
    device, graph = options.device_of(context), network.graph
    if device.accelerator is None:
        raise ValueError(f"{device.name} has no accelerator to emulate")
    scheme = Scheme.of(scale_type(context), device.accelerator)
    is_quantized = any(node.is_quantized for node in graph.nodes)
    is_kept = scheme.keeps_parameters and is_quantized
    is_unchanged = is_kept and is_complete(stated_ranges(graph, context.operators), graph)
    count, sample = 0, []
    if frames is None or is_unchanged:
        ranges = implied_ranges(graph, context.operators)
    else:
        count = _frames_to_use(frames, context)
        steps = context.progress(itertools.islice(frames, count), "Calibrating", count)
        ranges = measure_ranges(graph, steps, context)
        sample = list(itertools.islice(frames, min(count, fidelity.COMPARED_FRAMES)))
    builder = quantize(graph, ranges, scheme, context.operators)
    quantized = builder.graph(graph.outputs)
    details = {"quantization": str(scheme), "ranges": _origin(count, is_quantized, is_kept)}
    fidelity.check_ranges(graph, ranges, context)
    if not is_unchanged:
        data = "the calibration data" if count else "random inputs"
        sample = sample or [fidelity.random_frame(graph, ranges)]
        if summary := fidelity.compare(network, builder, sample, data, context):
            details["signal-to-noise"] = summary
    if is_quantized and not is_kept and not count:
        context.note(
            f"{device.name} cannot keep the model's own quantization in this mode, so it was "
            "quantized again. Calibration data would tighten the ranges."
        )
    return Emulator(quantized, context, details)


def _frames_to_use(frames: Frames, context: Context) -> int:
    asked = context.options[options.CALIBRATION_FRAMES]
    count = min(asked or len(frames), len(frames))
    if asked and count < asked:
        context.note(f"{options.CALIBRATION_FRAMES} is {asked}, but the data has only {count}.")
    if count < ADVISED_FRAMES:
        context.note(
            f"Calibrated on {_frames(count)}, where TI advises at least {ADVISED_FRAMES}: "
            "other inputs may saturate."
        )
    return count


def _origin(count: int, is_quantized: bool, is_kept: bool) -> str:
    measured = f"the minimum and maximum over {_frames(count)} of calibration data"
    if is_kept:
        own = "the model's own scales and zero points"
        return f"{own}, and for its float tensors {measured}" if count else own
    origin = measured if count else "the ranges that the model's own scales imply"
    return f"quantized again, from {origin}" if is_quantized else origin


def _frames(count: int) -> str:
    return "1 frame" if count == 1 else f"{count} frames"
