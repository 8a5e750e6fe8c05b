"""Greedy non-maximum suppression, which the detection operators share."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from xdl.plugin import Array


def best_first(scores: Array) -> Array:
    """Return the positions by falling score. Equal scores keep their order."""
    return np.argsort(-scores, kind="stable")


def survivors(
    corners: Array,
    is_too_close: Callable[[Array], Array],
    classes: Array | None = None,
    *,
    pixel: int = 0,
    limit: int | None = None,
) -> Array:
    """Return the positions of the boxes that no earlier survivor of their class overlaps.

    `is_too_close` judges intersections over unions. `pixel` is 1 where a box includes its far edge.
    """
    low, high = corners[:, :2], corners[:, 2:]
    areas = np.maximum(high - low + pixel, 0).prod(axis=1)
    kept: list[int] = []
    waiting = np.arange(len(corners))
    while waiting.size and len(kept) != limit:
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        sides = np.minimum(high[best], high[waiting]) - np.maximum(low[best], low[waiting])
        shared = np.maximum(sides + pixel, 0).prod(axis=1)
        with np.errstate(all="ignore"):
            suppressed = is_too_close(shared / (areas[best] + areas[waiting] - shared))
        if classes is not None:
            suppressed &= classes[waiting] == classes[best]
        waiting = waiting[~suppressed]
    return np.array(kept, np.intp)


def to_corners(boxes: Array) -> Array:
    """Turn rows of centre and size into rows of two corners."""
    centres, halves = boxes[..., :2], boxes[..., 2:] / 2
    return np.concatenate([centres - halves, centres + halves], axis=-1)


def to_centres(boxes: Array) -> Array:
    """Turn rows of two corners into rows of centre and size."""
    low, high = boxes[..., :2], boxes[..., 2:]
    return np.concatenate([(low + high) / 2, high - low], axis=-1)
