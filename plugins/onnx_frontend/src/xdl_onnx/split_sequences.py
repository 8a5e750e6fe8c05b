"""PyTorch writes split, chunk and unbind as a sequence and its items. Those become tensors again.

A sequence has no static shape, so everything after it would run unspecialised, on the CPU.
"""

from __future__ import annotations

from xdl.ir import Graph, Node, Value


def replace_split_sequences(graph: Graph) -> None:
    outputs = set(graph.outputs)
    replacements: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        if node.kind != "SplitToSequence" or node.outputs[0] in outputs:
            continue
        readers = list(node.outputs[0].consumers)
        if readers and all(reader.kind == "SequenceAt" for reader in readers):
            replacements |= _as_split(node, readers) or _as_parts(node, readers)
    for node in replacements:
        node.detach()
    graph.nodes = [new for node in graph.nodes for new in replacements.get(node, [node])]


def _as_split(node: Node, readers: list[Node]) -> dict[Node, list[Node]]:
    """Return a Split, if the sizes are listed and each reader takes another constant position."""
    sizes = node.optional_input(1)
    if sizes is None or sizes.data is None or sizes.data.ndim != 1:
        return {}
    count = sizes.data.size
    parts: dict[int, Value] = {}
    for reader in readers:
        position = reader.input(1).data
        if position is not None and position.size == 1 and -count <= position.item() < count:
            parts[int(position.item()) % count] = reader.outputs[0]
    if len(parts) < len(readers):
        return {}
    results = [parts.get(index) or Value(f"{node.name}/{index}") for index in range(count)]
    operands = node.input(0), Value.constant(sizes.name, sizes.data.astype("int64"))
    split = Node("Split", operands, results, {"axis": node.attributes.get("axis", 0)})
    split.sources = (*node.sources, *(reader.source for reader in readers))
    split.rewrite = node.op
    return {node: [split], **{reader: [] for reader in readers}}


def _as_parts(node: Node, readers: list[Node]) -> dict[Node, list[Node]]:
    """The sizes are often computed from shapes, so each part is cut once those are known."""
    replacements: dict[Node, list[Node]] = {node: []}
    for reader in readers:
        operands = reader.input(1), node.optional_input(1), node.input(0)
        part = Node("SplitPart", operands, reader.outputs, node.attributes, domain="onnx")
        part.sources = reader.sources
        replacements[reader] = [part]
    return replacements
