"""TIDL's number formats: how ranges become scales, and ratios of scales become integers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xdl.ir import Quantization, Rescale, Rounding, Value
from xdl.plugin import Array
from xdl_tidl.device import Accelerator
from xdl_tidl.quantization.ranges import Range

ROUNDING = Rounding.HALF_UP
LARGEST_MULTIPLIER = 255
LARGEST_SHIFT = 40

# A tensor that is always zero gets this scale. Unlike 1, it crowds no other operand out.
_SMALLEST_SCALE = 2.0**-60
_FLOAT32 = np.finfo(np.float32)


@dataclass(frozen=True)
class Format:
    """How a tensor's real numbers are stored."""

    dtype: np.dtype[Any]
    quantization: Quantization

    @classmethod
    def of(cls, value: Value) -> Format:
        if value.quantization is None:
            raise ValueError(f"'{value.name}' is not quantized")
        return cls(value.static_dtype, value.quantization)

    @property
    def scale(self) -> float:
        return float(self.quantization.scale[0])

    def tensor_like(self, value: Value) -> Value:
        """Return a new tensor of this format, with the name and shape of `value`."""
        return Value(value.name, self.dtype, value.shape, self.quantization, value.layout)


@dataclass(frozen=True, kw_only=True)
class Scheme:
    """One of TI's scale types, on one kind of MMA."""

    asymmetric: bool
    """Activations have zero points, and weights a scale for each output channel."""
    power_of_two: bool
    bare_shift: bool
    """A product's accumulator is only shifted, with no multiplier."""

    @classmethod
    def of(cls, scale_type: int, accelerator: Accelerator) -> Scheme:
        return cls(
            asymmetric=scale_type in (3, 4),
            power_of_two=scale_type == 1,
            bare_shift=accelerator.mma_version == 1,
        )

    @property
    def keeps_parameters(self) -> bool:
        """Whether it can express whatever scales and zero points a quantized model has."""
        return self.asymmetric

    def __str__(self) -> str:
        kind = "asymmetric, per channel" if self.asymmetric else "symmetric, per tensor"
        scales = ", power-of-two scales" if self.power_of_two else ""
        rescale = "a bare shift" if self.bare_shift else "an 8-bit multiplier and a shift"
        return f"8-bit {kind}{scales}, requantized by {rescale}"

    def format(self, span: Range) -> Format:
        """Return the finest format that holds a range: unsigned, unless it has negative numbers."""
        limits = np.iinfo(np.int8 if span.low < 0 else np.uint8)
        if self.asymmetric:
            scale = max(span.width / 255, _SMALLEST_SCALE)
            zero_point = min(limits.min + round(-span.low / scale), limits.max)
            return Format(limits.dtype, quantization(scale, zero_point))
        scale = max(span.high / limits.max, span.low / -128, _SMALLEST_SCALE)
        return Format(limits.dtype, quantization(self.allowed_scale(scale)))

    def allowed_scale(self, least: ArrayLike) -> Array:
        """Round scales up to ones that the scheme can have."""
        return np.asarray(np.exp2(np.ceil(np.log2(least))) if self.power_of_two else least)

    def requantization(self, accumulator_scale: Array, wanted: Format) -> tuple[Rescale, Format]:
        """Return how a product's accumulator reaches its output, and that output's format.

        A bare shift cannot reach every scale. As in TI's tools, the output's then grows, by less
        than a factor of two.
        """
        if not self.bare_shift:
            return nearest_rescale(accumulator_scale / wanted.scale), wanted
        unit = float(accumulator_scale.item())
        shift = min(max(math.ceil(math.log2(wanted.scale / unit)), 0), LARGEST_SHIFT)
        reached = quantization(max(unit * 2**shift, wanted.scale))
        return Rescale.exact(1, shift, ROUNDING), Format(wanted.dtype, reached)


def quantization(scale: ArrayLike, zero_point: int = 0, axis: int | None = None) -> Quantization:
    """Like `Quantization`, with scales kept within float32."""
    bounded = np.clip(np.asarray(scale, np.float64), float(_FLOAT32.tiny), float(_FLOAT32.max))
    return Quantization(bounded, zero_point, axis)


def nearest_rescale(ratio: ArrayLike) -> Rescale:
    """Return the 8-bit multipliers and the shifts that come nearest to some ratios."""
    ratios = np.atleast_1d(np.asarray(ratio, np.float64))
    # The largest shift that keeps the multiplier below 256 reaches all that the others do.
    shift = np.clip(8 - np.frexp(ratios)[1], 0, LARGEST_SHIFT)
    multiplier = ROUNDING.apply(np.ldexp(ratios, shift))
    carried = (multiplier > LARGEST_MULTIPLIER) & (shift > 0)
    # Capping is exact in effect: any accumulator but zero saturates 8 bits either way.
    multiplier = np.clip(np.where(carried, multiplier / 2, multiplier), 1, LARGEST_MULTIPLIER)
    return Rescale.exact(multiplier, shift - carried, ROUNDING)
