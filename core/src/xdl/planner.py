"""From a model to its plan: simplify, let the backends judge, fuse, partition."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from xdl import partitioner
from xdl.errors import BackendError, UsageError, XdlError
from xdl.feeds import Shapes, assume_batch_of_one, bind_shapes
from xdl.ir import Graph, Node, Source, format_shape
from xdl.loading import load, validate
from xdl.partitioner import CPU, Group
from xdl.plans import Partition, Plan
from xdl.plugin import Backend, Context, Refusal
from xdl.plugin.registry import Registry
from xdl.simplify import fuse, simplify
from xdl.target import Target, choose_target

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
    """Plan a graph whose inputs may be open. Accelerators need shapes, so a batch is taken as 1."""
    if target.accelerators:
        assumed = assume_batch_of_one(graph.inputs)
        bind_shapes(graph, assumed)
        for name, shape in assumed.items():
            target.context.note(
                f"Input '{name}' has an open batch: planned as {format_shape(shape)}."
            )
    return make_plan(graph, target)


def make_plan(graph: Graph, target: Target) -> Plan:
    """Plan a graph, which is simplified in place."""
    context = target.context
    simplify(graph, context.operators)
    placement, refusals = _place(graph, target)
    fuse(graph, placement)
    macs = {node: _count_macs(node, context) for node in graph.nodes}
    groups = partitioner.group_in_waves(graph, placement, list(target.backends))
    groups = _enforce_limits(groups, target, macs, refusals)
    model_outputs = set(graph.outputs)
    partitions = []
    for group in groups:
        inputs, outputs = partitioner.boundary(group.nodes, model_outputs)
        total = sum(macs[node] for node in group.nodes)
        partitions.append(Partition(group.backend, group.nodes, inputs, outputs, total, target))
    device = context.device.name if context.device else None
    return Plan(device, partitions, refusals, context.notes, context.warnings, graph)


@contextmanager
def blame_backend(name: str, action: str) -> Iterator[None]:
    """Turn a backend's own exception into an error: its nodes never move to the CPU quietly."""
    try:
        yield
    except XdlError:
        raise
    except Exception as error:
        raise backend_failure(name, action, error) from error


def backend_failure(name: str, action: str, error: Exception) -> BackendError:
    """Describe an exception from a backend."""
    cause = f"Backend '{name}' failed to {action}: {type(error).__name__}: {error}"
    if isinstance(error, MemoryError):
        return BackendError(cause, "Free some memory, or use smaller inputs.")
    return BackendError(cause, "Run with --debug, and report the traceback to its authors.")


def _place(graph: Graph, target: Target) -> tuple[dict[Node, str], list[Refusal]]:
    """Offer each node to the backends in order. The nodes of one source node stay together."""
    placement = dict.fromkeys(graph.nodes, CPU)
    reasons: dict[Source, dict[Refusal, None]] = {}
    for backend in target.accelerators:
        with blame_backend(backend.name, "judge the model"):
            verdicts = backend.judge(graph, target.context)
        refused = set()
        for node in graph.nodes:
            against = verdicts.get(node, ()) if node.is_static else [_refuse_dynamic(node)]
            if against:
                refused.add(node.source)
                reasons.setdefault(node.source, {}).update(dict.fromkeys(_signed(against, backend)))
        for node in graph.nodes:
            if placement[node] == CPU and node.source not in refused:
                placement[node] = backend.name
    on_cpu = dict.fromkeys(node.source for node in graph.nodes if placement[node] == CPU)
    return placement, [refusal for source in on_cpu for refusal in reasons.get(source, ())]


def _refuse_dynamic(node: Node) -> Refusal:
    value = next(value for value in (*node.operands, *node.outputs) if not value.is_static)
    observed = f"the shape of '{value.name}' depends on the data"
    fix = "Export the model with fixed shapes, or leave this part on the CPU."
    return Refusal.of(node, "static-shapes", observed, "shapes known before the run", fix)


def _signed(refusals: Sequence[Refusal], backend: Backend) -> list[Refusal]:
    return [dataclasses.replace(refusal, backend=backend.name) for refusal in refusals]


def _enforce_limits(
    groups: list[Group], target: Target, macs: Mapping[Node, int], refusals: list[Refusal]
) -> list[Group]:
    limits = {}
    for backend in target.accelerators:
        with blame_backend(backend.name, "state its limits"):
            limits[backend.name] = backend.limits(target.context)
    groups = partitioner.split_large(groups, limits)
    for backend in target.accelerators:
        with blame_backend(backend.name, "judge a partition"):
            for group in groups:
                if group.backend == backend.name and (
                    veto := backend.veto(group.nodes, target.context)
                ):
                    group.backend = CPU
                    refusals += _signed(veto, backend)
        if (allowed := limits[backend.name].partitions) is not None:
            dropped = partitioner.keep_most_valuable(
                groups, backend.name, allowed, macs.__getitem__
            )
            refusals += _signed(dropped, backend)
    return partitioner.join_cpu_groups(groups)


def _count_macs(node: Node, context: Context) -> int:
    count = context.operators[node.kind].macs
    return count(node) if count and node.is_static else 0
