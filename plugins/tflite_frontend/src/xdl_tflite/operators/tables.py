"""The tables that define TFLite's functions of one integer."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xdl.ir import Rounding
from xdl.plugin import Array, TensorType
from xdl_tflite.operators.rules import on_stored, require

_round = Rounding.HALF_AWAY.apply
_SEGMENTS = 512
# Which entries of TFLite's table of the logistic function lie one above the nearest integer.
_RAISED_ENTRIES = 0x800011009020440005C0467BAEFA7BD110


def every_integer(dtype: np.dtype[Any]) -> Array:
    """Return the numbers of a type, in the order of a `LookUp` table."""
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype).astype(np.int64)


def _look_up_shape(x: TensorType, table: TensorType) -> TensorType:
    fits = x.dtype.kind in "iu" and table.shape == (256**x.dtype.itemsize,)
    require(fits, f"its table does not have one entry for each {x.dtype}")
    return table.with_shape(x.shape)


@on_stored("LookUp", shape=_look_up_shape)
def look_up(x: Array, table: Array) -> Array:
    # Negative numbers count from the end, which is where their bits put them.
    return np.asarray(table.take(x, mode="wrap"))


def knots(function: Callable[[Array], Array], low: Any, high: Any, span: Any) -> Array:
    """Sample a function for `interpolate`, into 16 bits that cover `span`.

    Each sample moves by half the error in the middle of its segment. The arithmetic has the type
    of the bounds.
    """
    step, gain = (high - low) / _SEGMENTS, 2**16 / span
    points = low + np.arange(_SEGMENTS + 1).astype(type(step)) * step
    values, middles = function(points) * gain, function(points[:-1] + step / 2) * gain
    samples = _round(values[:-1])
    errors = _round((values[1:] + samples) / 2) - _round(middles)
    last = _round(function(np.array([high])) * gain)
    table = np.concatenate([samples - _round(errors / 2), last])
    # Only infinite samples make a NaN here.
    return np.asarray(np.fmax(np.fmin(table, 2**15 - 1), -(2**15)), np.int64)


def interpolate(table: Array, x: Array) -> Array:
    """The upper 9 bits of an int16 choose a segment, and the lower 7 a point on it."""
    segment = (x >> 7) + _SEGMENTS // 2
    slope = (table[segment + 1] - table[segment]).astype(np.int16)
    return np.asarray(table[segment] + ((slope * (x & 127) + 64) >> 7)).astype(np.int16)


def power_of_two(scale: float) -> int | None:
    """Return the exponent of a scale that is a power of two, as nearly as TFLite asks."""
    exponent = math.log2(scale)
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None


def _logistic_argument(x: Array, scale: float, exact: tuple[int, ...]) -> Array:
    """Bring int16 values to steps of 1/12288."""
    if (exponent := power_of_two(scale)) in exact:
        return np.asarray(x * 3 * 2 ** (12 + exponent))
    multiplier, shift = scale * 12288, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = 2 * multiplier, shift + 1
    return np.asarray((x * int(min(multiplier, 2**31)) + (2**shift >> 1)) >> shift)


def _logistic(argument: Array, bits: int, limit: int) -> Array:
    """Interpolate 65536 / (1 + exp(-i / 24)) at |argument| / 2**bits, keeping those bits."""
    table = _round(65536 / (1 + np.exp(-np.arange(256) / 24))).astype(np.int64)
    table += [_RAISED_ENTRIES >> entry & 1 for entry in range(256)]
    table[255] = 65535
    whole, fraction = np.divmod(np.abs(argument), 2**bits)
    entry = np.minimum(whole, 254)
    between = (table[entry] << bits) + fraction * (table[entry + 1] - table[entry])
    return np.where(whole > entry, limit, between)


def sigmoid_int16(x: Array, scale: float) -> Array:
    """Return steps of 2**-15."""
    argument = _logistic_argument(x.astype(np.int64), scale, exact=(-12,))
    upper = _logistic(argument, 9, 32767 << 10)
    return np.asarray(np.where(argument < 0, 2**25 - upper + 511, upper + 512) >> 10, np.int16)


def tanh_int16(x: Array, scale: float) -> Array:
    """Return steps of 2**-15."""
    argument = _logistic_argument(x.astype(np.int64), scale, exact=(-12, -11))
    upper = _logistic(argument, 8, 65535 << 8) - 2**23
    return np.asarray(np.where(argument < 0, 127 - upper, upper + 128) >> 8, np.int16)
