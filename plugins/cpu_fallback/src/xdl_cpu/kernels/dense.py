"""Dense and grouped convolution, and with it every product with a constant matrix.

A task computes a band of output rows for a share of the output channels. Where the input is
padded or 8-bit, the task first copies the rows that it needs into scratch, with their border and
as centred int16, so the inner loop never tests an edge. That loop keeps a tile of pixels by
channel vectors in registers, and reads the weights in the order in which they were packed.

Buffers: input, weights, constants, output, and optionally a residual to add.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from xdl.plugin import Array
from xdl_cpu.codegen.function import Function
from xdl_cpu.codegen.instructions import dot
from xdl_cpu.codegen.values import Index, Pointer, Vector, at_most, divide
from xdl_cpu.kernels.base import Axis, Kernel, Strides, pieces
from xdl_cpu.kernels.epilogue import Channels, Epilogue


@dataclass(frozen=True)
class DenseProblem:
    """What is to be computed."""

    images: int
    rows: Axis
    columns: Axis
    groups: int
    depth: int
    """Input channels in a group."""
    width: int
    """Output channels in a group."""
    source: Strides
    source_dtype: str
    zero_point: int
    output_stride: int
    """From pixel to pixel. Rows and images follow each other without a gap."""
    residual_stride: int | None
    epilogue: Epilogue

    @property
    def is_float(self) -> bool:
        return self.source_dtype == "float32"

    @property
    def working_dtype(self) -> np.dtype[np.generic]:
        return np.dtype("float32" if self.is_float else "int16")

    @property
    def copies_input(self) -> bool:
        return not self.is_float or self.rows.is_padded or self.columns.is_padded

    @property
    def strides(self) -> Strides:
        """The strides of what the inner loop reads."""
        if not self.copies_input:
            return self.source
        channels = self.groups * self.depth
        return Strides(0, self.columns.span(self.columns.outputs) * channels, channels, 1)

    @property
    def runs(self) -> tuple[int, int]:
        """How many evenly spaced runs of input a kernel row covers, and their length."""
        if self.columns.dilation * self.strides.pixel == self.depth * self.strides.channel:
            return 1, self.columns.taps * self.depth
        return self.columns.taps, self.depth


@dataclass(frozen=True)
class Tiling:
    """How it is cut up."""

    lanes: int
    products: int
    """The input channels that one step of the inner loop takes."""
    pixels: int
    vectors: int
    band: int
    """Output rows in a task."""
    shares: int
    """Tasks among which a band's blocks of channels are divided."""
    pixels_outside: bool
    """Visit every block for one tile before the next tile: good while all weights stay cached."""

    @property
    def block(self) -> int:
        return self.lanes * self.vectors


