"""Integer arithmetic as data, so that one set of kernels serves TFLite, ONNX and TIDL."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_INT32 = np.iinfo(np.int32)
_FLOAT32 = np.finfo(np.float32)
# No float64 has an exponent beyond this, with the bits of its mantissa.
_LARGEST_REAL_SHIFT = 1200


class Rounding(enum.Enum):
    """How a number between two integers becomes one of them."""

    HALF_EVEN = "half_even"
    """Ties go to the even neighbour, as in ONNX. A `Rescale` multiplies in float32."""
    HALF_AWAY = "half_away"
    """Ties go away from zero, as in TFLite. A `Rescale` multiplies in float64."""
    HALF_UP = "half_up"
    """Ties go towards +infinity, as in TIDL. A `Rescale` adds half and shifts."""
    DOUBLE = "double"
    """gemmlowp's two steps: 31 bits are shifted out half up, and the rest half away."""

    def apply(self, real: NDArray[Any]) -> NDArray[Any]:
        """Round floats to whole numbers, keeping their type."""
        if self is Rounding.HALF_EVEN:
            return np.asarray(np.rint(real))
        # Adding a half first would carry the float just below 0.5 up to 1.
        if self is Rounding.HALF_UP:
            below = np.floor(real)
            return np.asarray(below + (real - below >= 0.5))
        whole = np.trunc(real)
        return np.asarray(whole + np.copysign(np.abs(real - whole) >= 0.5, real).astype(real.dtype))


class Method(enum.Enum):
    """Which algorithm an operator uses on quantized tensors."""

    STANDARD = "standard"
    """Accumulate and rescale if there is a `Rescale`; else dequantize, compute and quantize."""
    RAW = "raw"
    """Work on the stored integers, whatever the scales and zero points are."""
    FIXED_POINT = "fixed_point"
    """The operator's own fixed-point form (gemmlowp's Softmax, a Resize with 10-bit weights)."""
    RECIPROCAL = "reciprocal"
    """As STANDARD without a `Rescale`, but multiplying by the output scale's float32 inverse."""


