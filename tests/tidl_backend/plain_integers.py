"""TIDL's arithmetic as docs/precision.md states it, in Python's integers.

It shares no code with xdl. Each function is one kind of layer, and takes a `Site` first.
"""

import functools
import itertools
import math
from dataclasses import dataclass, replace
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

    @property
    def bits(self):
        return (self.high - self.low).bit_length()


@dataclass
class Tensor:
    integers: np.ndarray
    format: Format

    @property
    def centred(self):
        return self.integers.astype(object) - self.format.zero_point

    @property
    def reals(self):
        return np.float32(self.centred.astype(int)) * np.float32(self.format.scale)


@dataclass
class Site:
    """What a layer knows beside its operands."""

    asymmetric: bool
    bare_shift: bool
    bits: int
    """Of its constants and multipliers."""
    wanted: Format
    """The format that its result's range asks for."""
    clamp: tuple = (-math.inf, math.inf)


def each(function, array):
    return np.vectorize(function, otypes=[object])(array)


def half_up(number):
    return math.floor(Fraction(float(number)) + Fraction(1, 2))


def format_of(samples, asymmetric, bits=8, clamp=(-math.inf, math.inf), headroom=2):
    least, most = min(float(np.min(samples)), 0), max(float(np.max(samples)), 0)
    if bits == 16:
        least, most = max(headroom * least, clamp[0]), min(headroom * most, clamp[1])
    half = 2 ** (bits - 1)
    low, high = (-half, half - 1) if least < 0 else (0, 2 * half - 1)
    if asymmetric and bits == 8:
        scale = (most - least) / 255
        return Format(scale, low + round(-least / scale), low, high)
    return Format(max(most / high, least / -half), 0, low, high)


def store(steps, result, clamp=(-math.inf, math.inf)):
    low, high = (
        end if math.isinf(end) else half_up(np.float32(end) / np.float32(result.scale))
        for end in clamp
    )

    def saturate(step):
        return min(max(min(max(step, low), high) + result.zero_point, result.low), result.high)

    return Tensor(each(saturate, steps).astype(int), result)


def quantize(reals, result):
    return store(each(half_up, np.float32(reals) / np.float32(result.scale)), result)


def constant(site, reals):
    return quantize(reals, format_of(reals, site.asymmetric, site.bits, headroom=1))


def largest_multiplier(bits):
    return 255 if bits == 8 else 32767


def nearest_multiplier(ratio, bits=8):
    """Try every shift, with the multiplier on either side."""
    pairs = [
        (min(max(multiplier, 1), largest_multiplier(bits)), shift)
        for shift in range(41)
        for multiplier in (math.floor(ratio * 2**shift), math.ceil(ratio * 2**shift))
    ]
    return min(pairs, key=lambda pair: abs(pair[0] / 2 ** pair[1] - ratio))


@functools.cache
def _all_ratios():
    return sorted({m / 2**s for m, s in itertools.product(range(1, 256), range(41))})


