"""Models that score a box for every anchor or cell, outside the YOLO families."""

from __future__ import annotations

import itertools

import numpy as np

from xdl.plugin import Array
from xdl_evaluation.detection.boxes import Detections, corners
from xdl_evaluation.detection.decoders.base import (
    Decoder,
    MisfitError,
    Numbering,
    Outputs,
    are_probabilities,
    cells,
    of_best_class,
    of_every_class,
    sigmoid,
    sum_to_one,
    without_batch,
)

_FASTESTDET_STRIDE = 16


class BoxesScores(Decoder):
    """UltraFace and the SSDs like it. Where the scores are a softmax, class 0 is background."""

    name = "boxes-scores"
    expects = "boxes Nx4 (left, top, right, bottom) and scores NxC"
    nms_iou = 0.45

    def decode(self, outputs: Outputs, min_score: float) -> Detections:
        boxes, scores = self._find(outputs)
        first = int(sum_to_one(scores))
        return of_every_class(outputs.in_pixels(boxes), scores[:, first:], min_score, first)

    def is_evident(self, outputs: Outputs) -> bool:
        boxes, scores = self._find(outputs)
        # Offsets from anchors have the same shape, but no order among their numbers.
        has_corners = (boxes[:, 2:] >= boxes[:, :2]).all(axis=1).sum() >= 0.95 * len(boxes)
        return bool(has_corners) and are_probabilities(scores)

    def numbering(self, outputs: Outputs) -> Numbering:
        _, scores = self._find(outputs)
        first = int(sum_to_one(scores))
        return Numbering(scores.shape[1] - first, first)

    def _find(self, outputs: Outputs) -> tuple[Array, Array]:
        if len(outputs.arrays) != 2:
            raise MisfitError
        # With four classes the shapes are the same, so names and sums go first.
        arrays = outputs.arrays
        names = sorted(
            arrays, key=lambda name: ("box" not in name.lower(), -_unlike_softmax(arrays[name]))
        )
        for boxes, scores in itertools.permutations(arrays[name] for name in names):
            scores = without_batch(scores, 2)
            if boxes.shape[-1:] != (4,) or scores.ndim != 2 or not scores.size:
                continue
            for table in (scores, scores.T):
                if boxes.size == 4 * len(table):
                    return boxes.reshape(-1, 4), table
        raise MisfitError


def _unlike_softmax(array: Array) -> float:
    return float(np.abs(np.atleast_1d(array).sum(axis=-1) - 1).sum())


class FastestDet(Decoder):
    """One map without anchors, whose class channels are a softmax."""

    name = "fastestdet"
    expects = "one map (5+C)xHxW of objectness, box and classes"
    nms_iou = 0.45

    def decode(self, outputs: Outputs, min_score: float) -> Detections:
        table, rows, columns = self._find(outputs)
        centres = (cells(rows, columns) + np.tanh(table[:, 1:3])) / (columns, rows)
        boxes = corners(centres, sigmoid(table[:, 3:5])) * outputs.extent
        best = of_best_class(boxes, table[:, 5:])
        scores = np.maximum(table[:, 0], 0) ** 0.6 * np.maximum(best.scores, 0) ** 0.4
        return Detections(boxes, scores, best.classes)

    def is_evident(self, outputs: Outputs) -> bool:
        table, _, _ = self._find(outputs)
        # All of a segmenter's channels are probabilities, or none. In 8 bits, no sum is sure.
        has_scores = are_probabilities(table[:, 0]) and are_probabilities(table[:, 5:])
        return has_scores and bool(table[:, 1:5].min() < -0.5)

    def numbering(self, outputs: Outputs) -> Numbering:
        return Numbering(self._find(outputs)[0].shape[1] - 5)

    def _find(self, outputs: Outputs) -> tuple[Array, int, int]:
        head = without_batch(next(iter(outputs.arrays.values())), 3)
        if len(outputs.arrays) != 1 or head.ndim != 3:
            raise MisfitError
        grid = (outputs.height // _FASTESTDET_STRIDE, outputs.width // _FASTESTDET_STRIDE)
        if head.shape[1:] == grid or head.shape[:2] != grid:
            head = np.moveaxis(head, 0, -1)
        rows, columns, channels = head.shape
        if channels < 6:
            raise MisfitError
        return head.reshape(-1, channels), rows, columns
