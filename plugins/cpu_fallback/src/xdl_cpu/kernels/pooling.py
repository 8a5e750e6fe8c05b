"""Pooling.

Buffers: input, output, a float32 plane of each window's number of elements, and the parameters.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from xdl_cpu.codegen.function import Function
from xdl_cpu.codegen.sizes import Sizes
from xdl_cpu.codegen.values import Index, Pointer, Vector
from xdl_cpu.kernels.base import general_stride
from xdl_cpu.kernels.sliding import Sliding, Tile
from xdl_cpu.kernels.terms import Scope, Term, maximum

PARAMETERS = 3


@dataclass(frozen=True)
class Pool(Sliding):
    takes_maximum: bool
    total_dtype: str
    element: Term
    """From an input (operand 0) to what is summed or compared."""
    result: Term
    """From the total (operand 0) and the count (operand 1) to the output."""
    result_dtype: str

    @property
    def output_dtype(self) -> str:
        return self.result_dtype

    def general(self, sizes: Sizes) -> Sliding:
        general = super().general(sizes)
        if self.rows.outputs > 1 or self.columns.size > 1 or self.rows.is_padded:
            return general
        # A reduction over some axes: any of the others may be what it takes for its channels.
        return replace(
            general,
            rows=replace(general.rows, taps=sizes.late(self.rows.taps)),
            channels=sizes.late(self.channels),
            source=general.source._replace(channel=general_stride(self.source.channel, sizes)),
            output_stride=sizes.late(self.output_stride),
        )

    def prepare(self, function: Function) -> Sequence[Pointer]:
        return [function.buffer(2, np.float32)]

    def initial(self, tile: Tile, buffers: Sequence[Pointer]) -> Vector:
        lowest = (
            -np.inf if np.dtype(self.total_dtype).kind == "f" else np.iinfo(self.total_dtype).min
        )
        return tile.function.constant(
            lowest if self.takes_maximum else 0, self.total_dtype, self.lanes
        )

    def widen(self, tile: Tile, loaded: Vector) -> Vector:
        return (
            Scope(tile.function, self.lanes, [loaded]).emit(self.element).astype(self.total_dtype)
        )

    def combiner(
        self, tile: Tile, buffers: Sequence[Pointer], row_tap: Index
    ) -> Callable[[Vector, Vector, int], Vector]:
        if self.takes_maximum:
            return lambda total, seen, _: maximum(total, seen)
        return lambda total, seen, _: total + seen

    def finish(
        self, tile: Tile, buffers: Sequence[Pointer], totals: Sequence[Vector]
    ) -> list[Vector]:
        counts = buffers[0] + (tile.row * self.columns.outputs + tile.column)
        return [
            Scope(tile.function, self.lanes, [total, counts.load(pixel, self.lanes, 0)]).emit(
                self.result
            )
            for pixel, total in enumerate(totals)
        ]
