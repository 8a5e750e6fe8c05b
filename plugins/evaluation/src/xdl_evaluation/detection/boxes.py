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
_BITS = np.uint64(1) << np.arange(_BLOCK, dtype=np.uint64)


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
    boxes = with_sizes(candidates.boxes[ranks])
    classes = candidates.classes[ranks].astype(np.int32)
    no_crowds = np.zeros(len(ranks), np.uint8)

    def clashes(first: Array, second: Array) -> Array:
        found = mask.iou(boxes.take(first, 0), boxes.take(second, 0), no_crowds[: len(second)])
        # pycocotools' table lies by columns, and mixing the two orders would be slow.
        return np.asarray((most_overlap < found.T) & (classes[second, None] == classes[first]))

    kept: list[int] = []
    for start in range(0, len(ranks), _BLOCK):
        block = np.arange(start, min(start + _BLOCK, len(ranks)))
        if kept:
            block = block[~clashes(np.array(kept), block).any(axis=1)]
        if len(block):
            kept += block[_survivors(clashes(block, block))].tolist()
        if len(kept) >= MOST_DETECTIONS:
            break
    return candidates.take(ranks[kept[:MOST_DETECTIONS]])


def _survivors(clashes: Array) -> list[int]:
    """Return the rows that clash with no earlier survivor. A row's clashes fit in one word."""
    words = (clashes @ _BITS[: len(clashes)]).tolist()
    survivors, beaten = [], 0
    for row, word in enumerate(words):
        if not beaten >> row & 1:
            survivors.append(row)
            beaten |= word
    return survivors
