"""Gives every buffer an offset in one block of memory, reusing what is no longer needed."""

from __future__ import annotations

import bisect

from xdl_cpu.kernels.base import pieces
from xdl_cpu.lowering.schedule import Schedule
from xdl_cpu.lowering.views import ALIGNMENT, Buffer


def plan_arena(schedule: Schedule) -> tuple[dict[Buffer, int], int]:
    """Return the offset of each buffer that is not constant, and the arena's size."""
    inputs = [schedule.views[value] for value in schedule.graph.inputs if value in schedule.views]
    moments = [inputs, *(step.views for step in schedule.steps), list(schedule.results.values())]
    uses = [
        dict.fromkeys(view.buffer for view in views if view.buffer.data is None)
        for views in moments
    ]
    last_use = {buffer: moment for moment, buffers in enumerate(uses) for buffer in buffers}
    space = _Space()
    offsets: dict[Buffer, int] = {}
    for moment, buffers in enumerate(uses):
        for buffer in buffers:
            if buffer not in offsets:
                offsets[buffer] = space.take(_rounded(buffer))
        for buffer in buffers:
            if last_use[buffer] == moment:
                space.give_back(offsets[buffer], _rounded(buffer))
    return offsets, space.size


def _rounded(buffer: Buffer) -> int:
    return max(pieces(buffer.size, ALIGNMENT), 1) * ALIGNMENT


class _Space:
    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []
        """(start, end), in order, none touching the next."""

    def take(self, size: int) -> int:
        """Use the tightest gap that fits, or else grow."""
        fitting = [gap for gap in self._gaps if gap[1] - gap[0] >= size]
        if not fitting:
            start = (
                self._gaps.pop()[0] if self._gaps and self._gaps[-1][1] == self.size else self.size
            )
            self.size = start + size
            return start
        start, end = min(fitting, key=lambda gap: gap[1] - gap[0])
        index = bisect.bisect_left(self._gaps, (start, end))
        self._gaps[index : index + 1] = [(start + size, end)] if start + size < end else []
        return start

    def give_back(self, start: int, size: int) -> None:
        end = start + size
        index = bisect.bisect_left(self._gaps, (start, end))
        if index < len(self._gaps) and self._gaps[index][0] == end:
            end = self._gaps.pop(index)[1]
        if index and self._gaps[index - 1][1] == start:
            index -= 1
            start = self._gaps.pop(index)[0]
        self._gaps.insert(index, (start, end))
