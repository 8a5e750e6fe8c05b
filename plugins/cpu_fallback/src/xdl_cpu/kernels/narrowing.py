"""Adds the zero point to int32 lanes, and saturates them into an 8- or 16-bit type."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xdl_cpu.codegen.values import Vector


@dataclass(frozen=True)
class Narrowing:
    """A result's type, its zero point, and the integers that it is clipped to."""

    dtype: str
    zero_point: int
    low: int
    high: int

    @property
    def code(self) -> Narrower:
        limits = np.iinfo(self.dtype)
        if limits.bits > 8:
            return Narrower(self.dtype, self.zero_point != 0)
        return Narrower(
            self.dtype, self.zero_point != 0, self.low > limits.min, self.high < limits.max
        )

    @property
    def numbers(self) -> list[np.int32]:
        return [np.int32(number) for number in (self.zero_point, self.low, self.high)]


@dataclass(frozen=True)
class Narrower:
    """The code of a `Narrowing`. Its numbers are parameters, so that equal code is shared."""

    dtype: str
    adds_zero_point: bool
    clips_low: bool = True
    clips_high: bool = True

    def emit(self, steps: Vector, numbers: Sequence[Vector]) -> Vector:
        zero_point, low, high = numbers
        limits = np.iinfo(self.dtype)
        if limits.bits > 8:
            if not self.adds_zero_point:
                return steps.clipped(low, high).astype(self.dtype)
            clipped = steps.clipped(low - zero_point, high - zero_point)
            return (clipped + zero_point).astype(self.dtype)
        # Written as two saturating halvings, which is what the pack instructions do.
        short = steps.clipped(-(2**15), 2**15 - 1).astype(np.int16)
        if self.adds_zero_point:
            short = short.intrinsic("sadd.sat", zero_point.astype(np.int16))
        result = short.clipped(limits.min, limits.max).astype(self.dtype)
        result = result.at_least(low.astype(self.dtype)) if self.clips_low else result
        return result.at_most(high.astype(self.dtype)) if self.clips_high else result

    def emit_all(self, vectors: Sequence[Vector], numbers: Sequence[Vector]) -> list[Vector]:
        """Narrow vectors two at a time, since a pack instruction takes two."""
        results = []
        for first, second in zip(vectors[::2], vectors[1::2], strict=False):
            both = self.emit(first.joined(second), numbers)
            results += [both[: first.lanes], both[first.lanes :]]
        if len(vectors) % 2:
            results.append(self.emit(vectors[-1], numbers))
        return results
