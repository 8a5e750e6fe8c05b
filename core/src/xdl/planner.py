"""From a model to its plan: simplify, let the backends judge, fuse, partition."""

from __future__ import annotations

import dataclasses
import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from xdl import partitioner
from xdl.errors import FAULTS, InputError, UsageError, blame_backend
from xdl.feeds import Shapes, assume_batch_of_one, bind_shapes
from xdl.ir import Graph, Node, Source, format_shape
from xdl.loading import load, validate
from xdl.partitioner import CPU, Group, Unit
from xdl.plans import Partition, Plan
from xdl.plugin import Backend, Context, Refusal
from xdl.plugin.evaluation import failure
from xdl.plugin.registry import Registry
from xdl.simplify import fuse, simplify
from xdl.simplify.rewriting import apply_rewrites
from xdl.target import REWRITES, Target, choose_target

Model = str | os.PathLike[str] | Graph


def plan(
    model: Model,
    backend: str | None = None,
    device: str | None = None,
    *,
    shapes: Shapes | None = None,
    options: Mapping[str, Any] | None = None,
    plugins: Sequence[object] | None = None,
) -> Plan:
    """Return where each node of a model would run, without calibrating or compiling."""
    registry = Registry.discover(plugins)
    target = choose_target(registry, backend, device, options)
    return plan_assuming_shapes(open_model(model, registry, shapes), target)


def open_model(model: Model, registry: Registry, shapes: Shapes | None = None) -> Graph:
    """Return a valid graph of one's own, from a file or from another graph."""
    if isinstance(model, Graph):
        graph = model.copy()
    elif isinstance(model, str | os.PathLike):
        graph = load(Path(model), registry)
    else:
        raise UsageError(f"The model is a {type(model).__name__}", "Give the path of a model file.")
    validate(graph, registry)
    if shapes is not None:
        bind_shapes(graph, shapes)
    return graph


def plan_assuming_shapes(graph: Graph, target: Target) -> Plan:
    """Plan a graph whose inputs may be open, taking an open batch as 1."""
    try:
        assumed = assume_batch_of_one(graph.inputs)
    except InputError:
        if target.accelerators:
            raise
        assumed = {}  # The CPU takes every node, whatever its shapes turn out to be.
    bind_shapes(graph, assumed)
    for name, shape in assumed.items():
        target.context.note(f"Input '{name}' has an open batch: planned as {format_shape(shape)}.")
    return make_plan(graph, target)


def make_plan(graph: Graph, target: Target) -> Plan:
    """Plan a graph, which is simplified in place."""
    context = target.context
    sources = dict.fromkeys(source for node in graph.nodes for source in node.sources)
    simplify(graph, context.operators)
    placement, refusals = _place(graph, target)
    if target.accelerators and target.rewrites and context.options[REWRITES.name]:
        # A rehearsal shows which nodes gain. The others keep their own function on the CPU.
        rehearsal = graph.copy()
        verdicts = dict(zip(rehearsal.nodes, placement.values(), strict=True))
        _, after = _rewrite(rehearsal, verdicts, sources, target)
        if gains := {node.source for node in after if node.rewrite and after[node] != CPU}:
            for (op, name), count in _rewrite(graph, placement, gains, target)[0].items():
                basis = "which agrees with its function on samples"
                context.note(f"Rewrote {count} {op} by '{name}', {basis}.")
            placement, refusals = _place(graph, target)
    fuse(graph, placement)
    macs = {node: _count_macs(node, context) for node in graph.nodes}
    names = [backend.name for backend in target.accelerators]
    groups = partitioner.group_in_waves(graph, placement, names)
    for backend in target.accelerators:
        groups = _enforce_limits(groups, backend, context, macs, refusals)
    model_outputs = set(graph.outputs)
    partitions = []
    for group in partitioner.join_cpu_groups(groups):
        nodes = group.nodes
        inputs, outputs = partitioner.boundary(nodes, model_outputs)
        total = sum(map(macs.__getitem__, nodes))
        partitions.append(Partition(group.backend, nodes, inputs, outputs, total, target))
    placed = {source for node in graph.nodes for source in node.sources}
    removed = [source.name for source in sources if source not in placed]
    device = context.device.name if context.device else None
    return Plan(device, partitions, refusals, context.notes, context.warnings, graph, removed)