def rescale(accumulators, multiplier, shift, bits=8):
    room = 2**31 if bits == 8 else 2**63
    assert all(-room <= total < room for total in np.ravel(accumulators))
    return (accumulators * multiplier + (1 << shift) // 2) >> shift


def requantization(site, unit):
    """Return the multiplier, the shift and the format for a product with one scale."""
    if site.bare_shift:
        shift = next(shift for shift in range(63) if unit * 2**shift >= site.wanted.scale)
        return 1, shift, replace(site.wanted, scale=unit * 2**shift)
    multiplier, shift = nearest_multiplier(unit / site.wanted.scale)
    if site.wanted.bits == 16:
        return multiplier, shift, replace(site.wanted, scale=unit * 2**shift / multiplier)
    return multiplier, shift, site.wanted


def weighted(site, x, weights, bias, accumulate):
    """`accumulate(x, kernel, channel)` gives the sums of one output channel, for the first axis."""
    source, wanted = x.format.scale, site.wanted.scale
    peaks = [np.abs(kernel if site.asymmetric else weights).max() for kernel in weights]
    planes = []
    for channel, (kernel, peak) in enumerate(zip(weights, peaks, strict=True)):
        scale = float(peak) / (2 ** (site.bits - 1) - 1)
        if not site.bare_shift:
            ratio = next(ratio for ratio in _all_ratios() if ratio >= scale * source / wanted)
            scale = ratio * wanted / source
        totals = accumulate(x.centred, each(half_up, np.float64(kernel) / scale), channel)
        totals = totals + half_up(float(bias[channel]) / (scale * source))
        multiplier, shift, result = requantization(site, scale * source)
        planes.append(rescale(totals, multiplier, shift, site.bits))
    return store(np.array(planes), result, site.clamp)


def window_sums(x, kernel, stride=1, pad=0, dilation=1):
    """Slide one kernel over channels, rows and columns."""
    reach = dilation * (kernel.shape[-1] - 1) + 1
    sizes = [(size + 2 * pad - reach) // stride + 1 for size in x.shape[1:]]
    totals = np.zeros(sizes, object)
    for row, column in np.ndindex(*sizes):
        for channel, down, across in np.ndindex(kernel.shape):
            at = row * stride + down * dilation - pad, column * stride + across * dilation - pad
            if 0 <= at[0] < x.shape[1] and 0 <= at[1] < x.shape[2]:
                totals[row, column] += x[channel, *at] * int(kernel[channel, down, across])
    return totals


def convolution(site, x, weights, bias, groups=1, **window):
    depth = weights.shape[1]

    def accumulate(image, kernel, channel):
        first = channel // (len(weights) // groups) * depth
        return window_sums(image[0, first : first + depth], kernel, **window)

    result = weighted(site, x, weights, bias, accumulate)
    return replace(result, integers=result.integers[None])


def deconvolution(site, x, weights, bias, stride):
    def accumulate(image, kernel, _):
        sizes = [(size - 1) * stride + kernel.shape[-1] for size in image.shape[2:]]
        totals = np.zeros(sizes, object)
        for channel, row, column in np.ndindex(image.shape[1:]):
            for down, across in np.ndindex(kernel.shape[1:]):
                product = image[0, channel, row, column] * kernel[channel, down, across]
                totals[row * stride + down, column * stride + across] += product
        return totals

    result = weighted(site, x, weights.swapaxes(0, 1), bias, accumulate)
    return replace(result, integers=result.integers[None])


def inner_product(site, x, weights, bias):
    result = weighted(site, x, weights.T, bias, lambda rows, column, _: (rows * column).sum(-1))
    return replace(result, integers=np.moveaxis(result.integers, 0, -1))


def batch_norm(site, x, gain, offset):
    return convolution(site, x, gain.reshape(-1, 1, 1, 1), offset, groups=len(gain))


def product(site, left, right, multiply=np.multiply):
    multiplier, shift, result = requantization(site, left.format.scale * right.format.scale)
    totals = multiply(left.centred, right.centred)
    return store(rescale(totals, multiplier, shift, site.bits), result, site.clamp)


def add(site, *terms, signs=(1, 1, 1)):
    ratios = [term.format.scale / site.wanted.scale for term in terms]
    largest = largest_multiplier(site.bits)
    shift = max(shift for shift in range(41) if max(ratios) * 2**shift <= largest)
    totals = sum(
        sign * term.centred * half_up(ratio * 2**shift)
        for sign, term, ratio in zip(signs, terms, ratios, strict=False)
    )
    return store(rescale(totals, 1, shift, site.bits), site.wanted, site.clamp)


def mean(site, x, count, add_up):
    pair = nearest_multiplier(x.format.scale / count / site.wanted.scale, site.bits)
    return store(rescale(add_up(x.centred), *pair, site.bits), site.wanted, site.clamp)


def average_pool(site, x, size, **window):
    def add_up(image):
        ones = np.ones((1, size, size), int)
        return np.array([[window_sums(plane[None], ones, **window) for plane in image[0]]])

    return mean(site, x, size * size, add_up)


def clip(site, x):
    return mean(site, x, 1, lambda same: same)


def concatenate(site, *parts, axis):
    return Tensor(np.concatenate([clip(site, part).integers for part in parts], axis), site.wanted)


def move(_, x, rearrange):
    """Zeros that `rearrange` adds are real zeros."""
    return Tensor(rearrange(x.centred.astype(int)) + x.format.zero_point, x.format)


def function(site, exact, *operands):
    """A lookup table holds the exact function of each integer, rounded once."""
    reals = exact(*(np.float64(operand.reals) for operand in operands))
    return store(each(half_up, reals / site.wanted.scale), site.wanted, site.clamp)


def between_pixels(plane, row, column):
    """Interpolate a plane that has zeros around it."""
    corners = itertools.product(*((math.floor(at), math.floor(at) + 1) for at in (row, column)))
    return sum(
        plane[down, across] * (1 - abs(row - down)) * (1 - abs(column - across))
        for down, across in corners
        if 0 <= down < plane.shape[0] and 0 <= across < plane.shape[1]
    )


def grid_sample(_, x, grid):
    """The grid's pairs are x and y, from -1 to 1 between the plane's outer edges."""
    planes, points = x.centred[0], np.float64(grid.reals[0])
    steps = np.zeros((len(planes), *points.shape[:2]), object)
    for channel, *at in np.ndindex(steps.shape):
        row, column = ((points[*at][::-1] + 1) * planes.shape[1:] - 1) / 2
        steps[channel, *at] = half_up(between_pixels(planes[channel], row, column))
    return store(steps[None], x.format)


def deformable_convolution(site, x, offsets, weights, bias):
    """3x3, without padding. The offsets are a row's and a column's for each tap."""
    kernels = np.float64(constant(replace(site, asymmetric=False), weights).reals)
    planes, shifts = np.float64(x.reals[0]), np.float64(offsets.reals[0])
    totals = np.zeros((len(kernels), *shifts.shape[1:])) + bias[:, None, None]
    for channel, tap, row, column in np.ndindex(len(planes), 9, *shifts.shape[1:]):
        down, across = divmod(tap, 3)
        at = shifts[2 * tap : 2 * tap + 2, row, column] + (row + down, column + across)
        seen = between_pixels(planes[channel], *at)
        totals[:, row, column] += kernels[:, channel, down, across] * seen
    return store(each(half_up, totals[None] / site.wanted.scale), site.wanted)


def scatter(site, data, updates, places, combine):
    """`places` has, for each element of the updates in order, its position in the data."""
    reals = np.float64(data.reals)
    for place, update in zip(places, np.float64(updates.reals).ravel(), strict=True):
        reals[place] = combine(reals[place], update)
    return store(each(half_up, reals / site.wanted.scale), site.wanted)


def top(x, count):
    """Return the greatest of each row and their positions. The earlier wins a tie."""
    rows = x.integers.reshape(-1, x.integers.shape[-1]).tolist()
    ranked = [sorted((-number, at) for at, number in enumerate(row))[:count] for row in rows]
    pairs = np.reshape(ranked, (*x.integers.shape[:-1], count, 2))
    return Tensor(-pairs[..., 0], x.format), pairs[..., 1]
