"""Refuses a model that cannot fit, before it is run: the system would grant memory, then kill."""

from __future__ import annotations

import contextlib
import math
import os
from pathlib import Path

from xdl import ModelError
from xdl.ir import Graph, Value

# Where a container finds its own limit, under each version of control groups.
_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def machine_bytes() -> float:
    """Return the most memory that this process could have, or infinity if the system won't say."""
    limits = [math.inf]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for name in _LIMIT_FILES:
        with contextlib.suppress(ValueError, OSError):
            limits.append(int(Path(name).read_text()))
    return min(limit for limit in limits if limit > 0)


def require_room(size: int) -> None:
    if size > (limit := machine_bytes()):
        raise ModelError(
            f"The model's tensors need {size / 2**30:.1f} GiB at once, "
            f"and this machine has {limit / 2**30:.1f} GiB of memory",
            "Check the model's shapes, or use a smaller input.",
        )


def require_room_for_values(graph: Graph) -> None:
    """Check the most that is alive at once, when each value has an array of its own."""
    last_reader = {value: node for node in graph.nodes for value in node.operands}
    kept = {*graph.inputs, *graph.outputs}
    alive = peak = sum(map(size_of, graph.inputs))
    for node in graph.nodes:
        alive += sum(map(size_of, node.outputs))
        peak = max(peak, alive)
        for value in {*node.operands, *node.outputs} - kept:
            if value.data is None and last_reader.get(value, node) is node:
                alive -= size_of(value)
    # The caller gets copies of the outputs.
    require_room(max(peak, alive + sum(map(size_of, graph.outputs))))


def size_of(value: Value) -> int:
    return value.size * value.static_dtype.itemsize if value.is_static else 0
