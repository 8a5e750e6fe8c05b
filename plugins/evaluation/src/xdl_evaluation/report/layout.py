"""Places a graph's boxes in rows and columns, in about linear time.

An edge that skips rows runs down a lane between two columns, so that no edge passes behind a
box. All such edges of one box share its lane: a mask that feeds every block is one line.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

BOX_WIDTH, BOX_HEIGHT = 224, 58
ROW_GAP = 22
_MARGIN = 24
_LANE_WIDTH = 8
_COLUMN_GAP = 24


@dataclass(frozen=True)
class Place:
    """A box's top left corner, and the x of the lane that its long edges take."""

    x: int
    y: int
    lane: int | None


@dataclass(frozen=True)
class Layout:
    places: list[Place]
    width: int
    height: int


def lay_out(inputs: Sequence[Sequence[int]]) -> Layout:
    """Place boxes, given the earlier boxes that each one reads."""
    readers: list[list[int]] = [[] for _ in inputs]
    for box, sources in enumerate(inputs):
        for source in sources:
            readers[source].append(box)
    rows = _assign_rows(inputs, readers)
    columns = _assign_columns(inputs, readers, rows)
    lanes = _assign_lanes(readers, rows, columns)
    lane_counts = [0] * (max(columns, default=0) + 1)
    for box, lane in lanes.items():
        lane_counts[columns[box]] = max(lane_counts[columns[box]], lane + 1)
    widths = (BOX_WIDTH + _COLUMN_GAP + _LANE_WIDTH * count for count in lane_counts)
    lefts = list(accumulate(widths, initial=_MARGIN))
    places = []
    for box, (row, column) in enumerate(zip(rows, columns, strict=True)):
        first_lane = lefts[column] + BOX_WIDTH + (_COLUMN_GAP + _LANE_WIDTH) // 2
        lane_x = first_lane + _LANE_WIDTH * lanes[box] if box in lanes else None
        places.append(Place(lefts[column], _MARGIN + row * (BOX_HEIGHT + ROW_GAP), lane_x))
    bottom = max((place.y for place in places), default=0) + BOX_HEIGHT
    return Layout(places, lefts[-1], bottom + _MARGIN)


def _assign_rows(inputs: Sequence[Sequence[int]], readers: Sequence[Sequence[int]]) -> list[int]:
    rows: list[int] = []
    for sources in inputs:
        rows.append(max((rows[source] + 1 for source in sources), default=0))
    for box, sources in enumerate(inputs):
        if not sources and readers[box]:
            rows[box] = min(rows[reader] for reader in readers[box]) - 1
    return rows


def _assign_columns(
    inputs: Sequence[Sequence[int]], readers: Sequence[Sequence[int]], rows: Sequence[int]
) -> list[int]:
    """Put each box under its leftmost source. The longest way to an output stays on the left."""
    remaining = [0] * len(inputs)
    for box in reversed(range(len(inputs))):
        remaining[box] = max((remaining[reader] + 1 for reader in readers[box]), default=0)
    by_row = defaultdict(list)
    for box, row in enumerate(rows):
        by_row[row].append(box)
    columns = [0] * len(inputs)
    for _, boxes in sorted(by_row.items()):
        wanted = {box: min((columns[each] for each in inputs[box]), default=0) for box in boxes}
        free = 0
        for box in sorted(boxes, key=lambda box: (not inputs[box], wanted[box], -remaining[box])):
            columns[box] = max(wanted[box], free)
            free = columns[box] + 1
    return columns


def _assign_lanes(
    readers: Sequence[Sequence[int]], rows: Sequence[int], columns: Sequence[int]
) -> dict[int, int]:
    """Number the lanes to the right of each column, reusing those whose edges have ended."""
    ends: dict[int, list[tuple[int, int]]] = defaultdict(list)
    lanes = {}
    for box in sorted(range(len(rows)), key=rows.__getitem__):
        last = max((rows[reader] for reader in readers[box]), default=0)
        if last <= rows[box] + 1:
            continue
        taken = ends[columns[box]]
        is_free = taken and taken[0][0] <= rows[box]
        lanes[box] = heapq.heappop(taken)[1] if is_free else len(taken)
        heapq.heappush(taken, (last, lanes[box]))
    return lanes
