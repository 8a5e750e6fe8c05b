"""Scored boxes, and non-maximum suppression."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from xdl.plugin import Array

MOST_CANDIDATES = 3000
"""How many of the best boxes enter suppression."""
MOST_DETECTIONS = 100
"""How many leave it: COCO's allowance for an image."""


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
    starts, ends = ranked.boxes[:, :2], ranked.boxes[:, 2:]
    areas = np.prod(ends - starts, axis=1)
    is_alive = np.ones(len(ranked), bool)
    kept: list[int] = []
    for best in range(len(ranked)):
        if not is_alive[best]:
            continue
        kept.append(best)
        if len(kept) == MOST_DETECTIONS:
            break
        is_alive[best] = False
        rivals = np.flatnonzero(is_alive & (ranked.classes == ranked.classes[best]))
        if rivals.size:
            sides = np.minimum(ends[rivals], ends[best]) - np.maximum(starts[rivals], starts[best])
            shared = np.maximum(sides[:, 0], 0) * np.maximum(sides[:, 1], 0)
            is_alive[rivals] = shared <= most_overlap * (areas[rivals] + areas[best] - shared)
    return ranked.take(np.array(kept, int))
