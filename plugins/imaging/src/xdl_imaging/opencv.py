"""OpenCV's INTER_LINEAR and INTER_AREA for uint8 rows, columns and channels, with its rounding.

A model that was trained on these loses accuracy with Pillow's filters, which antialias.
"""

from __future__ import annotations

import functools

import numpy as np

from xdl.plugin import Array
from xdl_imaging.preprocessing import Size

_ONE = 2048  # OpenCV's weights have 11 fractional bits.
_LEAST_OVERLAP = 1e-3

Taps = tuple[Array, Array]
"""For each tap and each output, the index of the source and its weight."""


def resize_linear(pixels: Array, size: Size) -> Array:
    return _blend_pairs(pixels, size, by_area=False)


def resize_area(pixels: Array, size: Size) -> Array:
    height, width, channels = pixels.shape
    if size[0] > height or size[1] > width:
        return _blend_pairs(pixels, size, by_area=True)
    if height % size[0] == 0 and width % size[1] == 0:
        return _average_blocks(pixels, height // size[0], width // size[1])
    # Columns go first, as in OpenCV, since the order of the sums decides their rounding.
    columns = _sum_rows(_transposed(pixels), _area_taps(width, size[1]))
    columns = _transposed(columns.reshape(size[1], height, channels))
    totals = _sum_rows(columns, _area_taps(height, size[0]))
    return np.rint(totals, out=totals).astype(np.uint8).reshape(*size, channels)


def _blend_pairs(pixels: Array, size: Size, by_area: bool) -> Array:
    height, width, channels = pixels.shape
    rows, row_weights = _pair_taps(height, size[0], by_area)
    columns, column_weights = _pair_taps(width, size[1], by_area)
    # Beyond the sides one column has all the weight. Rows keep their two, and so round twice.
    is_beyond = columns[0] == columns[1]
    column_weights = np.where(is_beyond, np.array([[_ONE], [0]], np.int32), column_weights)
    needed, rows = np.unique(rows, return_inverse=True)
    lines = pixels.reshape(height, -1)[needed]
    samples = (columns[:, :, None] * channels + np.arange(channels)).reshape(2, -1)
    weights = np.repeat(column_weights, channels, axis=1)
    across = lines.take(samples[0], axis=1) * weights[0]
    across += lines.take(samples[1], axis=1) * weights[1]
    across >>= 4
    upper, lower = across[rows.reshape(2, -1)]
    for half, half_weights in zip((upper, lower), row_weights, strict=True):
        half *= half_weights[:, None]
        half >>= 16
    upper += lower
    upper += 2
    upper >>= 2
    return np.asarray(upper.astype(np.uint8).reshape(*size, channels))


@functools.lru_cache(maxsize=256)
def _pair_taps(old: int, new: int, by_area: bool) -> Taps:
    outputs, step = np.arange(new), 1 / (new / old)
    if by_area:
        first = np.floor(outputs * step)
        overhang = (outputs + 1 - (first + 1) * (new / old)).astype(np.float32)
        fraction = np.where(overhang <= 0, 0, overhang - np.floor(overhang))
    else:
        centres = ((outputs + 0.5) * step - 0.5).astype(np.float32)
        first = np.floor(centres)
        fraction = centres - first
    sources = np.clip([first, first + 1], 0, old - 1).astype(np.intp)
    return sources, np.rint(np.stack([1 - fraction, fraction]) * _ONE).astype(np.int32)


@functools.lru_cache(maxsize=256)
def _area_taps(old: int, new: int) -> Taps:
    step = 1 / (new / old)
    starts = np.arange(new) * step
    sources = np.floor(starts) + np.arange(int(np.ceil(step)) + 1)[:, None]
    ends = np.minimum(starts + step, old)
    overlaps = np.minimum(sources + 1, ends) - np.maximum(sources, starts)
    weights = np.where(overlaps > _LEAST_OVERLAP, overlaps, 0) / np.minimum(step, old - starts)
    return np.minimum(sources, old - 1).astype(np.intp), weights.astype(np.float32)


def _sum_rows(pixels: Array, taps: Taps) -> Array:
    lines = pixels.reshape(len(pixels), -1)
    totals = np.zeros((taps[0].shape[1], lines.shape[1]), np.float32)
    for sources, weights in zip(*taps, strict=True):
        totals += lines[sources] * weights[:, None]
    return totals


def _transposed(pixels: Array) -> Array:
    """Swap rows and columns. NumPy moves whole pixels much faster than their channels."""
    whole = np.ascontiguousarray(pixels).view(f"V{pixels.shape[2] * pixels.itemsize}")
    return np.ascontiguousarray(whole.transpose(1, 0, 2)).view(pixels.dtype)


def _average_blocks(pixels: Array, rows: int, columns: int) -> Array:
    height, width, channels = pixels.shape
    strips = pixels.reshape(height // rows, rows, width, channels).sum(axis=1, dtype=np.uint32)
    totals = np.asarray(sum(strips[:, first::columns] for first in range(columns)))
    if (rows, columns) == (2, 2):
        return np.asarray((totals + 2) >> 2, np.uint8)
    means = totals.astype(np.float32) * np.float32(1 / (rows * columns))
    return np.asarray(np.rint(means).astype(np.uint8))
