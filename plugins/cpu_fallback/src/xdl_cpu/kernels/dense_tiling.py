"""Chooses how a dense convolution is cut into tasks and register tiles, by estimated cycles."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from xdl_cpu.codegen.targets import Target
from xdl_cpu.kernels.base import pieces
from xdl_cpu.kernels.dense import DenseProblem, Tiling

# What a task may touch and still find in the second-level cache of any core that we expect.
_BAND_BYTES = 192 * 1024
_RESIDENT_WEIGHT_BYTES = 24 * 1024
_CYCLES_PER_TASK = 150
_CYCLES_TO_SHARE = 1500
_STREAMED_BYTES_PER_CYCLE = 16


@functools.lru_cache(maxsize=1024)
def choose_tiling(problem: DenseProblem, target: Target, threads: int) -> Tiling:
    return min(
        _candidates(problem, target, threads), key=lambda tiling: _cycles(problem, tiling, threads)
    )


def _weight_bytes(problem: DenseProblem) -> int:
    taps = problem.rows.taps * problem.columns.taps
    return problem.groups * problem.width * problem.depth * taps * problem.working_dtype.itemsize


def _candidates(problem: DenseProblem, target: Target, threads: int) -> Iterator[Tiling]:
    products = 1 if problem.is_float else target.products_per_lane
    rows, columns = problem.rows.outputs, problem.columns.outputs
    resident = _weight_bytes(problem) <= _RESIDENT_WEIGHT_BYTES
    row_bytes = (
        columns
        * problem.groups
        * problem.working_dtype.itemsize
        * (problem.depth * problem.rows.stride * problem.columns.stride + min(problem.width, 128))
    )
    fewest = min(pieces(rows * row_bytes, _BAND_BYTES), rows)
    even = pieces(fewest, threads) * threads
    for pixels, vectors in _register_tiles(problem, target):
        blocks = problem.groups * pieces(problem.width, vectors * target.lanes)
        for bands in {fewest, even, even + threads, 2 * even, 4 * even}:
            band = pieces(rows, bands)
            if columns == 1:
                band = min(pieces(band, pixels) * pixels, rows)
            for shares in {1, threads, 2 * threads if threads > 1 else 1}:
                if band * columns >= pixels and shares <= blocks:
                    yield Tiling(target.lanes, products, pixels, vectors, band, shares, resident)


def _register_tiles(problem: DenseProblem, target: Target) -> Iterator[tuple[int, int]]:
    count = problem.rows.outputs * problem.columns.outputs
    # Beside the totals and the weights: the input, and for integers the product.
    spare = 1 if problem.is_float else 2
    for vectors in range(1, min(pieces(problem.width, target.lanes), 8 if count == 1 else 4) + 1):
        # Each pixel of a tile that runs over the ends of rows needs an address register.
        most = min((target.registers - spare - vectors) // vectors, 8, count)
        for pixels in {1, *range(max(most - 2, 1), most + 1)}:
            yield pixels, vectors


def _cycles(problem: DenseProblem, tiling: Tiling, threads: int) -> float:
    steps = problem.rows.taps * problem.runs[0] * pieces(problem.runs[1], tiling.products)

    def tile(vectors: int) -> float:
        # Two products and two loads a cycle, and a float sum is ready four cycles later.
        totals, loads = tiling.pixels * vectors, tiling.pixels + vectors
        step = max(totals / 2, loads / 2, 4.5 if problem.is_float else 1) + loads / 8
        return steps * step + totals * (1.5 if problem.is_float else 5) + 15

    whole, rest = divmod(problem.width, tiling.block)
    per_group = whole * tile(tiling.vectors) + (tile(pieces(rest, tiling.lanes)) if rest else 0)
    blocks = problem.groups * pieces(problem.width, tiling.block)
    portion = pieces(blocks, tiling.shares) / blocks
    tiles = pieces(tiling.band * problem.columns.outputs, tiling.pixels)
    task = tiles * per_group * problem.groups * portion + _CYCLES_PER_TASK
    if not tiling.pixels_outside:
        task += _weight_bytes(problem) * portion / _STREAMED_BYTES_PER_CYCLE
    band_input = (
        problem.rows.span(tiling.band) * problem.columns.size * problem.groups * problem.depth
    )
    task += band_input * problem.working_dtype.itemsize / _STREAMED_BYTES_PER_CYCLE
    tasks = problem.images * pieces(problem.rows.outputs, tiling.band) * tiling.shares
    return pieces(tasks, threads) * task + (_CYCLES_TO_SHARE if tasks > 1 and threads > 1 else 0)
