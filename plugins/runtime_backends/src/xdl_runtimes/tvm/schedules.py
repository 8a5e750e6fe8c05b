"""One plain schedule for TVM's loop nests. Without any, they are scalar and on one thread."""

from __future__ import annotations

import contextlib
import math
from typing import Any

from tvm import s_tir, tirx

_SPATIAL = tirx.IterVar.DataPar
_PRODUCTS = ("conv2d", "group_conv2d", "matmul")
# A tile of sums that the sixteen vector registers of AVX2 nearly hold.
_TILE_ROWS, _TILE_COLUMNS = 7, 16
_WORTH_THREADS = 2**14


def schedule(function: Any, is_parallel: bool) -> Any:
    """Return a function that computes the same, and adds the terms of each sum in their order."""
    if not isinstance(function.body, s_tir.SBlockRealize):
        return function
    plan = s_tir.Schedule(function)
    try:
        root = plan.get_sblock("root")
        for block in plan.get_child_blocks(root):
            _inline(plan, block)
        for block in plan.get_child_blocks(root):
            _arrange(plan, block, is_parallel)
    except s_tir.ScheduleError:
        return function  # It is written by hand, as scans are, or a step cannot be proved safe.
    return plan.mod["main"]


def _inline(plan: Any, block: Any) -> None:
    """What a sum reads, such as a padded image, would be computed again for each term."""
    if not any(_reduces(plan, each) for each in (block, *plan.get_consumers(block))):
        with contextlib.suppress(s_tir.ScheduleError):  # An output must stay.
            plan.compute_inline(block)


def _reduces(plan: Any, block: Any) -> bool:
    return any(axis.iter_type != _SPATIAL for axis in plan.get(block).iter_vars)


def _arrange(plan: Any, block: Any, is_parallel: bool) -> None:
    loops = list(plan.get_loops(block))
    are_spatial = [axis.iter_type == _SPATIAL for axis in plan.get(block).iter_vars]
    count = sum(are_spatial)
    if len(loops) != len(are_spatial) or count < 2 or not all(are_spatial[:count]):
        return
    spatial, summed = loops[:count], loops[count:]
    is_shared = is_parallel and math.prod(_extent(plan, loop) for loop in loops) >= _WORTH_THREADS
    if summed and plan.get(block).name_hint.startswith(_PRODUCTS):
        _tile(plan, block, spatial, summed, is_shared)
    elif is_shared:
        plan.parallel(plan.fuse(*spatial[:-1]))


def _tile(plan: Any, block: Any, spatial: list[Any], summed: list[Any], is_shared: bool) -> None:
    *outer, rows, columns = spatial
    row_tiles, row = _split(plan, rows, _TILE_ROWS)
    column_tiles, column = _split(plan, columns, _TILE_COLUMNS)
    tiles = [*outer, row_tiles, column_tiles]
    plan.reorder(*tiles, *summed, row, column)
    plan.reverse_compute_at(plan.cache_write(block, 0, "local"), column_tiles)
    plan.unroll(row)
    plan.vectorize(column)
    if is_shared:
        plan.parallel(plan.fuse(*tiles))
    plan.decompose_reduction(block, summed[0])


def _split(plan: Any, loop: Any, most: int) -> Any:
    extent = _extent(plan, loop)
    return plan.split(loop, [None, max(size for size in range(1, most + 1) if extent % size == 0)])


def _extent(plan: Any, loop: Any) -> int:
    return int(plan.get(loop).extent)
