"""gemmlowp's 16-bit sigmoid and tanh, which the integer LSTMs are defined by.

Numbers are int64 arrays of 16-bit values, with 15 fractional bits less any integer bits. Each
function is computed once for all 65,536 inputs, in an order in which an input is its own index.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from xdl.plugin import Array

ONE = 2**15 - 1
GATE_BITS = 3
"""A gate's input has this many integer bits."""


def saturate(x: Array) -> Array:
    return np.asarray(np.minimum(np.maximum(x, -(2**15)), ONE))


def multiply(a: Array | int, b: Array | int) -> Array:
    return saturate((np.multiply(a, b) + 2**14) >> 15)


def shift_right(x: Array, bits: int) -> Array:
    """Divide by a power of two, with ties away from zero."""
    return np.asarray((x + (1 << bits >> 1) - (x < 0)) >> bits) if bits else x


@functools.cache
def sigmoid_table() -> Array:
    x = _every_input()
    of_magnitude = saturate(2 * _half_reciprocal(_exp(-np.abs(x), GATE_BITS)))
    return np.select([x > 0, x < 0], [of_magnitude, ONE - of_magnitude], 2**14)


@functools.cache
def tanh_table(integer_bits: int) -> Array:
    x = _every_input()
    return np.asarray(
        np.sign(x) * saturate(4 * (_half_reciprocal(_exp(-np.abs(x), integer_bits + 1)) - 2**13))
    )


def _every_input() -> Array:
    return np.arange(2**16).astype(np.int16).astype(np.int64)


def _constant(real: float) -> int:
    return round(real * 2**15)


def _exp(x: Array, integer_bits: int) -> Array:
    """exp(x) for x <= 0: a Taylor series on a quarter, times a constant for each higher bit."""
    fraction_bits = 15 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    remainder = x % quarter - quarter
    offset = (remainder << integer_bits) + 2**12
    square = multiply(offset, offset)
    higher_terms = shift_right(multiply(square, square), 2) + multiply(square, offset)
    series = offset + shift_right(multiply(higher_terms, _constant(1 / 3)) + square, 1)
    centre = _constant(math.exp(-1 / 8))
    result = saturate(centre + multiply(centre, series))
    for power in range(-2, min(integer_bits, 5)):
        is_set = ((remainder - x) >> (fraction_bits + power)) & 1
        result = np.where(is_set, multiply(result, _constant(math.exp(-(2.0**power)))), result)
    return np.select([x == 0, x < -32 << fraction_bits], [ONE, 0], result)


def _half_reciprocal(x: Array) -> Array:
    """1 / (1 + x) for x in [0, 1), with one integer bit, by Newton's method."""
    denominator = (x + 2**15) >> 1
    estimate = _constant(12 / 17) + multiply(denominator, _constant(-8 / 17))
    for _ in range(3):
        estimate = estimate + saturate(
            4 * multiply(estimate, 2**13 - multiply(denominator, estimate))
        )
    return estimate
