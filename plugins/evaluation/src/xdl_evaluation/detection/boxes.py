"""Scored boxes, their overlaps, and non-maximum suppression."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from pycocotools import mask

from xdl.plugin import Array

MOST_CANDIDATES = 3000
"""How many of the best boxes enter suppression."""
MOST_DETECTIONS = 100
"""How many leave it: COCO's allowance for an image."""
_BLOCK = 64
"""How many are compared at once. Most pictures are done after a few blocks."""


@dataclass(frozen=True)
class Detections:
    """The objects found in one picture."""

    boxes: Array
    """One row of left, top, right and bottom for each, in pixels."""
    scores: Array
    classes: Array
    """As the model numbers them."""

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, selection: Array | slice) -> Detections:
        """Return some of them."""
        return Detections(self.boxes[selection], self.scores[selection], self.classes[selection])

    def best_first(self) -> Detections:
        """Return them by falling score. Ties keep their order."""
        return self.take(np.argsort(-self.scores, kind="stable"))


def corners(centres: Array, sizes: Array) -> Array:
    """Return boxes from their centres (x, y) and their sizes (width, height)."""
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)


def with_sizes(boxes: Array) -> Array:
    """Return boxes of corners as COCO has them: left, top, width and height."""
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(np.float64)


def overlaps(boxes: Array, others: Array, crowds: Array | None = None) -> Array:
    """Return the IoU of every pair of boxes with sizes. Of a crowd, the share that lies in it."""
    flags = np.zeros(len(others), np.uint8) if crowds is None else crowds.astype(np.uint8)
    found = mask.iou(np.ascontiguousarray(boxes), np.ascontiguousarray(others), flags)
    return np.reshape(found, (len(boxes), len(others)))


def suppress(candidates: Detections, most_overlap: float) -> Detections:
    """Drop each box whose IoU with a better one of its class is above `most_overlap`."""
    ranks = np.argsort(-candidates.scores, kind="stable")[:MOST_CANDIDATES]
    boxes, classes = with_sizes(candidates.boxes), candidates.classes

    def clashes(first: Array, second: Array) -> Array:
        is_close = overlaps(boxes[first], boxes[second]) > most_overlap
        return np.asarray(is_close & (classes[first, None] == classes[second]))

    kept = ranks[:0]
    for start in range(0, len(ranks), _BLOCK):
        block = ranks[start : start + _BLOCK]
        block = block[~clashes(kept, block).any(axis=0)]
        beats, is_alive = np.triu(clashes(block, block), 1), np.ones(len(block), bool)
        for row in np.flatnonzero(beats.any(axis=1)).tolist():
            if is_alive[row]:
                is_alive[beats[row]] = False
        kept = np.concatenate([kept, block[is_alive]])
        if len(kept) >= MOST_DETECTIONS:
            break
    return candidates.take(kept[:MOST_DETECTIONS])
