"""COCO's average precision from each image's matches, with any weight for each image.

With weights of one this is pycocotools' `accumulate`. That would have to hold every image's
working in memory, and to run again for each resample of a bootstrap.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xdl.plugin import Array
from xdl_evaluation.detection.matching import OVERLAPS, RECALLS, Matches


class Curves:
    """One precision-recall curve for each overlap and category, for objects of one size."""

    def __init__(self, images: Sequence[Matches], size: int = 0) -> None:
        objects, owners = _join([image.objects for image in images])
        counted = objects["counts"][:, size]
        self.categories, self._object_category = np.unique(
            objects["category"][counted], return_inverse=True
        )
        self._object_image = owners[counted]

        found, owners = _join([image.detections for image in images])
        order = np.lexsort((-found["score"], found["category"]))
        order = order[np.isin(found["category"][order], self.categories)]
        found, self._image = found[order], owners[order]
        category = np.searchsorted(self.categories, found["category"])

        # Precision only matters where a detection is right. Those are the curves' points,
        # and all the curves lie end to end, so that no step needs a loop.
        overlap, self._point = _set_bits(found["right"][:, size])
        self._category = category[self._point]
        self._curve = overlap * len(self.categories) + self._category
        self._curve_start = np.searchsorted(self._curve, self._curve)
        self._category_start = np.searchsorted(category, self._category)
        ignored_at, self._ignored = _set_bits(found["ignored"][:, size])
        keys, base = ignored_at * len(found) + self._ignored, overlap * len(found)
        self._ignored_start = np.searchsorted(keys, base + self._category_start)
        self._ignored_end = np.searchsorted(keys, base + self._point)

    def average_precision(self, weights: Array) -> Array:
        """Return AP from 0 to 1, by overlap and category. NaN for a category with no object."""
        shape = (len(OVERLAPS), len(self.categories))
        objects = np.bincount(self._object_category, weights[self._object_image], shape[1])
        weight = weights[self._image]
        seen, ignored, right = map(
            _sums_before, (weight, weight[self._ignored], weight[self._point])
        )
        hits = right[1:] - right[self._curve_start]
        tried = seen[self._point + 1] - seen[self._category_start]
        tried -= ignored[self._ignored_end] - ignored[self._ignored_start]
        # Each curve is lowered below the one before, so that a running maximum stays inside it.
        lowered = hits / np.maximum(tried, 1) - 2 * self._curve
        best_from_here = np.maximum.accumulate(lowered[::-1])[::-1] + 2 * self._curve
        # A point's precision stands for the levels of recall that it is the first to reach.
        reached = np.searchsorted(RECALLS, hits / np.maximum(objects[self._category], 1), "right")
        is_start = self._curve_start == np.arange(len(reached))
        levels = reached - np.where(is_start, 0, np.roll(reached, 1))
        totals = np.bincount(self._curve, levels * best_from_here, shape[0] * shape[1])
        return np.where(objects > 0, totals.reshape(shape) / len(RECALLS), np.nan)


def _join(tables: Sequence[Array]) -> tuple[Array, Array]:
    """Return the images' rows as one table, and the image of each row."""
    return np.concatenate(tables), np.repeat(np.arange(len(tables)), list(map(len, tables)))


def _set_bits(words: Array) -> tuple[Array, Array]:
    """Return the overlap and the row of each set bit, by overlap and then by row."""
    rows = [np.flatnonzero(words >> bit & 1) for bit in range(len(OVERLAPS))]
    return np.repeat(np.arange(len(rows)), list(map(len, rows))), np.concatenate(rows)


def _sums_before(values: Array) -> Array:
    return np.concatenate([[0], np.cumsum(values)])
