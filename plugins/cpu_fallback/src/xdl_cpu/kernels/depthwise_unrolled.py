"""Depthwise convolution without a loop over the window's rows, as for a 3x3 window.

Buffers: those of `Depthwise`, then a row of padding, which is read for rows outside the image.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdl_cpu.codegen.values import Index, Pointer, Vector
from xdl_cpu.kernels.depthwise import Depthwise
from xdl_cpu.kernels.padding import either
from xdl_cpu.kernels.sliding import Tile, Uses


@dataclass(frozen=True)
class UnrolledDepthwise(Depthwise):
    """The input's channels are adjacent."""

    method = "depthwise 3x3"

    @property
    def padding_length(self) -> int:
        return (self.columns.span(self.pixels) - 1) * self.source.pixel + self.lanes

    def _sums(
        self,
        tile: Tile,
        buffers: Sequence[Pointer],
        pixels: int,
        corner: Pointer,
        taps: tuple[Index, Index],
        uses: Uses,
    ) -> list[Vector]:
        totals = [self.initial(tile, buffers)] * pixels
        for tap in range(self.rows.taps):
            self._add_line(tile, buffers, totals, self._line(tile, corner, taps, tap), tap, uses)
        return totals

    def _line(self, tile: Tile, corner: Pointer, taps: tuple[Index, Index], tap: Index) -> Pointer:
        line = corner + tap * (self.rows.dilation * self.source.row)
        if not self.rows.is_padded:
            return line
        first, stop = map(tile.function.index, taps)
        padding = tile.function.buffer(4 if line.dtype.kind == "f" else 5, line.dtype)
        return either((first <= tap) & (stop > tap), line, padding)
