"""TensorFlow's non-maximum suppression for one class, hard and soft."""

from __future__ import annotations

import heapq
from dataclasses import dataclass, field

import numpy as np

from xdl.plugin import Array, TensorType, operator
from xdl_tflite.operators.detection import intersection_over_union
from xdl_tflite.operators.rules import require, whole_number


@dataclass(order=True, slots=True)
class _Candidate:
    """Only scores are compared, so that the heap breaks ties as LiteRT's does."""

    negated_score: float
    index: int = field(compare=False)
    compared: int = field(default=0, compare=False)
    """How many of the selected boxes have already lowered its score."""


def _shape(
    boxes: TensorType, scores: TensorType, limit: TensorType, *thresholds: TensorType
) -> list[TensorType] | None:
    require(scores.ndim == 1 and boxes.shape == (*scores.shape, 4), "it needs a score for each box")
    are_floats = all(each.dtype == np.float32 for each in (boxes, scores, *thresholds))
    require(are_floats, "its boxes, scores and thresholds must be float32")
    if limit.data is None:
        return None
    count, whole = whole_number(limit.data, "limit"), np.dtype(np.int32)
    require(count >= 0, f"its limit is {count}")
    return [TensorType((count,), whole), scores.with_shape([count]), TensorType((), whole)]


@operator("SoftSuppression", domain="tflite", shape=_shape)
def soft_suppression(
    boxes: Array, scores: Array, limit: Array, overlap: Array, threshold: Array, sigma: Array
) -> list[Array]:
    """Return the indices and the scores of the boxes kept, padded with zeros, and their count."""
    require(0 <= overlap.item() <= 1, f"its overlap threshold is {overlap.item()}")
    require(sigma.item() >= 0, f"its sigma is {sigma.item()}")
    corners = np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    heap: list[_Candidate] = []
    for index in np.flatnonzero(scores > threshold).tolist():
        heapq.heappush(heap, _Candidate(-float(scores[index]), index))
    kept, kept_scores = np.zeros(limit.item(), np.int32), np.zeros(limit.item(), np.float32)
    count, most = 0, min(len(heap), len(kept))
    while heap and count < most:
        best = heapq.heappop(heap)
        score = before = np.float32(-best.negated_score)
        rivals = corners[kept[best.compared : count]]
        overlaps = intersection_over_union(corners[best.index, None], rivals)[0, ::-1]
        if (overlaps >= overlap).any():
            continue
        if sigma > 0:
            score = np.exp(-0.5 / sigma * overlaps * overlaps).prod(initial=score)
        again = _Candidate(-float(score), best.index, count)
        if score == before:
            kept[count], kept_scores[count] = best.index, score
            count += 1
        # A selected box goes back too, as in LiteRT, until its overlap with itself removes it.
        if score > threshold:
            heapq.heappush(heap, again)
    return [kept, kept_scores, np.array(count, np.int32)]
