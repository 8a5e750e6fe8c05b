"""MediaPipe's max pool with positions and its inverse, one tap of the window at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xdl_tflite.decompositions.terms import Term, whole
from xdl_tflite.operators.mediapipe import POSITION_OFFSET, padding


def _max_pool(
    x: Term, *, kernel_shape: Sequence[int], strides: Sequence[int], same: int
) -> list[Term]:
    axes = list(zip(x.shape[1:3], kernel_shape, strides, strict=True))
    pads = [padding(size, -(-size // step), taps, step) for size, taps, step in axes]
    (top, bottom), (left, right) = pads if same else [(0, 0)] * 2
    padded = x.apply("Pad", whole([0, top, left, 0, 0, bottom, right, 0]), -np.inf)
    sizes = x.shape[1] + top + bottom, x.shape[2] + left + right
    maxima, positions = x.like(np.finfo(np.float32).min), x.like(0)
    for number, tap in enumerate(np.ndindex(*kernel_shape)):
        values = padded
        for axis, start in enumerate(tap):
            end = start + sizes[axis] - kernel_shape[axis] + 1
            values = values.part(axis + 1, start, end, strides[axis])
        is_better = values > maxima
        maxima, positions = is_better.where(values, maxima), is_better.where(number, positions)
    return [maxima, positions + POSITION_OFFSET]


def _max_unpool(
    x: Term, positions: Term, *, kernel_shape: Sequence[int], strides: Sequence[int]
) -> Term:
    if tuple(kernel_shape) != tuple(strides):
        raise ValueError("has windows that overlap or leave gaps")
    (batch, height, width, channels), (rows, columns) = x.shape, kernel_shape
    spread = (batch, height, 1, width, 1, channels)
    taps = np.arange(rows * columns).reshape(rows, 1, columns, 1)
    is_there = positions.astype(np.int32).reshape(*spread).equals(taps)
    return is_there.where(x.reshape(*spread), 0).reshape(batch, height * rows, -1, channels)


FORMS: dict[str, Callable[..., Any]] = {
    "MaxPoolWithPositions": _max_pool,
    "MaxUnpoolByPositions": _max_unpool,
}
