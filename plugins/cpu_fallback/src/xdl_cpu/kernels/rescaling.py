"""From int32 accumulators to 8-bit results, exactly, by the cheapest sequence that provably can."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from xdl.ir import Rescale, Rounding
from xdl.plugin import Array
from xdl_cpu.codegen.instructions import multiply_high
from xdl_cpu.codegen.targets import Target
from xdl_cpu.codegen.values import Vector

Fields = Callable[[int], Vector]
"""Returns one row of a rescaler's table of int32 constants, for the channels at hand."""

Form = Literal["narrow", "high", "wide", "float32", "float64"]

# Results beyond this saturate in every output type, and float32 still holds halves here.
_LARGEST = 1 << 21


@dataclass(frozen=True)
class Rescaler:
    """The code of a `Rescale`. Its numbers are in a table, so that equal code is shared."""

    form: Form
    rounding: Rounding
    shifts_left: bool = False
    negatives_matter: bool = True

    @classmethod
    def plan(
        cls, rescale: Rescale, bound: Array | int, negatives_matter: bool = True
    ) -> tuple[Rescaler, Array]:
        """Choose a form for accumulators no larger than `bound`. Return it with its table."""
        rounding = rescale.rounding
        if rounding is Rounding.HALF_EVEN:
            return cls("float32", rounding), rescale.ratio.astype(np.float32).view(np.int32)[None]
        if rounding is Rounding.HALF_AWAY:
            return cls("float64", rounding), rescale.ratio.view(np.int32).reshape(-1, 2).T
        multiplier, shift, left = rescale.multiplier, rescale.shift, rescale.left_shift
        reach = np.ldexp(np.asarray(bound, np.float64), left)
        if rounding is Rounding.HALF_UP:
            if np.all((reach * multiplier + 2.0**shift / 2 < 2**31) & (shift < 32)):
                return cls("narrow", rounding), _table(multiplier << left, _half(shift), shift)
            multiplier, shift, left = _normalise(multiplier, shift, left)
            reach = np.ldexp(np.asarray(bound, np.float64), left)
        rest = shift - 31
        # A shift of 0 has no ties, and must not be nudged. The general form minds that.
        signed = rounding is Rounding.DOUBLE and negatives_matter and bool(np.any(rest > 0))
        if np.all((reach + 2.0**rest / 2 < 2**31) & (rest < 32) & (left < 32)):
            table = _table(multiplier, _half(rest), rest, left, -(rest > 0).astype(np.int64))
            return cls("high", rounding, bool(np.any(left)), signed), table
        return cls("wide", rounding), _table(rescale.multiplier, rescale.shift, rescale.left_shift)

    def emit(self, target: Target, accumulator: Vector, field: Fields) -> Vector:
        """Return the rescaled int32 lanes."""
        if self.form == "narrow":
            return (accumulator * field(0) + field(1)) >> field(2)
        if self.form == "high":
            return self._high(target, accumulator, field)
        if self.form == "wide":
            return self._wide(accumulator, field)
        if self.form == "float32":
            product = accumulator.astype(np.float32) * field(0).view(np.float32)
        else:
            low, high = (field(half).view(np.uint32).astype(np.uint64) for half in (0, 1))
            product = accumulator.astype(np.float64) * (low | high << 32).view(np.float64)
        return round_to_integer(product, self.rounding)

    def _high(self, target: Target, accumulator: Vector, field: Fields) -> Vector:
        if self.shifts_left:
            accumulator <<= field(3)
        high = multiply_high(target, accumulator, field(0), self.rounding is Rounding.DOUBLE)
        if self.negatives_matter:
            high += (high >> 31) & field(4)
        return (high + field(1)) >> field(2)

    def _wide(self, accumulator: Vector, field: Fields) -> Vector:
        product = (accumulator << field(2)).astype(np.int64) * field(0).astype(np.int64)
        shift = field(1).astype(np.int64)
        if self.rounding is Rounding.DOUBLE:
            product, shift = (product + (1 << 30)) >> 31, shift - 31
            product = product.replaced((product < 0) & (shift > 0), product - 1)
        result = (product + (shift.like(1) << shift >> 1)) >> shift
        return result.clipped(-(2**31), 2**31 - 1).astype(np.int32)


def _table(*rows: Array) -> Array:
    return np.stack(rows).astype(np.int32)


def _half(shift: Array) -> Array:
    return np.asarray((1 << shift) >> 1)


def _normalise(multiplier: Array, shift: Array, left: Array) -> tuple[Array, Array, Array]:
    """Scale a single-rounding rescale so that at least one bit remains to shift after the first 31.

    Flooring the first 31 bits then changes nothing, since the half to add is a whole number.
    """
    wanting = np.maximum(32 - shift, 0)
    room = 31 - np.frexp(multiplier.astype(np.float64))[1]
    on_multiplier = np.minimum(wanting, room)
    return multiplier << on_multiplier, shift + wanting, left + wanting - on_multiplier


def round_to_integer(real: Vector, rounding: Rounding) -> Vector:
    """Round floats to int32 lanes, saturating far beyond 16 bits. NaN becomes the lowest."""
    real = real.like(-_LARGEST).at_least(real).at_most(_LARGEST)
    if rounding is Rounding.HALF_EVEN:
        # Adding this leaves no bits for a fraction, so the addition itself rounds.
        magic = 1.5 * 2.0 ** np.finfo(real.dtype).nmant
        return ((real + magic) - magic).astype(np.int32)
    whole = real.astype(np.int32)
    fraction = real - whole.astype(real.dtype)
    falls = fraction < -0.5 if rounding is Rounding.HALF_UP else fraction <= -0.5
    return whole + (fraction >= 0.5).astype(np.int32) - falls.astype(np.int32)


@dataclass(frozen=True)
class Narrowing:
    """Adds the zero point to int32 lanes, and saturates them into an 8- or 16-bit type."""

    dtype: str
    zero_point: int
    low: int
    high: int

    def emit(self, steps: Vector) -> Vector:
        limits = np.iinfo(self.dtype)
        if limits.bits > 8:
            clipped = steps.clipped(self.low - self.zero_point, self.high - self.zero_point)
            return (clipped + self.zero_point).astype(self.dtype)
        # Written as two saturating halvings, which is what the pack instructions do.
        short = steps.clipped(-(2**15), 2**15 - 1).astype(np.int16)
        if self.zero_point:
            short = short.intrinsic("sadd.sat", self.zero_point)
        result = short.clipped(limits.min, limits.max).astype(self.dtype)
        result = result.at_least(self.low) if self.low > limits.min else result
        return result.at_most(self.high) if self.high < limits.max else result

    def emit_all(self, vectors: Sequence[Vector]) -> list[Vector]:
        """Narrow vectors two at a time, since a pack instruction takes two."""
        results = []
        for first, second in zip(vectors[::2], vectors[1::2], strict=False):
            both = self.emit(first.joined(second))
            results += [both[: first.lanes], both[first.lanes :]]
        if len(vectors) % 2:
            results.append(self.emit(vectors[-1]))
        return results
