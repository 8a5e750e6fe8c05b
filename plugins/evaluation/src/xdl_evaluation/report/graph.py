"""A plan as the boxes that a page draws, lists and explains."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from xdl import Partition, Plan
from xdl.ir import Node, Value, format_shape
from xdl_evaluation.report import layout

CPU = "cpu"


@dataclass(frozen=True)
class Column:
    """One kind of fact about a box. All are in its details, and some in the table too."""

    key: str
    title: str
    format: str = "text"
    """A key of FORMATS in assets/elements.js."""
    in_table: bool = False


PLAN_COLUMNS = (
    Column("tensor", "Output"),
    Column("partition", "Partition", "integer", in_table=True),
    Column("layer", "Runs as", in_table=True),
    Column("stands_for", "Made from"),
    Column("ddr_bytes", "DDR bytes, estimated", "integer"),
    Column("weight_bytes", "Weight bytes", "integer"),
    Column("ms", "Estimated ms", "milliseconds", in_table=True),
)


@dataclass
class Box:
    """A node of the plan, or an input or output of the model, which has no backend."""

    name: str
    op: str
    backend: str | None
    shape: str
    inputs: list[int]
    facts: dict[str, Any] = field(default_factory=dict)
    refusals: list[int] = field(default_factory=list)
    extras: dict[str, Any] = field(default_factory=dict)
    """What only some boxes have: `flagged`, `problem` and `histogram`."""


class PlanGraph:
    """The boxes in execution order. A page may add facts to them before it calls `describe`."""

    def __init__(self, plan: Plan) -> None:
        self.boxes: list[Box] = []
        self.by_tensor: dict[str, int] = {}
        self.by_source: dict[str, list[int]] = defaultdict(list)
        self._producers: dict[Value, int] = {}
        self._refusals: dict[tuple[str, ...], int] = {}
        self._pieces = Counter(node.source for node in plan.graph.nodes)
        for value in plan.graph.inputs:
            self._producers[value] = len(self.boxes)
            self._add_terminal(value, "Input", [])
        for number, partition in enumerate(plan.partitions, 1):
            first = len(self.boxes)
            for node in partition.nodes:
                self._add_node(node, partition.backend, number)
            _attribute_layers(partition, self.boxes[first:])
        for value in plan.graph.outputs:
            self._add_terminal(value, "Output", self._sources_of([value]))
        for refusal in plan.refusals:
            cause = refusal.backend, refusal.rule, refusal.observed, refusal.allowed, refusal.fix
            for index in self.by_source.get(refusal.node, ()):
                if self.boxes[index].backend != refusal.backend:
                    number = self._refusals.setdefault(cause, len(self._refusals))
                    self.boxes[index].refusals.append(number)

    def find(self, name: str) -> int | None:
        """Return the box of a source node: the refused one, if it has become several."""
        found = self.by_source.get(name, ())
        return max(found, key=lambda index: bool(self.boxes[index].refusals), default=None)

    def describe(self, columns: Sequence[Column], measure: str, caption: str) -> dict[str, Any]:
        """Return what assets/explorer.js reads. `measure` is the column that the bars show.

        A node's facts are a list in the order of the columns, as keys would double the size.
        """
        placed = layout.lay_out([box.inputs for box in self.boxes])
        known = {key for box in self.boxes for key, fact in box.facts.items() if fact is not None}
        columns = [column for column in columns if column.key in known]
        nodes = [
            {
                "name": box.name,
                "op": box.op,
                "backend": box.backend,
                "shape": box.shape,
                "inputs": box.inputs,
                "place": [place.x, place.y, place.lane],
                "facts": [box.facts.get(column.key) for column in columns],
                **({"refusals": box.refusals} if box.refusals else {}),
                **box.extras,
            }
            for box, place in zip(self.boxes, placed.places, strict=True)
        ]
        keys = ("backend", "rule", "observed", "allowed", "fix")
        backends = dict.fromkeys(box.backend for box in self.boxes if box.backend)
        return {
            "nodes": nodes,
            "columns": [asdict(column) for column in columns],
            "refusals": [dict(zip(keys, cause, strict=True)) for cause in self._refusals],
            "accelerators": [backend for backend in backends if backend != CPU],
            "size": [placed.width, placed.height],
            "box": [layout.BOX_WIDTH, layout.BOX_HEIGHT, layout.ROW_GAP],
            "measure": measure,
            "caption": caption,
        }

    def _add_terminal(self, value: Value, kind: str, inputs: list[int]) -> None:
        facts = {"tensor": _type_of(value)}
        self.boxes.append(Box(value.name, kind, None, format_shape(value.shape), inputs, facts))

    def _add_node(self, node: Node, backend: str, partition: int) -> None:
        index, result = len(self.boxes), node.outputs[0]
        is_piece = node.rewrite is not None or self._pieces[node.source] > 1
        sources = node.sources if is_piece or node.sources[1:] else ()
        others = ", ".join(f"{source.name} ({source.op})" for source in sources)
        facts = {"tensor": _type_of(result), "partition": partition, "stands_for": others or None}
        inputs = self._sources_of(node.operands)
        op = node.op if is_piece else node.source.op
        self.boxes.append(Box(node.name, op, backend, format_shape(result.shape), inputs, facts))
        for value in node.outputs:
            self._producers[value] = self.by_tensor[value.name] = index
        for source in node.sources:
            self.by_source[source.name].append(index)

    def _sources_of(self, values: Sequence[Value]) -> list[int]:
        found = (self._producers[value] for value in values if value in self._producers)
        return list(dict.fromkeys(found))


def _type_of(value: Value) -> str:
    return f"{'unknown' if value.dtype is None else value.dtype} {format_shape(value.shape)}"


def _attribute_layers(partition: Partition, boxes: Sequence[Box]) -> None:
    """Give each layer's estimate to one box, and tell the boxes that it absorbed where they are."""
    by_name: dict[str, list[Box]] = defaultdict(list)
    for node, box in zip(partition.nodes, boxes, strict=True):
        for source in node.sources:
            by_name[source.name].append(box)
    layers = () if partition.backend == CPU else partition.layers
    for layer in layers:
        members = [box for name in layer.source_names for box in by_name.get(name, ())]
        by_name[layer.name] = by_name[layer.name] or members[:1]
        for box in members:
            if any(box is owner for owner in by_name[layer.name]):
                box.facts["layer"] = layer.type
            else:
                box.facts.setdefault("layer", f"part of {layer.name}")
    for estimate in partition.estimate.layers if partition.estimate else ():
        if not (owners := by_name[estimate.name]):
            continue
        # The nodes that one source node became share its name, and take its layers in turn.
        facts = (owners.pop(0) if len(owners) > 1 else owners[0]).facts
        for key, figure in {"ms": estimate.milliseconds, **estimate.figures}.items():
            facts[key] = facts.get(key, 0) + figure
