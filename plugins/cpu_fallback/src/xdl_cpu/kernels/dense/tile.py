"""One register tile: some neighbouring output pixels by a block of output channels."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from xdl_cpu.codegen.function import Function
from xdl_cpu.codegen.instructions import add_dot
from xdl_cpu.codegen.values import Index, Pointer, Vector, at_most, divide, is_multiple
from xdl_cpu.kernels.base import pieces
from xdl_cpu.kernels.dense import byte_products
from xdl_cpu.kernels.dense.problem import CACHE_LINE, DenseProblem, Prefetch, Tiling
from xdl_cpu.kernels.dense.spreads import Spreads
from xdl_cpu.kernels.epilogue import Channels

_Step = tuple[list[Vector], Index, Index, Index]


@dataclass(frozen=True)
class Band:
    """Emits the tiles of one task."""

    function: Function
    problem: DenseProblem
    tiling: Tiling
    prefetch: Prefetch | None
    source: Pointer
    first_pixel: Index
    weights: Pointer
    shift: Vector | None
    constants: Pointer
    output: Pointer
    residual: Pointer | None

    def tile(self, pixel: Index, block: Index, channels: int) -> None:
        problem, tiling = self.problem, self.tiling
        blocks = tiling.blocks(problem)
        group, within = divide(block, blocks) if problem.groups > 1 else (0, block)
        row_length = problem.groups * blocks * tiling.block
        places = [
            Channels(self.constants + block * tiling.block + start, row_length, tiling.lanes)
            for start in range(0, channels, tiling.lanes)
        ]
        starts = [place.bias() for place in places]
        if problem.sums_inputs:
            starts.append(starts[0].like(0))
        totals = starts * tiling.pixels
        origin = self.source + group * (problem.depth * problem.strides.channel)
        self._accumulate(totals, self._corners(origin, pixel), pixel, block)
        if problem.sums_inputs:
            totals = self._unshifted(totals, len(starts))
        channel = group * problem.width + within * tiling.block
        self._store(totals, places, self.first_pixel + pixel, channel, channels)

    def _unshifted(self, totals: list[Vector], count: int) -> list[Vector]:
        """Each pixel has `count` totals, of which the last is the sum of its inputs."""
        assert self.shift is not None
        results = []
        for start in range(0, len(totals), count):
            *products, inputs = totals[start : start + count]
            missing = inputs * self.shift.astype(inputs.dtype)
            results += [total + missing for total in products]
        return results

    def _corners(self, origin: Pointer, pixel: Index) -> list[Pointer]:
        """Return where each pixel's window starts. A tile may run over the end of a row."""
        problem, offsets = self.problem, range(self.tiling.pixels)
        width: Index = problem.columns.outputs
        across = problem.columns.stride * problem.strides.pixel
        down = problem.rows.stride * problem.strides.row
        if width == 1:
            return [origin + pixel * down + offset * down for offset in offsets]
        row, column = divide(pixel, width)
        first = origin + (row * down + column * across)
        if is_multiple(width, len(offsets)):
            return [first + offset * across for offset in offsets]
        gap = down - width * across
        if isinstance(width, Vector):
            # No tile is longer than such a row, which saves dividing by it.
            gaps = [
                width.like(0).replaced(width <= column + offset, width.like(gap))
                for offset in offsets[1:]
            ]
            return [
                first,
                *(first + (offset * across + gaps[offset - 1]) for offset in offsets[1:]),
            ]
        return [first + (offset * across + (column + offset) // width * gap) for offset in offsets]

    def _accumulate(
        self, totals: list[Vector], corners: list[Pointer], pixel: Index, block: Index
    ) -> None:
        problem, tiling = self.problem, self.tiling
        strides, steps = problem.strides, tiling.steps(problem)
        down = problem.rows.dilation * strides.row
        across = problem.columns.dilation * strides.pixel
        advance = tiling.products * strides.channel
        step_size = tiling.block * tiling.products * problem.planes
        block_steps = problem.rows.taps * problem.runs * steps
        weights = self.weights + block * (block_steps * step_size)
        unrolled = tiling.unrolled(problem)
        fetched, lines = (self.prefetch.elements, self.prefetch.lines) if self.prefetch else (0, 0)
        upcoming = (
            weights + block_steps * step_size + pixel // tiling.pixels * (block_steps * fetched)
        )
        for sums, row, run, step in self._each_step(totals, unrolled):
            number = (row * problem.runs + run) * steps + step
            for line in range(lines):
                (upcoming + number * fetched).prefetch(line * CACHE_LINE // weights.dtype.itemsize)
            offset = row * down + run * across + step * advance
            inputs = [corner + offset for corner in corners]
            packed = weights + number * step_size
            if problem.bytes and problem.has_notes:
                byte_products.add_chunk(
                    self.function,
                    problem.bytes,
                    sums,
                    inputs,
                    problem.channels,
                    packed,
                    step_size,
                    self.shift,
                )
            else:
                self._steps(sums, inputs, packed, unrolled)

    def _each_step(self, totals: list[Vector], unrolled: int) -> Iterator[_Step]:
        """Loop over the window. Yield the sums to add to, with the row, the run and the step."""
        function, problem, tiling = self.function, self.problem, self.tiling
        steps = tiling.steps(problem)
        if problem.partial_sums is None:
            yield from self._whole_window(totals, unrolled)
            return
        longest = problem.partial_sums.longest // tiling.products
        if problem.rows.taps * problem.runs * steps <= longest:
            with self._partial_sums(totals) as sums:
                yield from self._whole_window(sums, unrolled)
            return
        length = pieces(steps, pieces(steps, longest))
        for row in function.range(0, problem.rows.taps, carrying=totals):
            for run in function.range(0, problem.runs, carrying=totals):
                for start in function.range(0, steps, length, carrying=totals):
                    stop = at_most(start + length, steps)
                    with self._partial_sums(totals) as sums:
                        for step in function.range(start, stop, carrying=sums):
                            yield sums, row, run, step

    def _whole_window(self, sums: list[Vector], unrolled: int) -> Iterator[_Step]:
        function, problem = self.function, self.problem
        for row in function.range(0, problem.rows.taps, carrying=sums):
            for run in function.range(0, problem.runs, carrying=sums):
                for step in function.range(0, self.tiling.steps(problem), unrolled, carrying=sums):
                    yield sums, row, run, step

    @contextmanager
    def _partial_sums(self, totals: list[Vector]) -> Iterator[list[Vector]]:
        """Start an int32 sum for each plane of each wide total, and add them to it at the end."""
        planes = self.problem.planes
        sums = [self.function.constant(0, "int32", self.tiling.lanes)] * (len(totals) * planes)
        yield sums
        for position, partial in enumerate(sums):
            total, plane = divmod(position, planes)
            totals[total] = partial.astype("float64").multiply_add(256.0**plane, totals[total])

    def _steps(
        self, totals: list[Vector], inputs: list[Pointer], weights: Pointer, count: int
    ) -> None:
        problem, tiling, target = self.problem, self.tiling, self.function.target
        vectors, size = len(totals) // len(inputs), tiling.lanes * tiling.products
        spreads = Spreads(
            target, inputs, count, tiling.lanes, tiling.products, problem.strides.channel
        )
        for step in range(count):
            start = weights + step * (tiling.block * tiling.products * problem.planes)
            columns = [
                start.load(each * size, size) for each in range(vectors - problem.sums_inputs)
            ]
            if problem.sums_inputs:
                columns.append(columns[0].like(1))
            for pixel in range(len(inputs)):
                spread = spreads.of(pixel, step)
                for position, column in enumerate(columns, pixel * vectors):
                    if problem.is_float:
                        totals[position] = spread.multiply_add(column, totals[position])
                    else:
                        totals[position] = add_dot(target, totals[position], spread, column)

    def _store(
        self,
        totals: list[Vector],
        places: list[Channels],
        pixel: Index,
        channel: Index,
        channels: int,
    ) -> None:
        problem, pixels, lanes = self.problem, self.tiling.pixels, self.tiling.lanes
        spots = list(itertools.product(range(pixels), range(0, channels, lanes)))
        if self.residual is not None and problem.residual_stride is not None:
            residual = self.residual + (pixel * problem.residual_stride + channel)
            for position, (offset, start) in enumerate(spots):
                present = min(lanes, channels - start)
                addend = residual.load(offset * problem.residual_stride + start, present)
                totals[position] += addend.shuffle(lane % present for lane in range(lanes))
        results = problem.epilogue.finish(self.function, totals, places * pixels)
        output = self.output + (pixel * problem.output_stride + channel)
        for result, (offset, start) in zip(results, spots, strict=True):
            output.store(offset * problem.output_stride + start, result[: channels - start])
