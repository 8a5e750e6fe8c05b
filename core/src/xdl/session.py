"""The session: a model, ready to run."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from xdl.calibration import Spool, store_feeds
from xdl.errors import InputError, XdlWarning, printable
from xdl.feeds import Shapes, bind_shapes, check_feed
from xdl.ir import Value, format_shape
from xdl.models import Model, open_model
from xdl.planner import make_plan, plan_assuming_shapes
from xdl.plans import Plan
from xdl.plugin import Array
from xdl.plugin.backend import Progress
from xdl.plugin.registry import Registry
from xdl.program import Program
from xdl.target import choose_target

# Each one holds packed weights and an arena.
MAXIMUM_SPECIALISATIONS = 4

_ShapeKey = tuple[tuple[int, ...], ...]


class Session:
    """A model, partitioned between backends and compiled. Several threads may call `run`.

    Args:
        model: A file in any format that a plugin reads, or an `xdl.ir.Graph`.
        backend: The backend to offer nodes to, or several in order: "a,b". The CPU takes the rest.
            The default is the device's backend, or "cpu" without a device.
        device: A SoC's name or alias, in any case.
        calibration: Feeds that show typical inputs. A backend that quantizes needs them.
        shapes: Sizes for the inputs that the model leaves open.
        threads: How many threads the CPU kernels use. The default is one for each core, up to 8.
        options: Settings of the backends, by name.
        plugins: More plugins: paths of .py files, modules, objects with hooks, or single
            operators, rewrites, backends and devices. "no:NAME" switches an installed one off.
        progress: Called as `progress(items, description, total)` to wrap each long loop.
    """

    def __init__(
        self,
        model: Model,
        backend: str | None = None,
        device: str | None = None,
        *,
        calibration: Iterable[Mapping[str, Any]] | None = None,
        shapes: Shapes | None = None,
        threads: int | None = None,
        options: Mapping[str, Any] | None = None,
        plugins: Sequence[object] | None = None,
        progress: Progress | None = None,
    ) -> None:
        registry = Registry.discover(plugins)
        self._target = choose_target(registry, backend, device, options, threads, progress)
        self._graph = open_model(model, registry, shapes)
        self._inputs = [value.copy() for value in self._graph.inputs]
        self._outputs = [value.copy() for value in self._graph.outputs]
        self._fixed: Program | None = None
        """The only program, once the shapes cannot change any more."""
        self._programs: dict[_ShapeKey, Program] = {}
        self._latest: Program | None = None
        self._lock = threading.Lock()
        feeds = None
        known = {value.name: value.static_shape for value in self._inputs if value.is_static}
        if calibration is not None and self._target.accelerators:
            feeds, known = store_feeds(self._inputs, calibration, self._target.context)
        if len(known) == len(self._inputs):
            self._specialise(tuple(known.values()), feeds)
        self.calibration_frames = 0 if feeds is None else len(feeds.frames_read)
        """How many calibration frames the backends really read."""

    @property
    def inputs(self) -> Sequence[Value]:
        """The inputs, each with `name`, `shape` and `dtype`. Open dimensions are symbols."""
        inputs = self._fixed.plan.graph.inputs if self._fixed else self._inputs
        return [value.copy() for value in inputs]

    @property
    def outputs(self) -> Sequence[Value]:
        """The outputs, like `inputs`. What cannot be inferred yet is as the model declares it."""
        inferred = self._fixed.plan.graph.outputs if self._fixed else self._outputs
        pairs = zip(inferred, self._outputs, strict=True)
        return [(value if value.is_static else declared).copy() for value, declared in pairs]

    @property
    def plan(self) -> Plan:
        """The partitions, for the shapes that ran last. Before any, an open batch counts as 1."""
        with self._lock:
            if self._latest is not None:
                return self._latest.plan
            return plan_assuming_shapes(self._graph.copy(), self._target.for_another_plan())

    def run(self, feed: Mapping[str, Any]) -> dict[str, Array]:
        """Run on arrays by input name. Return new arrays by output name, in the model's order."""
        arrays = check_feed(self._inputs, feed)
        key = tuple([array.shape for array in arrays])
        with self._lock:
            program = self._programs.pop(key, None) or self._specialise(key, None)
            self._programs[key] = self._latest = program
        return program.run(arrays)

    def _specialise(self, key: _ShapeKey, feeds: Spool | None) -> Program:
        if self._fixed is not None:
            compiled = ", ".join(format_shape(value.shape) for value in self.inputs)
            given = ", ".join(map(format_shape, key))
            raise InputError(
                f"This session is offloaded for inputs of shape {compiled}, not {given}",
                "Resize the inputs, or make another session for their shape.",
            )
        is_only = all(value.is_static for value in self._inputs)
        graph = self._graph if is_only else self._graph.copy()
        bind_shapes(graph, dict(zip((value.name for value in self._inputs), key, strict=True)))
        target = self._target.for_another_plan()
        program = Program(make_plan(graph, target), target, feeds)
        for message in program.plan.warnings:
            warnings.warn(printable(message), XdlWarning, stacklevel=3)
        for declared, planned in zip(self._inputs, graph.inputs, strict=True):
            declared.quantization = planned.quantization  # In ONNX, only folding finds it.
        if is_only or program.plan.offloads:
            # No other specialisation will follow, so the weights that were folded away can go.
            self._fixed, self._graph = program, graph
            self._programs.clear()
        elif len(self._programs) >= MAXIMUM_SPECIALISATIONS:
            del self._programs[next(iter(self._programs))]
        self._programs[key] = self._latest = program
        return program
