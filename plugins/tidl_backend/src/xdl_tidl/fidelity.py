"""Warns when quantization has changed the results too much to trust them."""

from __future__ import annotations

import itertools
import math
import shlex
import statistics
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np

from xdl.ir import Graph, Node, Value
from xdl.plugin import Array, Context, Frames
from xdl_tidl import options
from xdl_tidl.lowering import Network, TidlLayer
from xdl_tidl.quantization import Builder, Range, Ranges, Scheme, range_of
from xdl_tidl.rules import release_for
from xdl_tidl.tensors import CONVERSIONS, RESHAPES, as_real, is_real

# The error is then a third of the signal. Classifiers lose many points below this.
LEAST_DECIBELS = 10.0
# The narrower input is then left fewer than 8 of the 256 levels.
WIDEST_CONCAT_RATIO = 32
# A collapse shows on any frame, and each compared frame costs two runs.
COMPARED_FRAMES = 4
# Deviations with less than this share of a tensor's energy are only float32's rounding.
_ROUNDING_ENERGY = 1e-12

_DECISIONS = frozenset({"Softmax", "LogSoftmax", "Sigmoid", "ArgMax", "ArgMin"})
_FAR = "far from the original model's"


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
                f"Concat in float with {_denial([node.name])}"
            )


def judged_tensors(outputs: Iterable[Value]) -> list[Value]:
    """Return the outputs, or for probabilities and indices the scores that they come from.

    A near tie flips an index or moves a probability far, even when the scores are good.
    """
    judged: dict[Value, None] = {}
    for output in outputs:
        value = scores = output
        while (node := value.producer) and node.kind in RESHAPES | CONVERSIONS | _DECISIONS:
            value = node.input(0)
            scores = value if node.kind in _DECISIONS else scores
        if scores.producer is not None and is_real(scores):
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
    judged = judged_tensors(graph.outputs)
    if not judged:
        return None
    original = context.compile_on_cpu(Graph(graph.inputs, tensors, graph.nodes))
    emulated = context.compile_on_cpu(builder.graph(tensors))
    steps = context.progress(frames, "Checking the quantized network", len(frames))
    results = ((original.run(frame), emulated.run(frame)) for frame in steps)
    decibels = _signal_to_noise(tensors, results)
    worst = min(judged, key=decibels.__getitem__)
    summary = f"{decibels[worst]:.1f} dB on {data} (emulated)"
    if decibels[worst] < LEAST_DECIBELS:
        layer, first = _first_bad_layer(network, worst, decibels)
        context.warn(
            f"8-bit quantization leaves '{worst.name}' {_FAR}: its signal-to-noise ratio is "
            f"{summary}. The first bad layer is '{layer.name}' "
            f"({layer.type}, {first:.1f} dB). {_remedy(layer, builder.scheme, context)}"
        )
    return summary


def compare_model(
    model: Graph,
    frames: Frames,
    run: Callable[[Sequence[Array]], Mapping[Value, Array]],
    context: Context,
) -> None:
    """Warn if partitions that each pass alone leave the whole model's outputs far off.

    `run` gives the values between partitions. Scores inside one are computed from those in float,
    as `compare` has judged that partition's own error.
    """
    judged = judged_tensors(_continuous_ends(model, context))
    if not judged or any(_FAR in warning for warning in context.warnings):
        return
    count = min(context.options[options.CALIBRATION_FRAMES] or len(frames), COMPARED_FRAMES)
    sample = list(itertools.islice(frames, count))
    original = context.compile_on_cpu(Graph(model.inputs, judged, model.nodes))
    steps = context.progress(sample, "Checking the whole model", len(sample))
    traces = [dict(run(frame)) for frame in steps]
    if inner := [value for value in judged if value not in traces[0]]:
        tail = _graph_between(model, traces[0], inner)
        compiled = context.compile_on_cpu(tail)
        for trace in traces:
            results = compiled.run([trace[value] for value in tail.inputs])
            trace.update(zip(inner, results, strict=True))
    emulated = ([trace[value] for value in judged] for trace in traces)
    decibels = _signal_to_noise(judged, zip(map(original.run, sample), emulated, strict=True))
    worst = min(judged, key=decibels.__getitem__)
    if decibels[worst] < LEAST_DECIBELS:
        context.warn(
            f"8-bit quantization leaves '{worst.name}' {_FAR}: its signal-to-noise ratio is "
            f"{decibels[worst]:.1f} dB on the calibration data (emulated). Each partition passes "
            "alone, but later layers add to its error or amplify it. Keep more layers in float, "
            f"with -O {options.DENIED_NAMES} or a lower -O {options.MAXIMUM_PARTITIONS}."
        )


