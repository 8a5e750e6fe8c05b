"""Arithmetic on each element that ONNX lacks, or rounds in another way."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xdl.ir import Rounding
from xdl.plugin import Array, TensorType
from xdl_tflite.operators.rules import broadcast, like_input, on_stored, require


def _check_divisor(divisor: Array) -> None:
    require(divisor.dtype.kind == "f" or divisor.all(), "it divides an integer by zero")


@on_stored("FloorDivide", shape=broadcast)
def floor_divide(a: Array, b: Array) -> Array:
    _check_divisor(b)
    if a.dtype.kind != "f":
        return np.asarray(a // b)
    # In float32, a quotient just below a whole number would round up to it.
    return np.asarray(np.floor(a.astype(np.float64) / b), a.dtype)


@on_stored("FloorModulo", shape=broadcast)
def floor_modulo(a: Array, b: Array) -> Array:
    _check_divisor(b)
    return np.asarray(a % b)


@on_stored("ArcTangent2", shape=broadcast)
def arc_tangent(y: Array, x: Array) -> Array:
    require(y.dtype.kind == "f", f"it takes floats, not {y.dtype}")
    return np.asarray(np.arctan2(y, x))


@on_stored("ShiftRight", shape=broadcast)
def shift_right(x: Array, bits: Array) -> Array:
    return np.asarray(x >> np.clip(bits, 0, 8 * x.itemsize - 1))


@on_stored("ShiftLeft", shape=broadcast)
def shift_left(x: Array, bits: Array) -> Array:
    return np.asarray(x << bits)


@on_stored("ReinterpretBits")
def reinterpret_bits(x: Array, *, to: str) -> Array:
    """A narrower type adds a last axis, and a wider one takes it away."""
    target = np.dtype(to)
    if target.itemsize <= x.itemsize:
        parts = np.array(x[..., None], order="C").view(target)
        return parts if target.itemsize < x.itemsize else parts[..., 0]
    count = target.itemsize // x.itemsize
    require(x.shape[-1:] == (count,), f"its last axis must have {count} elements to make {to}")
    return np.ascontiguousarray(x).view(target)[..., 0]


@on_stored("FindBucket")
def find_bucket(x: Array, *, boundaries: Sequence[float]) -> Array:
    edges = np.array(boundaries, np.float32)
    require(np.all(edges[:-1] <= edges[1:]), "its boundaries are not sorted")
    return np.asarray(np.searchsorted(edges, x, side="right"), np.int32)


@on_stored("FakeQuantize", shape=like_input)
def fake_quantize(x: Array, *, low: float, high: float, bits: int) -> Array:
    """Round to a grid over the range, which is moved so that zero lies on it."""
    require(low < high and 0 < bits < 32, f"it cannot spread {bits} bits over [{low}, {high}]")
    last, nearest = np.float32(2**bits - 1), Rounding.HALF_AWAY.apply
    step = (np.float32(high) - np.float32(low)) / last
    zero = nearest(np.asarray(np.clip(-np.float32(low) / step, 0, last)))
    bottom, top = -zero * step, (last - zero) * step
    steps = nearest((np.clip(x, bottom, top) - bottom) * (1 / step))
    return np.asarray(steps * step + bottom, x.dtype)


def _range_length(start: Array, limit: Array, delta: Array) -> int:
    require(start.size == limit.size == delta.size == 1, "it takes three single numbers")
    length = ((limit - start) / delta).item()
    require(0 <= length < 2**31, "its delta does not lead from its start to its limit")
    return int(np.ceil(length))


def _range_shape(start: TensorType, limit: TensorType, delta: TensorType) -> TensorType | None:
    if start.data is None or limit.data is None or delta.data is None:
        return None
    with np.errstate(all="ignore"):
        return start.with_shape([_range_length(start.data, limit.data, delta.data)])


@on_stored("RunningRange", shape=_range_shape)
def running_range(start: Array, limit: Array, delta: Array) -> Array:
    """TFLite counts the elements in float32, and finds each by adding to the one before."""
    steps = np.full(_range_length(start, limit, delta), delta.item(), start.dtype)
    steps[:1] = start.item()
    return np.cumsum(steps, dtype=start.dtype)
