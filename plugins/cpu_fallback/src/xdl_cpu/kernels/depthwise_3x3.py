"""Depthwise convolution with a 3x3 window, whose rows are unrolled.

Where one instruction adds two 16-bit products, the first two rows of 8-bit input are interleaved
and multiplied together. Buffers: those of `Depthwise`, then a row of padding.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from xdl.plugin import Array
from xdl_cpu.codegen.instructions import dot
from xdl_cpu.codegen.values import Index, Pointer, Vector
from xdl_cpu.kernels.depthwise import Depthwise
from xdl_cpu.kernels.epilogue import Parameter
from xdl_cpu.kernels.padding import either
from xdl_cpu.kernels.sliding import Tile, Uses

TAPS = 3


@dataclass(frozen=True)
class Depthwise3x3(Depthwise):
    """The input's channels are adjacent."""

    pairs_rows: bool

    method = "depthwise 3x3"

    @property
    def padding_length(self) -> int:
        return (self.columns.span(self.pixels) - 1) * self.source.pixel + self.lanes

    def pack_weights(self, weights: Array) -> Array:
        packed = super().pack_weights(weights)
        if self.pairs_rows:
            packed[:, :TAPS] |= packed[:, TAPS : 2 * TAPS] << 16
        return packed

    def _accumulate(
        self,
        tile: Tile,
        buffers: Sequence[Pointer],
        totals: list[Vector],
        corner: Pointer,
        taps: tuple[Index, Index],
        uses: Uses,
    ) -> None:
        lines = [self._line(tile, corner, taps, row_tap) for row_tap in range(TAPS)]
        if self.pairs_rows:
            self._add_pair(tile, buffers[0], totals, lines[:2], uses)
        for row_tap in range(2 * self.pairs_rows, TAPS):
            self._add_line(tile, buffers, totals, lines[row_tap], row_tap, uses)

    def _line(self, tile: Tile, corner: Pointer, taps: tuple[Index, Index], tap: int) -> Pointer:
        line = corner + tap * (self.rows.dilation * self.source.row)
        if not self.rows.is_padded:
            return line
        first, stop = map(tile.function.index, taps)
        padding = tile.function.buffer(4 if line.dtype.kind == "f" else 5, line.dtype)
        return either((first <= tap) & (stop > tap), line, padding)

    def _add_pair(
        self, tile: Tile, weights: Pointer, totals: list[Vector], lines: list[Pointer], uses: Uses
    ) -> None:
        lanes, row = self.lanes, weights + tile.block * (TAPS * TAPS * self.lanes)
        weight = functools.cache(lambda tap: row.load(tap * lanes, lanes).view("int16"))
        in_turn = [lane + half for lane in range(lanes) for half in (0, lanes)]
        for offset, users in uses:
            upper, lower = (line.load(offset * self.source.pixel, lanes) for line in lines)
            seen = upper.shuffle(in_turn, lower).astype("int16")
            if self.has_zero_point:
                seen -= Parameter.INPUT_OFFSET.read(tile.function).astype("int16")
            for pixel, tap in users:
                totals[pixel] += dot(tile.function.target, seen, weight(tap))
