"""Scored boxes, and non-maximum suppression."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from xdl.plugin import Array

MOST_CANDIDATES = 3000
"""How many of the best boxes enter suppression."""
MOST_DETECTIONS = 100
"""How many leave it: COCO's allowance for an image."""
_BLOCK = 128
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


def suppress(candidates: Detections, most_overlap: float) -> Detections:
    """Drop each box whose IoU with a better one of its class is above `most_overlap`."""
    ranked = candidates.best_first().take(slice(MOST_CANDIDATES))
    kept: list[int] = []
    for start in range(0, len(ranked), _BLOCK):
        block = ranked.take(slice(start, start + _BLOCK))
        is_beaten = _clashes(ranked.take(np.array(kept, int)), block, most_overlap).any(axis=0)
        rows = np.flatnonzero(~is_beaten)
        rivals = block.take(rows)
        is_spared, is_alive = ~_clashes(rivals, rivals, most_overlap), np.ones(len(rows), bool)
        for row, rank in enumerate((start + rows).tolist()):
            if is_alive[row]:
                kept.append(rank)
                is_alive &= is_spared[row]
        if len(kept) >= MOST_DETECTIONS:
            break
    return ranked.take(np.array(kept[:MOST_DETECTIONS], int))


def _clashes(first: Detections, second: Detections, most_overlap: float) -> Array:
    """Tell for each pair whether it is of one class, and overlaps too much."""
    one, other = first.boxes.T.copy()[:, :, None], second.boxes.T.copy()[:, None]
    sides = np.maximum(np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2]), 0)
    shared = sides[0] * sides[1]
    areas = [(box[2] - box[0]) * (box[3] - box[1]) for box in (one, other)]
    is_close = shared > most_overlap * (areas[0] + areas[1] - shared)
    return np.asarray(is_close & (first.classes[:, None] == second.classes))
