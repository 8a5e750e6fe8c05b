"""Float32 functions on vectors, accurate to a few units in the last place, without a library."""

from __future__ import annotations

import math

import numpy as np

from xdl_cpu.codegen.values import Vector

# ln 2 in two parts. The first has few bits, so that its product with a whole number is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23


def exp(x: Vector) -> Vector:
    """2**n times a Taylor series on the remainder. It overflows and vanishes where float32 does."""
    x = x.clipped(-104.0, 89.0)
    shifted = x.multiply_add(math.log2(math.e), _ROUNDER)
    whole = shifted - _ROUNDER
    rest = whole.multiply_add(-_LN2_LOW, whole.multiply_add(-_LN2_HIGH, x))
    series = rest.like(1 / math.factorial(7))
    for power in reversed(range(7)):
        series = series.multiply_add(rest, 1 / math.factorial(power))
    # In two factors, since 2**n alone is out of range at both ends.
    exponent = shifted.view(np.int32) - shifted.like(_ROUNDER).view(np.int32)
    half = exponent >> 1
    return series * _power_of_two(half) * _power_of_two(exponent - half)


def _power_of_two(exponent: Vector) -> Vector:
    return ((exponent + 127) << 23).view(np.float32)


def sigmoid(x: Vector) -> Vector:
    return 1.0 / (exp(-x) + 1.0)


def softplus(x: Vector) -> Vector:
    """max(x, 0) + log(1 + u), with u = exp(-|x|). That logarithm is 2 atanh(u / (2 + u))."""
    small = exp(-x.intrinsic("fabs"))
    ratio = small / (small + 2.0)
    square, series = ratio * ratio, ratio.like(2 / 15)
    for power in range(13, 0, -2):
        series = series.multiply_add(square, 2 / power)
    return ratio.multiply_add(series, x.at_least(0.0))


def tanh(x: Vector) -> Vector:
    # Near zero the subtraction below would cancel most of the digits.
    square = x * x
    series = square.like(62 / 2835)
    for coefficient in (-17 / 315, 2 / 15, -1 / 3, 1.0):
        series = series.multiply_add(square, coefficient)
    return (1.0 - 2.0 / (exp(x + x) + 1.0)).replaced(square < 0.0625, x * series)
