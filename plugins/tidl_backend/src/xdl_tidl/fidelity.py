"""Warns when quantization has changed a partition's results too much to trust them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from xdl.ir import Graph, Value
from xdl.plugin import Array, Context, Executable
from xdl_tidl import options
from xdl_tidl.lowering import Network, TidlLayer
from xdl_tidl.quantization import Builder, Range, Ranges, Scheme, range_of
from xdl_tidl.tensors import CONVERSIONS, RESHAPES, as_real, is_real

# The error is then a third of the signal. Classifiers lose many points below this.
LEAST_DECIBELS = 10.0
# The narrower input is then left fewer than 8 of the 256 levels.
WIDEST_CONCAT_RATIO = 32

_DECISIONS = frozenset({"Softmax", "Sigmoid", "ArgMax", "ArgMin"})


def check_ranges(graph: Graph, ranges: Ranges, context: Context) -> None:
    """Warn of inputs that calibration never saw move, and of Concats that crush an input."""
    for value in graph.inputs:
        if value in ranges and not ranges[value].width:
            context.warn(
                f"'{value.name}' is zero in every calibration frame, so TIDL will read it as "
                "zero. Calibrate on typical inputs."
            )
    for node in graph.nodes:
        if node.kind != "Concat":
            continue
        spans = {value.name: range_of(value, ranges) or Range() for value in node.operands}
        ordered = sorted((span.width, name) for name, span in spans.items() if span.width)
        if ordered and ordered[-1][0] > WIDEST_CONCAT_RATIO * ordered[0][0]:
            narrow, wide = (
                f"'{name}' ({spans[name].low:.3g} to {spans[name].high:.3g})"
                for _, name in (ordered[0], ordered[-1])
            )
            context.warn(
                f"Concat '{node.name}' joins very different ranges under one 8-bit scale: "
                f"{wide} leaves few levels for {narrow}. Make them separate outputs, or keep the "
                f"Concat in float with -O {options.DENIED_NAMES}={node.name}"
            )


def judged_tensors(graph: Graph) -> list[Value]:
    """Return the outputs, or for probabilities and indices the scores that they come from.

    A near tie flips an index or moves a probability far, even when the scores are good.
    """
    judged: dict[Value, None] = {}
    for output in graph.outputs:
        value = scores = output
        while (node := value.producer) and node.kind in RESHAPES | CONVERSIONS | _DECISIONS:
            value = node.input(0)
            scores = value if node.kind in _DECISIONS else scores
        if is_real(scores) and scores.producer is not None:
            judged[scores] = None
    return list(judged)


def random_frame(graph: Graph, ranges: Ranges) -> list[Array]:
    """Return seeded inputs that fill their ranges: a poor sample, but one that shows a collapse."""
    generator = np.random.default_rng(0)
    frame = []
    for value in graph.inputs:
        real = generator.uniform(*ranges.get(value, Range()), value.static_shape)
        stored, dtype = value.quantization, value.static_dtype
        frame.append(stored.quantize(real, dtype) if stored else np.asarray(real, dtype))
    return frame


def compare(
    network: Network, builder: Builder, frames: Sequence[list[Array]], data: str, context: Context
) -> str | None:
    """Describe the worst output's signal-to-noise ratio on some data, and warn if it is low."""
    graph = network.graph
    tensors = [value for node in graph.nodes for value in node.outputs if is_real(value)]
    judged = judged_tensors(graph)
    if not judged:
        return None
    original = context.compile_on_cpu(Graph(graph.inputs, tensors, graph.nodes))
    emulated = context.compile_on_cpu(builder.graph(tensors))
    steps = context.progress(frames, "Checking the quantized network", len(frames))
    decibels = _signal_to_noise(tensors, original, emulated, steps)
    worst = min(judged, key=decibels.__getitem__)
    summary = f"{decibels[worst]:.1f} dB on {data} (emulated)"
    if decibels[worst] < LEAST_DECIBELS:
        layer, first = _first_bad_layer(network, worst, decibels)
        context.warn(
            f"8-bit quantization leaves '{worst.name}' far from the original model's: its "
            f"signal-to-noise ratio is {summary}. The first bad layer is '{layer.name}' "
            f"({layer.type}, {first:.1f} dB). {_remedy(layer, builder.scheme)}"
        )
    return summary


def _signal_to_noise(
    tensors: Sequence[Value],
    original: Executable,
    emulated: Executable,
    frames: Iterable[Sequence[Array]],
) -> dict[Value, float]:
    """Return the worse of two ratios: of the numbers, and of their deviations from their mean.

    Many classifiers' logits share a large offset, which would hide an error in their order.
    """
    energies = {value: np.zeros((2, 2)) for value in tensors}
    for frame in frames:
        for value, due, got in zip(tensors, original.run(frame), emulated.run(frame), strict=True):
            expected = as_real(value, due)
            with np.errstate(invalid="ignore"):
                error = as_real(value, got) - expected
                energies[value] += np.transpose([_energies(expected), _energies(error)])
    return {value: min(_decibels(*pair) for pair in energies[value]) for value in tensors}


def _energies(numbers: Array) -> tuple[float, float]:
    return float(np.square(numbers).mean()), float(numbers.var())


def _decibels(signal: float, noise: float) -> float:
    if noise == 0:
        return math.inf
    # Integers cannot follow a model that computes NaN or infinity.
    return 10 * math.log10(signal / noise) if signal > 0 and math.isfinite(noise) else -math.inf


def _first_bad_layer(
    network: Network, bad_output: Value, decibels: Mapping[Value, float]
) -> tuple[TidlLayer, float]:
    causes = _ancestors(network.graph, bad_output)
    return next(
        (layer, decibels[value])
        for layer in network.layers
        for node in layer.nodes
        for value in node.outputs
        if value in causes and decibels.get(value, math.inf) < LEAST_DECIBELS
    )


def _remedy(layer: TidlLayer, scheme: Scheme) -> str:
    # A fused activation must go too, or TIDL would quantize its far wider input.
    sources = (source for node in layer.nodes for source in node.sources)
    names = [layer.name, *(source.name for source in sources if source.op not in CONVERSIONS)]
    listed = ",".join(dict.fromkeys(names))
    deny = f"the bad layers on the CPU, starting with -O {options.DENIED_NAMES}={listed}"
    if scheme.asymmetric:
        return f"Train the model with quantization, or keep {deny}"
    if scheme.bare_shift:
        return f"Use a SoC that quantizes per channel (MMA v2 in 'xdl devices'), or keep {deny}"
    return f"Quantize per channel with -O {options.SCALE_TYPE}=4, or keep {deny}"


def _ancestors(graph: Graph, value: Value) -> set[Value]:
    found = {value}
    for node in reversed(graph.nodes):
        if not found.isdisjoint(node.outputs):
            found.update(node.operands)
    return found