def _continuous_ends(model: Graph, context: Context) -> list[Value]:
    """Return the outputs, or what they are selected from, as by a detector's suppression.

    Selected elements change places at a near tie, so they cannot be compared by position.
    """
    selected: set[Value] = set()
    ends: list[Value] = []
    for node in model.nodes:
        if not selected.isdisjoint(node.operands) or _may_select(node, context):
            selected.update(node.outputs)
            ends += node.operands
    return [value for value in (*model.outputs, *ends) if value not in selected]


def _may_select(node: Node, context: Context) -> bool:
    if node.domain or not node.is_static or not context.operators[node.kind].pure:
        return True
    makes_indices = any(map(is_real, node.operands)) and not all(map(is_real, node.outputs))
    return makes_indices and node.kind not in CONVERSIONS


def _graph_between(model: Graph, known: Collection[Value], wanted: list[Value]) -> Graph:
    """Return the part of a model that leads from the known tensors to some others."""
    needed, nodes = set(wanted), []
    for node in reversed(model.nodes):
        if any(value in needed and value not in known for value in node.outputs):
            nodes.append(node)
            needed.difference_update(node.outputs)
            needed.update(node.operands)
    return Graph([value for value in known if value in needed], wanted, nodes[::-1])


def _signal_to_noise(
    tensors: Sequence[Value], results: Iterable[tuple[Sequence[Array], Sequence[Array]]]
) -> dict[Value, float]:
    """Return each tensor's ratio in decibels, from the original and the emulated results."""
    energies: dict[Value, list[Array]] = {value: [] for value in tensors}
    for original, emulated in results:
        for value, due, got in zip(tensors, original, emulated, strict=True):
            expected = as_real(value, due)
            with np.errstate(invalid="ignore"):
                error = as_real(value, got) - expected
                energies[value].append(np.transpose([_energies(expected), _energies(error)]))
    return {value: _worst_ratio(frames) for value, frames in energies.items()}


def _worst_ratio(frames: Sequence[Array]) -> float:
    """Judge the numbers, their deviations from their mean, and the median frame.

    An offset that all logits share would hide an error in their order, and one frame of huge
    numbers would hide the ruin of all others. A tensor whose numbers are all alike has no order.
    """
    whole, deviations = np.sum(frames, axis=0)
    median = statistics.median_high(_decibels(*frame[0]) for frame in frames)
    is_flat = deviations[0] <= _ROUNDING_ENERGY * whole[0]
    return min(_decibels(*whole), math.inf if is_flat else _decibels(*deviations), median)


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


def _remedy(layer: TidlLayer, scheme: Scheme, context: Context) -> str:
    # A fused activation must go too, or TIDL would quantize its far wider input.
    sources = (source for node in layer.nodes for source in node.sources)
    names = [layer.name, *(source.name for source in sources if source.op not in CONVERSIONS)]
    deny = f"the bad layers on the CPU, starting with {_denial(names)}"
    if scheme.asymmetric:
        return f"Train the model with quantization, or keep {deny}"
    if 4 not in release_for(context).scale_types:
        return f"Quantize per channel, which takes a newer SDK and MMA v2, or keep {deny}"
    if scheme.bare_shift:
        return f"Use a SoC that quantizes per channel (MMA v2 in 'xdl devices'), or keep {deny}"
    return f"Quantize per channel with -O {options.SCALE_TYPE}=4, or keep {deny}"


def _denial(names: Iterable[str]) -> str:
    """Return a flag that can be pasted into a shell: TFLite's names often hold semicolons."""
    return "-O " + shlex.quote(f"{options.DENIED_NAMES}={','.join(dict.fromkeys(names))}")


def _ancestors(graph: Graph, value: Value) -> set[Value]:
    found = {value}
    for node in reversed(graph.nodes):
        if not found.isdisjoint(node.outputs):
            found.update(node.operands)
    return found
