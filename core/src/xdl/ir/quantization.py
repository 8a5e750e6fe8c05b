"""The affine map between a tensor's integers and the real numbers that they stand for."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from xdl.ir.arithmetic import Rounding


class Quantization:
    """`real = scale * (integer - zero_point)`, for the whole tensor or along one axis."""

    __slots__ = ("axis", "scale", "zero_point")

    def __init__(
        self, scale: ArrayLike, zero_point: ArrayLike = 0, axis: int | None = None
    ) -> None:
        with np.errstate(over="ignore"):
            scales = np.array(scale, np.float32).ravel()
        zero_points = np.array(zero_point, np.int64).ravel()
        if scales.size == 0 or not (np.isfinite(scales) & (scales > 0)).all():
            raise ValueError("a quantization scale must be positive and finite")
        if zero_points.size not in (1, scales.size):
            raise ValueError(f"{scales.size} scales come with {zero_points.size} zero points")
        if scales.size > 1 and (not isinstance(axis, int | np.integer) or axis < 0):
            raise ValueError("quantization with several scales needs an axis, counted from 0")
        self.scale: NDArray[np.float32] = scales
        self.zero_point: NDArray[np.int64] = zero_points.repeat(scales.size // zero_points.size)
        self.axis = axis if scales.size > 1 else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quantization) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        if self.axis is None:
            return f"Quantization({self.scale[0]:g}, {self.zero_point[0]})"
        return f"Quantization({self.scale.size} scales, axis={self.axis})"

    def check(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        """Raise ValueError unless a tensor of this shape and type can carry this quantization."""
        if dtype.kind not in "iu" or not dtype.isnative:
            raise ValueError(f"a {dtype} tensor cannot be quantized")
        limits = np.iinfo(dtype)
        if self.zero_point.min() < limits.min or self.zero_point.max() > limits.max:
            raise ValueError(f"a zero point lies outside the range of {dtype}")
        if self.axis is not None and shape[self.axis : self.axis + 1] != self.scale.shape:
            raise ValueError(f"{self.scale.size} scales do not fit axis {self.axis} of {shape}")

    def centre(self, integers: NDArray[Any]) -> NDArray[np.int64]:
        """Return the integers less their zero point."""
        return np.asarray(integers.astype(np.int64) - self._along(self.zero_point, integers.ndim))

    def dequantize(self, integers: NDArray[Any]) -> NDArray[np.float32]:
        """Return the real numbers."""
        scale = self._along(self.scale, integers.ndim)
        return np.asarray(self.centre(integers).astype(np.float32) * scale)

    def quantize(
        self, real: ArrayLike, dtype: DTypeLike, rounding: Rounding = Rounding.HALF_EVEN
    ) -> NDArray[Any]:
        """Divide in float32, round and saturate. NaN becomes the lowest integer."""
        reals = np.asarray(real, np.float32)
        with np.errstate(all="ignore"):
            steps = rounding.apply(np.asarray(reals / self._along(self.scale, reals.ndim)))
        return self.saturate(steps, dtype)

    def saturate(self, steps: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
        """Add the zero point to whole numbers of steps, and clip to the type's range."""
        limits = np.iinfo(np.dtype(dtype).name)
        shifted = steps.astype(np.float64) + self._along(self.zero_point, steps.ndim)
        highest = min(limits.max, 2**63 - 1024)  # The last float64 that fits in an int64.
        return np.asarray(np.fmin(np.fmax(shifted, limits.min), highest)).astype(dtype)

    def _along(self, parameter: NDArray[Any], rank: int) -> NDArray[Any]:
        if self.axis is None:
            return parameter.reshape(())
        return parameter.reshape([-1 if axis == self.axis else 1 for axis in range(rank)])

    def _key(self) -> tuple[bytes, bytes, int | None]:
        return self.scale.tobytes(), self.zero_point.tobytes(), self.axis
