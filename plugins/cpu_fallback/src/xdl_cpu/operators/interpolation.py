"""Reading a tensor between its elements, which Resize, GridSample and DeformConv share."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from xdl.plugin import Array

# Positions are clipped to this, which is outside any tensor and still a valid integer.
_FAR = 2.0**31


@dataclass(frozen=True)
class Filter:
    """The weight of a neighbour by its distance, which is zero from `radius` on."""

    radius: int
    weight: Callable[[Array], Array]

    def taps(self, positions: Array, zoom: float = 1.0) -> list[tuple[Array, Array]]:
        """Return each neighbour's index and weight. A zoom below one widens the filter."""
        lower, reach = np.floor(positions), math.ceil(self.radius / zoom)
        index, fraction = lower.astype(np.intp), positions - lower
        return [
            (index + offset, self.weight(np.abs(fraction - offset) * zoom))
            for offset in range(1 - reach, reach + 1)
        ]


LINEAR = Filter(1, lambda distance: np.maximum(1 - distance, 0))


def cubic(a: float = -0.75) -> Filter:
    """Return Keys' cubic convolution filter."""

    def weight(distance: Array) -> Array:
        near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
        far = a * (((distance - 5) * distance + 8) * distance - 4)
        return np.where(distance <= 1, near, np.where(distance < 2, far, 0))

    return Filter(2, weight)


def reflect(index: Array, size: int, repeats_edge: bool) -> Array:
    """Fold indices back into an axis, as between two mirrors."""
    period = max(2 * size if repeats_edge else 2 * size - 2, 1)
    index = index % period
    return np.where(index < size, index, period - repeats_edge - index)


def clamp(index: Array, size: int) -> Array:
    return np.asarray(index.clip(0, size - 1))


def sample(
    x: Array,
    positions: Sequence[Array],
    kernel: Filter | None,
    fold: Callable[[Array, int], Array] | None = None,
) -> Array:
    """Read (batch, channels, *plane) at positions, one (batch, points) array for each axis.

    Without a kernel, the nearest element is read. `fold` brings an index back into its axis, and
    without it the outside is zero. The result is (batch, points, channels).
    """
    pixels, margin = np.moveaxis(x, 1, -1), int(fold is None)
    if margin:
        pixels = np.pad(pixels, [(0, 0), *[(1, 1)] * len(positions), (0, 0)])
    plane = pixels.shape[1:-1]
    table = pixels.reshape(len(x) * math.prod(plane), x.shape[1])
    axes = []
    for axis, position in enumerate(positions):
        position = np.nan_to_num(position, nan=-_FAR).clip(-_FAR, _FAR)
        nearest = np.rint(position).astype(np.intp), np.ones((), position.dtype)
        stride = math.prod(plane[axis + 1 :])
        axes.append(
            [
                ((fold or clamp)(index + margin, plane[axis]) * stride, weight)
                for index, weight in (kernel.taps(position) if kernel else [nearest])
            ]
        )
    starts = np.arange(len(x))[:, None] * math.prod(plane)
    total = np.zeros((), x.dtype)
    for corner in itertools.product(*axes):
        offsets, weights = zip(*corner, strict=True)
        seen = table.take(sum(offsets, starts), 0)
        total = total + seen * np.asarray(math.prod(weights))[..., None] if kernel else seen
    return total


def saturating_cast(x: Array, dtype: np.dtype[np.generic]) -> Array:
    """Return interpolated values in the type that they came from. A cubic may overshoot it."""
    if dtype.kind in "iu" and x.dtype.kind == "f":
        limits = np.iinfo(dtype.name)
        x = np.rint(x).clip(limits.min, limits.max)
    return x.astype(dtype, copy=False)