@dataclass(frozen=True)
class Dense(Kernel):
    problem: DenseProblem
    tiling: Tiling

    @property
    def _bands(self) -> int:
        return pieces(self.problem.rows.outputs, self.tiling.band)

    @property
    def _blocks(self) -> int:
        """Blocks of output channels in a group."""
        return pieces(self.problem.width, self.tiling.block)

    @property
    def _steps(self) -> int:
        """Turns of the inner loop in a run."""
        return pieces(self.problem.runs[1], self.tiling.products)

    @property
    def tasks(self) -> int:
        return self.problem.images * self._bands * self.tiling.shares

    @property
    def scratch_bytes(self) -> int:
        problem = self.problem
        if not problem.copies_input:
            return 0
        # A run of odd length reads one element further, and multiplies it by zero.
        elements = problem.rows.span(self.tiling.band) * problem.strides.row + 1
        return elements * problem.working_dtype.itemsize

    def pack_weights(self, weights: Array) -> Array:
        """Order centred OIHW weights by group, block, run, step, output channel and product."""
        problem, tiling = self.problem, self.tiling
        runs, length = problem.rows.taps * problem.runs[0], problem.runs[1]
        padded = np.zeros(
            (problem.groups, self._blocks * tiling.block, runs, self._steps * tiling.products),
            problem.working_dtype,
        )
        by_run = weights.transpose(0, 2, 3, 1).reshape(problem.groups, problem.width, runs, length)
        padded[:, : problem.width, :, :length] = by_run
        return padded.reshape(
            problem.groups * self._blocks, tiling.block, -1, tiling.products
        ).swapaxes(1, 2)

    def pack_constants(self, table: Array) -> Array:
        """Pad each group's channels to whole blocks."""
        by_group = table.reshape(len(table), self.problem.groups, self.problem.width)
        spare = self._blocks * self.tiling.block - self.problem.width
        return np.pad(by_group, ((0, 0), (0, 0), (0, spare)))

    def emit(self, function: Function) -> None:
        problem, tiling = self.problem, self.tiling
        rest, share = divide(function.number if self.tasks > 1 else 0, tiling.shares)
        image, band = divide(rest, self._bands)
        first_row = at_most(band * tiling.band, problem.rows.outputs - tiling.band)
        source = function.buffer(0, problem.source_dtype) + image * problem.source.image
        if problem.copies_input:
            source = self._copy_band(function, source, first_row)
        else:
            source += first_row * (problem.rows.stride * problem.source.row)
        first_pixel = (image * problem.rows.outputs + first_row) * problem.columns.outputs
        task = _Task(self, function, source, first_pixel)
        count = tiling.band * problem.columns.outputs
        if tiling.pixels_outside:
            for pixel in function.covering(count, tiling.pixels):
                for block, channels in self._each_block(function, share):
                    task.tile(pixel, block, channels)
        else:
            for block, channels in self._each_block(function, share):
                for pixel in function.covering(count, tiling.pixels):
                    task.tile(pixel, block, channels)

    def _each_block(self, function: Function, share: Index) -> Iterator[tuple[Index, int]]:
        """Loop over a share's blocks. A group's last may be narrower, with code of its own."""
        total, shares = self.problem.groups * self._blocks, self.tiling.shares
        last = self.problem.width - (self._blocks - 1) * self.tiling.block
        start, stop = (
            (0, total) if shares == 1 else (share * total // shares, (share + 1) * total // shares)
        )
        for block in function.range(start, stop):
            if self._blocks == 1 or last == self.tiling.block:
                yield block, last
                continue
            within = function.index(block) % self._blocks
            with function.when(within < self._blocks - 1):
                yield block, self.tiling.block
            with function.when(within.equals(self._blocks - 1)):
                yield block, last

    def _copy_band(self, function: Function, image: Pointer, first_row: Index) -> Pointer:
        problem = self.problem
        rows, columns, strides = problem.rows, problem.columns, problem.strides
        scratch = function.scratch.view(problem.working_dtype)
        span = columns.span(columns.outputs)
        left = min(columns.before, span)
        inside = min(columns.size, span - left)
        for index in function.range(0, rows.span(self.tiling.band)):
            line = scratch + index * strides.row
            row = function.index(first_row * rows.stride + index - rows.before)
            is_inside = row.view(np.uint64) < rows.size if rows.is_padded else None
            if is_inside is not None:
                with function.when(is_inside.equals(0)):
                    _clear(function, line, strides.row)
            with function.when(function.constant(True, bool) if is_inside is None else is_inside):
                _clear(function, line, left * strides.pixel)
                self._copy_pixels(
                    function, image + row * problem.source.row, line + left * strides.pixel, inside
                )
                _clear(
                    function,
                    line + (left + inside) * strides.pixel,
                    (span - left - inside) * strides.pixel,
                )
        return scratch

    def _copy_pixels(self, function: Function, source: Pointer, line: Pointer, count: int) -> None:
        problem = self.problem
        length, step = problem.strides.pixel, problem.source.channel
        if count == 0:
            return
        if problem.source.pixel == length * step:
            count, length = 1, count * length
        lanes = _lanes_for(function, line, length)
        for pixel in function.range(0, count):
            for start in function.covering(length, lanes):
                values = source.load(pixel * problem.source.pixel + start * step, lanes, step)
                line.store(pixel * length + start, values.astype(line.dtype) - problem.zero_point)


def _lanes_for(function: Function, pointer: Pointer, length: int) -> int:
    widest = function.target.lanes * 4 // pointer.dtype.itemsize
    return length if length < 4 else min(widest, 1 << (length.bit_length() - 1))


def _clear(function: Function, start: Pointer, length: int) -> None:
    if length:
        lanes = _lanes_for(function, start, length)
        for offset in function.covering(length, lanes):
            start.store(offset, function.constant(0, start.dtype, lanes))


class _Task:
    """Emits the register tiles of one task."""

    def __init__(
        self, kernel: Dense, function: Function, source: Pointer, first_pixel: Index
    ) -> None:
        self.kernel, self.function = kernel, function
        self.problem, self.tiling = kernel.problem, kernel.tiling
        self.source, self.first_pixel = source, first_pixel
        self.weights = function.buffer(1, self.problem.working_dtype)
        self.constants = function.buffer(2, self.problem.epilogue.accumulator)
        self.output = function.buffer(3, self.problem.epilogue.dtype)
        self.residual = (
            None if self.problem.residual_stride is None else function.buffer(4, "float32")
        )

    def tile(self, pixel: Index, block: Index, channels: int) -> None:
        problem, tiling, blocks = self.problem, self.tiling, self.kernel._blocks
        group, within = divide(block, blocks) if problem.groups > 1 else (0, block)
        row_length = problem.groups * blocks * tiling.block
        places = [
            Channels(self.constants + block * tiling.block + start, row_length, tiling.lanes)
            for start in range(0, channels, tiling.lanes)
        ]
        totals = [place.bias() for place in places] * tiling.pixels
        origin = self.source + group * (problem.depth * problem.strides.channel)
        self._accumulate(totals, self._corners(origin, pixel), block)
        channel = group * problem.width + within * tiling.block
        self._store(totals, places, self.first_pixel + pixel, channel, channels)

    def _corners(self, origin: Pointer, pixel: Index) -> list[Pointer]:
        """Return where each pixel's window starts. A tile may run over the end of a row."""
        problem, count = self.problem, self.tiling.pixels
        across, down = (
            problem.columns.stride * problem.strides.pixel,
            problem.rows.stride * problem.strides.row,
        )
        if problem.columns.outputs == 1:
            return [origin + pixel * down + offset * down for offset in range(count)]
        row, column = divide(pixel, problem.columns.outputs)
        first = origin + (row * down + column * across)
        if problem.columns.outputs % count == 0:
            return [first + offset * across for offset in range(count)]
        gap = down - problem.columns.outputs * across
        return [
            first + (offset * across + (column + offset) // problem.columns.outputs * gap)
            for offset in range(count)
        ]

    def _accumulate(self, totals: list[Vector], corners: list[Pointer], block: Index) -> None:
        function, problem, tiling = self.function, self.problem, self.tiling
        strides, steps, runs = problem.strides, self.kernel._steps, problem.runs[0]
        step_size = tiling.block * tiling.products
        unrolled = next(count for count in (4, 3, 2, 1) if steps % count == 0)
        packed = self.weights + block * (problem.rows.taps * runs * steps * step_size)
        for row in function.range(0, problem.rows.taps, carrying=totals):
            for run in function.range(0, runs, carrying=totals):
                start = row * (problem.rows.dilation * strides.row) + run * (
                    problem.columns.dilation * strides.pixel
                )
                weights = packed + (row * runs + run) * (steps * step_size)
                for step in function.range(0, steps, unrolled, carrying=totals):
                    advance = tiling.products * strides.channel
                    inputs = [corner + (start + step * advance) for corner in corners]
                    for extra in range(unrolled):
                        self._step(
                            totals,
                            inputs,
                            extra * advance,
                            weights + step * step_size + extra * step_size,
                        )

    def _step(
        self, totals: list[Vector], inputs: list[Pointer], offset: int, weights: Pointer
    ) -> None:
        tiling, vectors = self.tiling, len(totals) // len(inputs)
        size = tiling.lanes * tiling.products
        columns = [weights.load(vector * size, size) for vector in range(vectors)]
        for pixel, pointer in enumerate(inputs):
            seen = pointer.load(offset, tiling.products)
            spread = (
                seen.view(f"i{seen.lanes * seen.dtype.itemsize}")
                .splat(tiling.lanes)
                .view(seen.dtype)
            )
            for position, column in enumerate(columns, pixel * vectors):
                if self.problem.is_float:
                    totals[position] = spread.multiply_add(column, totals[position])
                else:
                    totals[position] += dot(self.function.target, spread, column)

    def _store(
        self,
        totals: list[Vector],
        places: list[Channels],
        pixel: Index,
        channel: Index,
        channels: int,
    ) -> None:
        problem, lanes = self.problem, self.tiling.lanes
        spots = [
            (offset, start)
            for offset in range(self.tiling.pixels)
            for start in range(0, channels, lanes)
        ]
        if self.residual is not None and problem.residual_stride is not None:
            residual = self.residual + (pixel * problem.residual_stride + channel)
            for position, (offset, start) in enumerate(spots):
                present = min(lanes, channels - start)
                addend = residual.load(offset * problem.residual_stride + start, present)
                totals[position] += addend.shuffle(lane % present for lane in range(lanes))
        results = problem.epilogue.finish(self.function.target, totals, places * self.tiling.pixels)
        output = self.output + (pixel * problem.output_stride + channel)
        for result, (offset, start) in zip(results, spots, strict=True):
            output.store(offset * problem.output_stride + start, result[: channels - start])
