"""TIDL's arithmetic as docs/tidl.md states it, in Python's integers. It shares no code with xdl.

A tensor is one image: an array of channels, rows and columns.
"""

import itertools
import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np


@dataclass
class Format:
    scale: float
    zero_point: int
    low: int
    high: int

    def __post_init__(self):
        self.scale = float(np.float32(self.scale))


def half_up(number):
    return math.floor(Fraction(float(number)) + Fraction(1, 2))


def format_of(samples, asymmetric):
    least, most = min(float(np.min(samples)), 0), max(float(np.max(samples)), 0)
    low, high = (-128, 127) if least < 0 else (0, 255)
    if asymmetric:
        scale = (most - least) / 255
        return Format(scale, low + round(-least / scale), low, high)
    return Format(max(most / high, least / -128), 0, low, high)


def store(steps, result, relu=False):
    return min(
        max(steps + result.zero_point, result.zero_point if relu else result.low), result.high
    )


def quantize(reals, result):
    steps = np.float32(reals) / np.float32(result.scale)
    return np.vectorize(lambda step: store(half_up(step), result))(steps)


def dequantize(integers, source):
    return np.float32(integers - source.zero_point) * np.float32(source.scale)


def nearest_multiplier(ratio):
    """Try every multiplier with every shift."""
    pairs = itertools.product(range(1, 256), range(41))
    return min(pairs, key=lambda pair: abs(pair[0] / 2 ** pair[1] - ratio))


def rescale(accumulator, multiplier, shift):
    assert -(2**31) <= accumulator < 2**31
    return (accumulator * multiplier + (1 << shift) // 2) >> shift


def convolve(x, source, weights, bias, rescales, result, relu):
    """With as much zero padding as keeps the size."""
    _, rows, columns = x.shape
    reach = weights.shape[-1] // 2
    y = np.zeros((len(weights), rows, columns), int)
    for output, row, column in np.ndindex(y.shape):
        total = int(bias[output])
        for channel, down, across in np.ndindex(weights.shape[1:]):
            at = row + down - reach, column + across - reach
            if 0 <= at[0] < rows and 0 <= at[1] < columns:
                centred = int(x[channel, *at]) - source.zero_point
                total += centred * int(weights[output, channel, down, across])
        y[output, row, column] = store(rescale(total, *rescales[output]), result, relu)
    return y


def convolve_by_channel(x, source, weights, bias, result, relu):
    scales = [float(np.abs(kernel).max()) / 127 for kernel in weights]
    rescales = [nearest_multiplier(scale * source.scale / result.scale) for scale in scales]
    integers, offsets = _parameters(weights, bias, scales, source)
    return convolve(x, source, integers, offsets, rescales, result, relu), result


def convolve_by_shift(x, source, weights, bias, wanted, relu):
    scale = float(np.abs(weights).max()) / 127
    shift = next(shift for shift in range(41) if source.scale * scale * 2**shift >= wanted.scale)
    result = Format(source.scale * scale * 2**shift, 0, wanted.low, wanted.high)
    integers, offsets = _parameters(weights, bias, [scale] * len(weights), source)
    return convolve(x, source, integers, offsets, [(1, shift)] * len(weights), result, relu), result


def _parameters(weights, bias, scales, source):
    integers = [
        np.vectorize(half_up)(np.float64(w) / s) for w, s in zip(weights, scales, strict=True)
    ]
    offsets = [half_up(float(b) / (s * source.scale)) for b, s in zip(bias, scales, strict=True)]
    return np.array(integers), offsets


def add(terms, result):
    ratios = [source.scale / result.scale for _, source in terms]
    shift = max(shift for shift in range(41) if max(ratios) * 2**shift <= 255)
    total = sum(
        (x - source.zero_point) * half_up(ratio * 2**shift)
        for (x, source), ratio in zip(terms, ratios, strict=True)
    )
    return np.vectorize(lambda each: store(rescale(int(each), 1, shift), result))(total)


def average(x, source, result):
    multiplier = nearest_multiplier(source.scale / x[0].size / result.scale)
    totals = [int((plane - source.zero_point).sum()) for plane in x]
    return np.array([[[store(rescale(total, *multiplier), result)]] for total in totals])
