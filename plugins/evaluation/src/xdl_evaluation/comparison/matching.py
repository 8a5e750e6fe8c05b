"""Finds the tensors that two plans share. They may be fused differently, or of two files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from xdl import ModelError
from xdl.ir import Graph, Value, format_shape
from xdl_evaluation.comparison.tensors import is_numeric

Twins = dict[Value, Value]
"""The reference's tensor for each of the compared side's."""

_CONVERSIONS = frozenset({"QuantizeLinear", "DequantizeLinear"})


def match_inputs(reference: Graph, compared: Graph) -> Twins:
    """Pair the inputs by name, or else in order. Both sides get the same numbers."""
    ours, theirs = compared.visible_inputs, reference.visible_inputs
    twins = _by_name_or_place(ours, theirs)
    if len(twins) < max(len(ours), len(theirs)):
        one, other = (
            ", ".join(f"'{value.name}' {format_shape(value.shape)}" for value in side) or "nothing"
            for side in (ours, theirs)
        )
        raise ModelError(
            f"The model takes {one}, but the reference takes {other}",
            "Give --reference-model a twin with inputs of the same shapes.",
        )
    return twins | _by_name_or_place(compared.inputs[len(ours) :], reference.inputs[len(theirs) :])


def match_results(reference: Graph, compared: Graph) -> Twins:
    """Pair what the nodes write, in the compared side's order."""
    ours, theirs = _results(compared), _results(reference)
    twins = _by_name_or_place(compared.visible_outputs, reference.visible_outputs)
    for name_of in (_own_name, _unquantized_name):
        twins |= _by_name(name_of, ours, theirs, twins)
    written = set(theirs)
    return {value: twins[value] for value in ours if twins.get(value) in written}


def _results(graph: Graph) -> list[Value]:
    """A size that depends on the data is compared only where the user sees it."""
    outputs = set(graph.outputs)
    values = (value for node in graph.nodes for value in node.outputs if is_numeric(value.dtype))
    return [value for value in values if (value.size if value.is_static else value in outputs)]


def _own_name(value: Value) -> str:
    return value.name


def _unquantized_name(value: Value) -> str:
    """Quantizers of ONNX rename a tensor, but the node that wrote it remembers the old name."""
    node = value.producer
    if node is None or value.quantization is None or len(node.outputs) > 1:
        return value.name
    sources = [each for each in node.sources if each.outputs and each.op not in _CONVERSIONS]
    name = sources[-1].outputs[0] if sources else value.name
    return name.removesuffix("_quantized")


def _by_name(
    name_of: Callable[[Value], str], ours: Sequence[Value], theirs: Sequence[Value], taken: Twins
) -> Twins:
    used = set(taken.values())
    known = _unique(name_of, (value for value in theirs if value not in used))
    free = _unique(name_of, (value for value in ours if value not in taken))
    pairs = ((value, known[name]) for name, value in free.items() if name in known)
    return {value: twin for value, twin in pairs if _are_alike(value, twin)}


def _unique(name_of: Callable[[Value], str], values: Iterable[Value]) -> dict[str, Value]:
    names = {value: name_of(value) for value in values}
    counts = Counter(names.values())
    return {name: value for value, name in names.items() if counts[name] == 1}


def _by_name_or_place(ours: Sequence[Value], theirs: Sequence[Value]) -> Twins:
    twins = _by_name(_own_name, ours, theirs, {})
    left = [value for value in ours if value not in twins]
    others = [value for value in theirs if value not in twins.values()]
    if len(left) == len(others):
        pairs = zip(left, others, strict=True)
        twins |= {value: twin for value, twin in pairs if _are_alike(value, twin)}
    return twins


def _are_alike(one: Value, other: Value) -> bool:
    if one.is_static and other.is_static:
        return one.shape == other.shape
    return one.is_static == other.is_static
