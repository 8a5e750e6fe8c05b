"""gemmlowp's 32-bit fixed-point functions, on int64 arrays.

A number has 31 fractional bits, less the integer bits that its function states.
"""

from __future__ import annotations

import math

import numpy as np

from xdl.ir import Rescale, Rounding
from xdl.plugin import Array

_Number = Array | int

ONE = 2**31 - 1
EXP_INTEGER_BITS = 5
SUM_INTEGER_BITS = 12


def _constant(real: float) -> int:
    return round(real * 2**31)


def _saturate(x: _Number) -> Array:
    return np.asarray(np.clip(x, -(2**31), ONE))


def multiply(a: _Number, b: _Number) -> Array:
    return _saturate((np.multiply(a, b) + 2**30) >> 31)


def shift_right(x: Array, bits: _Number) -> Array:
    """Divide by a power of two, with ties away from zero."""
    bits = np.minimum(bits, 62)
    return np.asarray(np.sign(x) * ((np.abs(x) + ((1 << bits) >> 1)) >> bits))


def bit_length(x: Array) -> Array:
    return np.asarray(np.frexp(x.astype(np.float64))[1], np.int64)


def quantized_multiplier(ratio: float) -> tuple[int, int]:
    """Return a fraction of 31 bits and a power of two."""
    rescale = Rescale.from_ratio(ratio, Rounding.DOUBLE)
    return int(rescale.multiplier[0]), int(rescale.left_shift[0] + 31 - rescale.shift[0])


def rescale(x: _Number, multiplier: _Number, exponent: _Number) -> Array:
    """Multiply by what `quantized_multiplier` returns, rounding twice."""
    shifted = _saturate(x << np.clip(exponent, 0, 31))
    return shift_right(multiply(shifted, multiplier), np.maximum(-exponent, 0))


def exp(x: Array) -> Array:
    """For x <= 0 with 5 integer bits: a series on one quarter, and a factor for each higher bit."""
    point = 31 - EXP_INTEGER_BITS
    within_quarter = x % 2 ** (point - 2) - 2 ** (point - 2)
    t = (within_quarter << EXP_INTEGER_BITS) + _constant(1 / 8)
    square = multiply(t, t)
    tail = shift_right(multiply(square, square), 2) + multiply(square, t)
    series = t + shift_right(multiply(tail, _constant(1 / 3)) + square, 1)
    middle = _constant(math.exp(-1 / 8))
    result = _saturate(middle + multiply(middle, series))
    for bit in range(-2, EXP_INTEGER_BITS):
        has_bit = (within_quarter - x) >> (point + bit) & 1
        result = np.where(has_bit, multiply(result, _constant(math.exp(-(2.0**bit)))), result)
    return np.where(x == 0, ONE, result)


def _inverse_of_one_plus(x: Array) -> Array:
    """For x in [0, 1), by Newton's method."""
    half = (x + 2**31) >> 1
    inverse = _constant(12 / 17) + multiply(half, _constant(-8 / 17))
    for _ in range(3):
        inverse = inverse + _saturate(4 * multiply(inverse, 2**29 - multiply(half, inverse)))
    return _saturate(2 * inverse)


def reciprocal(x: Array) -> tuple[Array, Array]:
    """Return 1/x for whole numbers from 1 up, as a fraction and the bits to shift it right by."""
    length = bit_length(x)
    normalised = (x << np.maximum(32 - length, 0)) >> np.maximum(length - 32, 0)
    return _inverse_of_one_plus(normalised - 2**31), length - 1


def inverse_square_root(x: Array) -> tuple[Array, Array]:
    """Return 1/sqrt(x) for whole numbers, as a fraction and a power of two. 0 counts as 1."""
    # Pairs of bits bring the number into [2**27, 2**29), for Newton's method with 3 integer bits.
    pairs = (29 - bit_length(x)) // 2
    normalised = (x << np.maximum(2 * pairs, 0)) >> np.maximum(-2 * pairs, 0)
    half, root = shift_right(normalised >> 1, 1), np.full_like(x, 2**28)
    for _ in range(5):
        cube = _saturate(multiply(multiply(root, root), root) << 6)
        root = _saturate((multiply(3 * 2**27, root) - multiply(half, cube)) << 3)
    root, exponent = multiply(root, _constant(math.sqrt(0.5))), pairs - 11
    fraction = np.where(x > 1, root << np.maximum(exponent, 0), ONE)
    return fraction, np.where(x > 1, np.minimum(exponent, 0), 0)


def log(x: Array) -> Array:
    """For x >= 1 with 12 integer bits, by a rational function. The result has 5 integer bits."""
    point, root = 31 - (EXP_INTEGER_BITS + 1), 2**0.25
    # The nearest power of the square root of two is split off, whether it is even or odd.
    even, odd = (31 - bit_length(each) for each in (x, multiply(x, _constant(0.5**0.5))))
    rest = np.minimum(_saturate(2 * multiply(x << even, _constant(0.5**0.5))), _saturate(x << odd))
    quarters = np.maximum(4 * (SUM_INTEGER_BITS - even) - 3, 4 * (SUM_INTEGER_BITS - odd) - 1)
    mean, q = (rest + _constant(1 / root) + 1) >> 1, 2 * (rest - _constant(1 / root))
    square = multiply(q, q)
    numerator = multiply(q, rest) + multiply(multiply(q, square), _constant(11 / 240 * root))
    inner = _constant(2 / root - root) + q + multiply(_constant(root / 20), square)
    inverse = _inverse_of_one_plus(multiply(mean, inner) + multiply(_constant(root / 4), q))
    whole = multiply(quarters << (point - 2), _constant(math.log(2)))
    return _saturate(2 * (whole + multiply(shift_right(numerator, 31 - point), inverse)))