@dataclass(frozen=True, eq=False)
class Rescale:
    """Multiplies an accumulator by `2**left_shift * multiplier / 2**shift`.

    Each field has one element, or one for each output channel.
    """

    multiplier: NDArray[np.int64]
    shift: NDArray[np.int64]
    left_shift: NDArray[np.int64]
    rounding: Rounding

    def __post_init__(self) -> None:
        fields = self.multiplier, self.shift, self.left_shift
        if not all(isinstance(field, np.ndarray) and field.dtype == np.int64 for field in fields):
            raise ValueError("a rescale's multipliers and shifts must be arrays of int64")
        count = self.multiplier.size
        if not count or any(field.shape != (count,) for field in fields):
            raise ValueError("a rescale needs a multiplier, and as many shifts as multipliers")
        if not isinstance(self.rounding, Rounding):
            raise ValueError(f"{self.rounding!r} is not a rounding")
        if self.rounding in (Rounding.DOUBLE, Rounding.HALF_UP):
            least_shift = 31 if self.rounding is Rounding.DOUBLE else 0
            if not self._is_within(_INT32.max, least_shift, 62):
                raise ValueError("the ratio of its scales is beyond what 32-bit integers express")
            return
        with np.errstate(over="ignore"):
            is_real = self._is_within(2**53, -_LARGEST_REAL_SHIFT, _LARGEST_REAL_SHIFT)
            if not (is_real and np.all(self.ratio <= _FLOAT32.max)):
                raise ValueError("the ratio of its scales is beyond what floats express")

    def _is_within(self, largest_multiplier: int, least_shift: int, largest_shift: int) -> bool:
        return bool(
            np.all((self.multiplier >= 0) & (self.multiplier <= largest_multiplier))
            and np.all((self.shift >= least_shift) & (self.shift <= largest_shift))
            and np.all((self.left_shift >= 0) & (self.left_shift <= 30))
        )

    @classmethod
    def exact(
        cls, multiplier: ArrayLike, shift: ArrayLike, rounding: Rounding, left_shift: ArrayLike = 0
    ) -> Rescale:
        """Build from the integers themselves."""
        fields = np.broadcast_arrays(multiplier, shift, left_shift)
        multipliers, shifts, left_shifts = (np.array(field, np.int64).ravel() for field in fields)
        return cls(multipliers, shifts, left_shifts, rounding)

    @classmethod
    def from_ratio(cls, ratio: ArrayLike, rounding: Rounding, left_shift: int = 0) -> Rescale:
        """Approximate `ratio * 2**left_shift` as closely as the rounding's number format can."""
        ratios = np.atleast_1d(np.asarray(ratio, np.float64))
        if not np.all((ratios >= 0) & (ratios <= _FLOAT32.max)):
            raise ValueError("the ratio of its scales is negative or not finite")
        bits = {Rounding.HALF_EVEN: 24, Rounding.HALF_AWAY: 53}.get(rounding, 31)
        fraction, exponent = np.frexp(ratios)
        tie_rule = Rounding.HALF_EVEN if bits == 24 else Rounding.HALF_AWAY
        multiplier = tie_rule.apply(np.ldexp(fraction, bits)).astype(np.int64)
        carried = multiplier == 1 << bits
        multiplier, exponent = multiplier >> carried, exponent + carried
        if bits != 31:
            return cls.exact(multiplier, bits - exponent, rounding, left_shift)
        vanishes = exponent < -31
        multiplier, exponent = np.where(vanishes, 0, multiplier), np.where(vanishes, 0, exponent)
        if rounding is Rounding.HALF_UP:
            return cls.exact(multiplier, 31 - exponent, rounding, left_shift)
        shift = 31 + np.maximum(-exponent, 0)
        return cls.exact(multiplier, shift, rounding, left_shift + np.maximum(exponent, 0))

    @property
    def ratio(self) -> NDArray[np.float64]:
        """The real factor that this stands for."""
        return np.asarray(
            np.ldexp(self.multiplier.astype(np.float64), self.left_shift - self.shift)
        )

    def apply(
        self, accumulator: NDArray[Any], axis: int = -1, *, wide: bool = False
    ) -> NDArray[np.int64]:
        """Rescale, with the output channels along `axis`. The result saturates to int32.

        The accumulator is 32 bits wide and wraps, as it does in every runtime. A `wide` one has 64
        bits, and its product with the multiplier is exact however long it is.
        """
        along = [1] * accumulator.ndim
        if self.multiplier.size > 1:
            along[axis] = -1
        whole = accumulator.astype(np.int64).astype(np.int64 if wide else np.int32)
        if self.rounding in (Rounding.HALF_EVEN, Rounding.HALF_AWAY):
            real_type = np.dtype("float32" if self.rounding is Rounding.HALF_EVEN else "float64")
            product = whole.astype(real_type) * self.ratio.astype(real_type).reshape(along)
            result = self.rounding.apply(np.asarray(product)).astype(np.float64)
        else:
            if wide and self._outgrows_int64(whole):
                whole = whole.astype(object)  # Python's own integers are slow, but have no limit.
            # With one more axis, NumPy does not turn a single one of those back into an int64.
            shifted = whole[None] << self.left_shift.astype(whole.dtype).reshape(along)
            product = shifted * self.multiplier.reshape([1, *along])
            result = self._shift(product, self.shift.reshape([1, *along]))[0]
        return np.asarray(np.clip(result, _INT32.min, _INT32.max)).astype(np.int64)

    def _outgrows_int64(self, accumulator: NDArray[Any]) -> bool:
        largest = max(int(accumulator.max(initial=0)), -int(accumulator.min(initial=0)))
        return largest * int((self.multiplier << self.left_shift).max()) >= 2**62

    def _shift(self, product: NDArray[Any], shift: NDArray[np.int64]) -> NDArray[Any]:
        if self.rounding is Rounding.HALF_UP:
            return np.asarray((product + ((1 << shift) >> 1)) >> shift)
        high = (product + (1 << 30)) >> 31
        rest = shift - 31
        return np.asarray(np.sign(high) * ((np.abs(high) + ((1 << rest) >> 1)) >> rest))


@dataclass(frozen=True, eq=False)
class Arithmetic:
    """How one node on quantized tensors reaches its integers."""

    rounding: Rounding = Rounding.HALF_EVEN
    """The tie rule wherever a real number is quantized, the bounds of a clamp included."""
    output: Rescale | None = None
    """From the accumulator to the output, before its zero point is added."""
    inputs: tuple[Rescale, ...] = ()
    """For a sum: from each operand, less its zero point, to the accumulator."""
    method: Method = Method.STANDARD
