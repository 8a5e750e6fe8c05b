"""One plain schedule for TVM's loop nests. Without any, they are scalar and on one thread."""

from __future__ import annotations

import contextlib
from typing import Any

from tvm import s_tir, tirx

_PRODUCTS = ("conv2d", "group_conv2d", "matmul")
# A tile of sums that the sixteen vector registers of AVX2 nearly hold.
_TILE_ROWS, _TILE_COLUMNS = 7, 16
_WORTH_THREADS = 2**14


def schedule(function: Any, is_parallel: bool) -> Any:
    """Return a function that computes the same, and adds the terms of each sum in their order."""
    plan = s_tir.Schedule(function)
    if not isinstance(function.body, s_tir.SBlockRealize):
        return function
    root = plan.get_sblock("root")
    for block in plan.get_child_blocks(root):
        if not _reduces(plan, block) and not any(
            _reduces(plan, reader) for reader in plan.get_consumers(block)
        ):
            with contextlib.suppress(s_tir.ScheduleError):  # An output must stay.
                plan.compute_inline(block)
    for block in plan.get_child_blocks(root):
        loops = list(plan.get_loops(block))
        kinds = [axis.iter_type for axis in plan.get(block).iter_vars]
        if len(loops) != len(kinds):
            continue
        spatial = [loop for loop, kind in zip(loops, kinds, strict=True) if kind == _SPATIAL]
        if spatial != loops[: len(spatial)] or len(spatial) < 2:
            continue
        if _reduces(plan, block) and plan.get(block).name_hint.startswith(_PRODUCTS):
            _tile(plan, block, spatial, loops[len(spatial) :], is_parallel)
        elif is_parallel:
            _share(plan, spatial[:-1], loops)
    return plan.mod["main"]


_SPATIAL = tirx.IterVar.DataPar


def _reduces(plan: Any, block: Any) -> bool:
    return any(axis.iter_type != _SPATIAL for axis in plan.get(block).iter_vars)


def _tile(plan: Any, block: Any, spatial: list[Any], summed: list[Any], is_parallel: bool) -> None:
    *outer, rows, columns = spatial
    row_tiles, row = _split(plan, rows, _TILE_ROWS)
    column_tiles, column = _split(plan, columns, _TILE_COLUMNS)
    tiles = [*outer, row_tiles, column_tiles]
    plan.reorder(*tiles, *summed, row, column)
    plan.reverse_compute_at(plan.cache_write(block, 0, "local"), column_tiles)
    plan.unroll(row)
    plan.vectorize(column)
    if is_parallel:
        _share(plan, tiles, [*tiles, *summed, row, column])
    plan.decompose_reduction(block, summed[0])


def _split(plan: Any, loop: Any, most: int) -> Any:
    extent = int(plan.get(loop).extent)
    return plan.split(loop, [None, max(size for size in range(1, most + 1) if extent % size == 0)])


def _share(plan: Any, outer: list[Any], loops: list[Any]) -> None:
    """Spread the outer loops of a nest over the threads."""
    work = 1
    for loop in loops:
        work *= int(plan.get(loop).extent)
    if work >= _WORTH_THREADS:
        plan.parallel(plan.fuse(*outer))
