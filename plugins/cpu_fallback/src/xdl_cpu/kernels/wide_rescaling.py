"""Rescales the accumulators of 16-bit nodes exactly.

They are whole numbers in float64, which holds them since validation keeps them below 2**53. Most
vector units can multiply, compare and round those, and cannot do so with int64.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from xdl.ir import Rescale, Rounding
from xdl.plugin import Array
from xdl_cpu.codegen.targets import Target
from xdl_cpu.codegen.values import Vector
from xdl_cpu.kernels.rescaling import Fields, normalise, round_to_integer

# So many steps from any zero point lie outside every 16-bit type.
_SATURATED = 1 << 16
# What float64 has left for a fraction, beside whole numbers up to twice that.
_FRACTION_BITS = 53 - 17


@dataclass(frozen=True)
class WideRescaler:
    """The code of a wide `Rescale`. Its numbers are in a table of float64."""

    form: Literal["fused", "split", "real"]
    rounding: Rounding

    @classmethod
    def plan(cls, rescale: Rescale, is_narrowed: bool = True) -> tuple[WideRescaler, Array]:
        """Return a form with its table. If it `is_narrowed`, a result may saturate at 16 bits."""
        rounding = rescale.rounding
        if rounding in (Rounding.HALF_EVEN, Rounding.HALF_AWAY):
            return cls("real", rounding), rescale.ratio[None]
        multiplier, shift, left = rescale.multiplier, rescale.shift, rescale.left_shift
        if rounding is Rounding.HALF_UP:
            if is_narrowed and not np.any(np.ldexp(rescale.ratio, _FRACTION_BITS) % 1):
                return cls("fused", rounding), rescale.ratio[None]
            multiplier, shift, left = normalise(multiplier, shift, left)
        # Once the multiplier fills its 31 bits, an accumulator that is cut to 62 still saturates.
        moved = np.minimum(left, 31 - np.frexp(multiplier.astype(np.float64))[1])
        rows = [np.ldexp(1.0, left - moved), multiplier << moved, shift - 31]
        return cls("split", rounding), np.stack(rows)

    def emit(self, target: Target, accumulator: Vector, field: Fields) -> Vector:
        """Return the rescaled int32 lanes."""
        if self.form == "fused":
            # Truncating a number that was made positive floors it, also on SSE2.
            raised = accumulator.multiply_add(field(0), _SATURATED + 0.5)
            return raised.clipped(0, 2 * _SATURATED).astype(np.int32) - _SATURATED
        if self.form == "split":
            return self._split(accumulator, field)
        dtype = np.float32 if self.rounding is Rounding.HALF_EVEN else np.float64
        return round_to_integer(accumulator.astype(dtype) * field(0).astype(dtype), self.rounding)

    def _split(self, accumulator: Vector, field: Fields) -> Vector:
        """Multiply the accumulator's two halves, and shift the lower product's 31 bits out."""
        whole = (accumulator * field(0)).clipped(-(2.0**62), 2.0**62).astype(np.int64)
        multiplier, shift = (field(row).astype(np.int32).astype(np.int64) for row in (1, 2))
        is_double = self.rounding is Rounding.DOUBLE
        lower = (whole & (2**31 - 1)) * multiplier + (1 << 30 if is_double else 0)
        product = (whole >> 31) * multiplier + (lower >> 31)
        if is_double:
            product = product.replaced((product < 0) & (shift > 0), product - 1)
        result = (product + (shift.like(1) << shift >> 1)) >> shift
        return result.clipped(-(2**31), 2**31 - 1).astype(np.int32)