def _rewrite(
    graph: Graph, placement: Mapping[Node, str], sources: Collection[Source], target: Target
) -> tuple[Counter[tuple[str, str]], Mapping[Node, str]]:
    """Rewrite the refused nodes of these sources. Return the counts, and the new placement."""
    counts: Counter[tuple[str, str]] = Counter()
    # One rewrite may use what another rewrites. A pass for each is enough, and ends any circle.
    for _ in target.rewrites:
        refused = [
            node for node in graph.nodes if placement[node] == CPU and node.source in sources
        ]
        if not (applied := apply_rewrites(graph, refused, target.rewrites, target.context)):
            break
        counts += applied
        simplify(graph, target.context.operators)
        placement, _refusals = _place(graph, target)
    return counts, placement


def _place(graph: Graph, target: Target) -> tuple[dict[Node, str], list[Refusal]]:
    """Offer each unit to the backends in order. One that refuses a node refuses its unit."""
    placement = dict.fromkeys(graph.nodes, CPU)
    units = partitioner.find_units(graph) if target.accelerators else []
    unplaced: list[tuple[Unit, list[Refusal]]] = [(unit, []) for unit in units]
    for backend in target.accelerators:
        offered, unplaced = unplaced, []
        with blame_backend(backend.name, "judge the model"):
            verdicts = backend.judge(graph, target.context)
            for unit, reasons in offered:
                against: list[Refusal] = []
                for node in unit:
                    against += _refuse_outright(node, backend) or verdicts.get(node, ())
                if against:
                    unplaced.append((unit, reasons + _signed(dict.fromkeys(against), backend)))
                else:
                    placement.update(dict.fromkeys(unit, backend.name))
    return placement, [refusal for _, reasons in unplaced for refusal in reasons]


def _refuse_outright(node: Node, backend: Backend) -> list[Refusal]:
    if backend.operators is not None and node.kind not in backend.operators:
        allowed = ", ".join(sorted(backend.operators))
        fix = "Express it in these operators, or leave it on the CPU."
        return [Refusal.of(node, "unsupported-operator", node.kind, allowed, fix)]
    if node.is_static:
        return []
    value = next(value for value in (*node.operands, *node.outputs) if not value.is_static)
    observed = f"the shape of '{value.name}' depends on the data"
    fix = "Export the model with fixed shapes, give a custom operator a shape rule, or leave it."
    return [Refusal.of(node, "static-shapes", observed, "shapes known before the run", fix)]


def _signed(refusals: Iterable[Refusal], backend: Backend) -> list[Refusal]:
    return [dataclasses.replace(refusal, backend=backend.name) for refusal in refusals]


def _enforce_limits(
    groups: list[Group],
    backend: Backend,
    context: Context,
    macs: Mapping[Node, int],
    refusals: list[Refusal],
) -> list[Group]:
    """Apply one backend's size limit, vetoes and count limit, and add to `refusals`."""
    result = []
    with blame_backend(backend.name, "judge its partitions"):
        limits = backend.limits(context)
        for group in groups:
            if group.backend != backend.name:
                result.append(group)
                continue
            for part in partitioner.split_large(group, limits.nodes):
                if veto := _signed(backend.veto(part.nodes, context), backend):
                    part.backend = CPU
                    refusals += veto
                result.append(part)
    if limits.partitions is not None:
        dropped = partitioner.keep_most_valuable(
            result, backend.name, limits.partitions, macs.__getitem__
        )
        refusals += _signed(dropped, backend)
    return result


def _count_macs(node: Node, context: Context) -> int:
    operator = context.operators[node.kind]
    try:
        return int(operator.macs(node)) if operator.macs and node.is_static else 0
    except FAULTS as error:
        raise failure(node, operator, error) from error
