"""Stacks of matrix products whose operands are both read as they lie, with any strides.

A task takes a share of one product's blocks of columns. It copies each block of the right operand
into scratch, and runs a register tile down the rows. Buffers: output, left, right.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from xdl_cpu.codegen.function import Function
from xdl_cpu.codegen.sizes import Sizes
from xdl_cpu.codegen.values import Index, Pointer, at_most, divide
from xdl_cpu.kernels.base import Kernel, general_stride, pieces


@dataclass(frozen=True)
class Product(Kernel):
    stack: tuple[int, ...]
    rows: int
    depth: int
    columns: int
    strides: tuple[tuple[int, ...], ...]
    """Of the output, the left and the right operand: along the stack, the rows and the columns."""
    dtype: str
    tile_rows: int
    vectors: int
    lanes: int
    copies_right: bool
    band: int
    """Rows in a task."""
    share: int
    """Columns in a task: whole blocks."""

    @property
    def block(self) -> int:
        return self.vectors * self.lanes

    @property
    def tasks(self) -> int:
        parts = pieces(self.rows, self.band) * pieces(self.columns, self.share)
        return math.prod(self.stack) * parts

    @property
    def scratch_bytes(self) -> int:
        return self.copies_right * self.depth * self.block * np.dtype(self.dtype).itemsize

    def general(self, sizes: Sizes) -> Kernel:
        strides = tuple(
            (*map(sizes.late, steps[:-1]), general_stride(steps[-1], sizes))
            for steps in self.strides
        )
        return replace(
            self,
            stack=tuple(map(sizes.late, self.stack)),
            rows=sizes.late(self.rows),
            depth=sizes.late(self.depth),
            columns=sizes.late(self.columns),
            strides=strides,
            band=sizes.late(self.band),
            share=sizes.late(self.share),
        )

    def emit(self, function: Function) -> None:
        rest, share = divide(function.number, pieces(self.columns, self.share))
        rest, band = divide(rest, pieces(self.rows, self.band))
        output, left, right = self._matrices(function, rest)
        first_row = at_most(band * self.band, self.rows - self.band)
        first = share * self.share
        for start in function.range(first, at_most(first + self.share, self.columns), self.block):
            column = at_most(start, self.columns - self.block)
            block, step = self._block(function, right + column * self.strides[2][-1])
            for offset in function.covering(self.band, self.tile_rows):
                row = first_row + offset
                corner = output + (row * self.strides[0][-2] + column * self.strides[0][-1])
                self._tile(function, corner, left + row * self.strides[1][-2], block, step)

    def _matrices(self, function: Function, number: Index) -> list[Pointer]:
        pointers = [function.buffer(position, self.dtype) for position in range(3)]
        for axis in reversed(range(len(self.stack))):
            number, index = divide(number, self.stack[axis])
            pairs = zip(pointers, self.strides, strict=True)
            pointers = [pointer + index * strides[axis] for pointer, strides in pairs]
        return pointers

    def _block(self, function: Function, right: Pointer) -> tuple[Pointer, int]:
        """Return a block whose columns are adjacent, and the distance between its rows."""
        down, along = self.strides[2][-2:]
        if not self.copies_right:
            return right, down
        copy = function.scratch.view(self.dtype)
        for index in function.range(0, self.depth):
            for start in function.range(0, self.block, self.lanes):
                loaded = right.load(index * down + start * along, self.lanes, along)
                copy.store(index * self.block + start, loaded)
        return copy, self.block

    def _tile(
        self, function: Function, output: Pointer, left: Pointer, block: Pointer, step: int
    ) -> None:
        down, along = self.strides[1][-2:]
        lines = [left + row * down for row in range(self.tile_rows)]
        starts = range(0, self.block, self.lanes)
        totals = [function.constant(0, self.dtype, self.lanes)] * (len(lines) * len(starts))
        for index in function.range(0, self.depth, carrying=totals):
            columns = [(block + index * step).load(start, self.lanes) for start in starts]
            for row, line in enumerate(lines):
                factor = line.load(index * along, self.lanes, 0)
                for position, column in enumerate(columns, row * self.vectors):
                    totals[position] = factor.multiply_add(column, totals[position])
        down, along = self.strides[0][-2:]
        for position, total in enumerate(totals):
            row, vector = divmod(position, self.vectors)
            output.store(row * down + vector * self.lanes * along, total, along)
