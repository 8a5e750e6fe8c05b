"""A compiled plan: runs its partitions in order and hands values from one to the next."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np

from xdl.calibration import Calibration, PartitionFrames, Spool
from xdl.errors import FAULTS, BackendError, XdlError, backend_failure, blame_backend
from xdl.ir import Value, format_shape
from xdl.partitioner import CPU
from xdl.plans import Partition, Plan
from xdl.plugin import Array, Executable
from xdl.plugin.evaluation import read_only
from xdl.target import Target


class Program:
    """One specialisation of a session: a plan with every partition compiled."""

    def __init__(self, plan: Plan, target: Target, feeds: Spool | None) -> None:
        self.plan = plan
        offloaded = [partition for partition in plan.partitions if partition.backend != CPU]
        wanted = [value for partition in offloaded for value in partition.inputs]
        calibration = Calibration(plan.graph, wanted, feeds, target.context) if feeds else None
        self._steps: list[_Step] = []
        for partition, spent in zip(plan.partitions, _spent_values(plan), strict=True):
            backend, graph, frames = target.backends[partition.backend], partition.graph(), None
            with blame_backend(backend.name, "compile a partition"):
                if calibration and calibration.is_for(backend, graph):
                    frames = PartitionFrames(calibration, partition.inputs)
                executable = backend.compile(graph, target.context, frames)
                self._steps.append(_Step(partition, executable, spent))
            partition._executable = executable
        if calibration and feeds and feeds.frames_read and len(plan.partitions) > 1:
            frames = PartitionFrames(calibration, plan.graph.inputs)
            for name in dict.fromkeys(partition.backend for partition in offloaded):
                with blame_backend(name, "verify the model"):
                    target.backends[name].verify(plan.graph, frames, self._trace, target.context)

    def run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        """Run on inputs that have been checked."""
        graph = self.plan.graph
        values = dict(zip(graph.inputs, inputs, strict=True))
        for step in self._steps:
            step.run(values)
            for value in step.spent:
                del values[value]
        return {
            # An output that no node writes is an input or a constant, so it is copied.
            value.name: values[value] if value.producer else np.array(values.get(value, value.data))
            for value in graph.outputs
        }

    def _trace(self, inputs: Sequence[Array]) -> dict[Value, Array]:
        """Run, and keep every value that enters or leaves a partition."""
        values = dict(zip(self.plan.graph.inputs, inputs, strict=True))
        for step in self._steps:
            step.run(values)
        return values


class _Step:
    """One compiled partition, which reads its inputs from a table and adds its outputs."""

    def __init__(self, partition: Partition, executable: Executable, spent: list[Value]) -> None:
        self._partition = partition
        self._executable = executable
        self.spent = spent
        self._turn = nullcontext() if executable.reentrant else threading.Lock()

    def run(self, values: dict[Value, Array]) -> None:
        partition = self._partition
        inputs = [values[value] for value in partition.inputs]
        run = self._executable.run if partition.backend == CPU else self._run_guarded
        try:
            with self._turn:
                results = run(inputs)
            values.update(zip(partition.outputs, results, strict=True))
        except XdlError:
            raise
        except FAULTS as error:
            raise backend_failure(partition.backend, "run a partition", error) from error

    def _run_guarded(self, inputs: list[Array]) -> list[Array]:
        # An accelerator's runtime often returns its own buffers, and the next run reuses them.
        returned = self._executable.run([read_only(array) for array in inputs])
        results = [np.array(result, order="C") for result in returned]
        _check_results(self._partition, results)
        return results


def _spent_values(plan: Plan) -> list[list[Value]]:
    """For each partition, the values that nothing needs after it."""
    needed = set(plan.graph.outputs)
    spent = []
    for partition in reversed(plan.partitions):
        spent.append([value for value in partition.inputs if value not in needed])
        needed.update(partition.inputs)
    return spent[::-1]


def _check_results(partition: Partition, results: Sequence[Array]) -> None:
    returned = [(result.dtype, result.shape) for result in results]
    due = [(value.dtype, value.shape) for value in partition.outputs]
    if returned != due:
        seen, wanted = (
            ", ".join(f"{dtype} {format_shape(shape)}" for dtype, shape in types)
            for types in (returned, due)
        )
        cause = f"Backend '{partition.backend}' returned [{seen}] where [{wanted}] is due"
        raise BackendError(cause, "Report this to the backend's authors.")
