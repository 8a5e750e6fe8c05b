"""A compiled plan: runs its partitions in order and hands values from one to the next."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xdl.calibration import Calibration, PartitionFrames, Spool
from xdl.errors import BackendError, XdlError
from xdl.ir import Value, format_shape
from xdl.partitioner import CPU
from xdl.planner import backend_failure, blame_backend
from xdl.plans import Partition, Plan
from xdl.plugin import Array, Executable
from xdl.target import Target


class Program:
    """One specialisation of a session: a plan with every partition compiled."""

    def __init__(self, plan: Plan, target: Target, feeds: Spool | None) -> None:
        self.plan = plan
        offloaded = [partition for partition in plan.partitions if partition.backend != CPU]
        wanted = [value for partition in offloaded for value in partition.inputs]
        calibration = (
            None if feeds is None else Calibration(plan.graph, wanted, feeds, target.context)
        )
        self._steps: list[tuple[Partition, Executable, list[Value]]] = []
        for partition, spent in zip(plan.partitions, _spent_values(plan), strict=True):
            frames = None
            if calibration is not None and partition.backend != CPU:
                frames = PartitionFrames(calibration, partition.inputs)
            backend = target.backends[partition.backend]
            with blame_backend(backend.name, "compile a partition"):
                executable = backend.compile(partition.graph(), target.context, frames)
            partition._executable = executable
            self._steps.append((partition, executable, spent))

    def run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        """Run on inputs that have been checked."""
        graph = self.plan.graph
        values = dict(zip(graph.inputs, inputs, strict=True))
        for partition, executable, spent in self._steps:
            try:
                results = executable.run([values[value] for value in partition.inputs])
            except XdlError:
                raise
            except Exception as error:
                raise backend_failure(partition.backend, "run a partition", error) from error
            if partition.backend != CPU:
                _check_results(partition, results)
            values.update(zip(partition.outputs, results, strict=True))
            for value in spent:
                del values[value]
        return {
            # An output that no node writes is an input or a constant, so it is copied.
            value.name: values[value] if value.producer else np.array(values.get(value, value.data))
            for value in graph.outputs
        }


def _spent_values(plan: Plan) -> list[list[Value]]:
    """For each partition, the values that nothing needs after it."""
    needed = set(plan.graph.outputs)
    spent = []
    for partition in reversed(plan.partitions):
        spent.append([value for value in partition.inputs if value not in needed])
        needed.update(partition.inputs)
    return spent[::-1]


def _check_results(partition: Partition, results: Sequence[Array]) -> None:
    returned = [(getattr(result, "dtype", None), np.shape(result)) for result in results]
    due = [(value.dtype, value.shape) for value in partition.outputs]
    if returned != due:
        seen, wanted = (
            ", ".join(f"{dtype} {format_shape(shape)}" for dtype, shape in types)
            for types in (returned, due)
        )
        cause = f"Backend '{partition.backend}' returned [{seen}] where [{wanted}] is due"
        raise BackendError(cause, "Report this to the backend's authors.")
