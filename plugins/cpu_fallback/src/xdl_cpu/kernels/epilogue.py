"""How a convolution's accumulators begin and end.

The constants come from one table of 32-bit rows over the channels: the bias, then the rescaler's.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from xdl_cpu.codegen.targets import Target
from xdl_cpu.codegen.values import Pointer, Vector
from xdl_cpu.kernels.rescaling import Narrowing, Rescaler


@dataclass(frozen=True)
class Channels:
    """One vector's place in the table of constants."""

    start: Pointer
    row_length: int
    lanes: int

    def bias(self) -> Vector:
        return self.start.load(0, self.lanes)

    def field(self, row: int) -> Vector:
        return self.start.load((1 + row) * self.row_length, self.lanes)


@dataclass(frozen=True)
class FloatEpilogue:
    low: float
    high: float

    accumulator = "float32"
    dtype = "float32"

    def finish(
        self, target: Target, totals: Sequence[Vector], channels: Sequence[Channels]
    ) -> list[Vector]:
        return [total.clipped(self.low, self.high) for total in totals]


@dataclass(frozen=True)
class IntegerEpilogue:
    rescaler: Rescaler
    narrowing: Narrowing

    accumulator = "int32"

    @property
    def dtype(self) -> str:
        return self.narrowing.dtype

    def finish(
        self, target: Target, totals: Sequence[Vector], channels: Sequence[Channels]
    ) -> list[Vector]:
        fields = {place: functools.cache(place.field) for place in channels}
        pairs = zip(totals, channels, strict=True)
        return self.narrowing.emit_all(
            [self.rescaler.emit(target, total, fields[place]) for total, place in pairs]
        )


Epilogue = FloatEpilogue | IntegerEpilogue
