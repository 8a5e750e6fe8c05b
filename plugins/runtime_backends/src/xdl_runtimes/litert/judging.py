"""Decides which operators of the file LiteRT gets. LiteRT itself has the last word."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdl.ir import Graph, Node
from xdl.plugin import Refusal
from xdl_runtimes.litert.cutting import cut, stands_alone
from xdl_runtimes.litert.original import Original, indices, origin_of
from xdl_runtimes.litert.program import RejectedError, prepare


class _Rule(NamedTuple):
    name: str
    allowed: str
    fix: str

    def refuse(self, node: Node, observed: str) -> Refusal:
        return Refusal.of(node, self.name, observed, self.allowed, self.fix)


_LEAVE = "Leave it on the CPU."
_SOURCE = _Rule(
    "tflite-source",
    "operators of one TFLite file",
    "Give the model as a .tflite file, or use --backend onnxrt.",
)
_CHANGED = _Rule(
    "changed-operator",
    "operators as the file has them",
    "Leave out what changed it (--fix, a rewrite or an edit), or leave it on the CPU.",
)
_CUSTOM = _Rule("plugin-operator", "operators that both LiteRT and xdl have built in", _LEAVE)
_ALONE = _Rule("subgraph-or-resource", "operators of the main subgraph, on plain tensors", _LEAVE)
_BOUNDARY = _Rule("file-tensors", "operators whose inputs and results are the file's", _LEAVE)
_FAULT = _Rule("litert-fault", "operators on which LiteRT is sound", _LEAVE)
_RUNTIME = _Rule(
    "litert-rejects",
    "what the installed LiteRT can prepare",
    "Try another -O tflitert:kernels or a newer ai-edge-litert, or leave it on the CPU.",
)


def judge(graph: Graph, original: Original | None, kernels: str) -> dict[Node, list[Refusal]]:
    """The core keeps an operator's nodes together, so a reason against one holds for all."""
    refusals: dict[Node, list[Refusal]] = {}
    units: dict[int, list[Node]] = {}
    for node in graph.nodes:
        if refusal := _against_source(node, original):
            refusals[node] = [refusal]
        elif origin := origin_of(node):
            units.setdefault(origin.position, []).append(node)
    if original is None:
        return refusals
    judging = _Judging(graph, original)
    candidates = []
    for position, nodes in sorted(units.items()):
        if not all(node.is_static for node in nodes):
            continue  # The core refuses these.
        if refusal := next(judging.against(position, nodes), None):
            refusals[nodes[0]] = [refusal]
        else:
            candidates.append(position)
    for position, message in _rejected(original, candidates, kernels):
        refusals[units[position][0]] = [_RUNTIME.refuse(units[position][0], message)]
    return refusals


def _against_source(node: Node, original: Original | None) -> Refusal | None:
    origin, source = origin_of(node), node.source
    if node.rewrite is not None and source.format == "tflite":
        return _CHANGED.refuse(node, f"made by the rewrite '{node.rewrite}'")
    if origin is None or original is None:
        is_tflite = source.format == "tflite"
        what = "no operator of a file at hand" if is_tflite else f"a node of {source.format}"
        return _SOURCE.refuse(node, what)
    if origin.file != original.file:
        return _SOURCE.refuse(node, "an operator of a second file")
    if original.is_circle:
        return _SOURCE.refuse(node, "an operator of a Circle file")
    if not origin.is_translated:
        return _CUSTOM.refuse(node, f"{source.op}, which a plugin provides")
    if origin.subgraph != original.subgraph_index:
        return _ALONE.refuse(node, f"an operator of subgraph {origin.subgraph}")
    if not stands_alone(original, origin.position):
        return _ALONE.refuse(node, f"{source.op}, which uses a subgraph or a resource")
    return _against_faults(node)


def _against_faults(node: Node) -> Refusal | None:
    """These were seen in LiteRT 2.4.1. A bundle may be opened with any number of threads."""
    if node.op == "DetectionPostProcess" and node.attributes.get("use_regular_nms"):
        return _FAULT.refuse(node, "regular suppression, which loses boxes on several threads")
    if node.source.op == "BROADCAST_ARGS":
        return _FAULT.refuse(node, "computed shapes, which end the process unless they broadcast")
    return None


class _Judging:
    """Values are matched with the file's tensors by their names."""

    def __init__(self, graph: Graph, original: Original) -> None:
        self._original = original
        self._results = set(graph.outputs)
        self._names = Counter(value.name for value in graph.values() if value.data is None)

    def against(self, position: int, nodes: Sequence[Node]) -> Iterator[Refusal]:
        original, first, members = self._original, nodes[0], set(nodes)
        operator = original.operators[position]
        operands = set(indices(operator.inputs))
        for tensor in (*operands, *indices(operator.outputs)):
            is_alone = tensor in operands and original.uses[tensor] == 1
            if original.tensor(tensor).isVariable and not is_alone:
                yield _ALONE.refuse(first, "a variable tensor that other operators use too")
        if not all(map(original.has_twin, nodes)):
            yield _CHANGED.refuse(first, "a node that differs from the file's")
        read = [value for node in nodes for value in node.operands if value.data is None]
        written = [value for node in nodes for value in node.outputs]
        ends = [value for value in read if value.producer not in members]
        ends += [
            value
            for value in written
            if value in self._results or not members.issuperset(value.consumers)
        ]
        for value in ends:
            if value.name not in original.tensor_named:
                yield _BOUNDARY.refuse(first, f"'{value.name}', which the file lacks")
            if self._names[value.name] > 1:
                yield _BOUNDARY.refuse(first, f"several tensors named '{value.name}'")
        at_hand = {original.tensor_named.get(value.name) for value in read}
        for tensor in operands - at_hand:
            is_stored = tensor not in original.writers and original.stored(tensor) is not None
            is_variable = original.tensor(tensor).isVariable
            if not (is_stored or is_variable or original.is_constant(tensor)):
                yield _BOUNDARY.refuse(first, f"tensor {tensor}, which xdl does not pass to it")


def _rejected(
    original: Original, positions: Sequence[int], kernels: str
) -> Iterator[tuple[int, str]]:
    """Have LiteRT prepare all operators at once, and halve the list to find those that fail."""
    if not positions:
        return
    operators = [original.operators[position] for position in positions]
    read = dict.fromkeys(tensor for each in operators for tensor in indices(each.inputs))
    written = dict.fromkeys(tensor for each in operators for tensor in indices(each.outputs))
    live = {tensor for tensor, value in original.values.items() if value.data is None}
    inputs = [tensor for tensor in read if tensor in live and tensor not in written]
    outputs = [tensor for tensor in written if tensor in live]
    ends = [original.values[tensor] for tensor in (*inputs, *outputs)]
    try:
        prepare(cut(original, positions, inputs, outputs), ends, kernels, threads=1)
    except RejectedError as error:
        if len(positions) == 1:
            yield positions[0], str(error)
            return
        half = len(positions) // 2
        yield from _rejected(original, positions[:half], kernels)
        yield from _rejected(original, positions[half:], kernels)
