"""What a decoder is, and the arithmetic that several share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from xdl.plugin import Array
from xdl_evaluation.detection.boxes import Detections

# Boxes in fractions of the input overhang it, and a few of a YOLO's grow to several times its side.
_LARGE_FRACTION = 2
_LARGEST_FRACTION = 16
_ROUNDING = 0.1
"""How far past its range quantization may carry a probability."""


class MisfitError(Exception):
    """The outputs do not have a decoder's layout."""


@dataclass(frozen=True)
class Outputs:
    """A model's outputs for one picture."""

    arrays: Mapping[str, Array]
    """In the model's order, as real numbers."""
    height: int
    """Of the model's input."""
    width: int

    @property
    def extent(self) -> Array:
        """What turns a box in fractions of the input into one in its pixels."""
        return np.array([self.width, self.height] * 2, np.float64)

    def in_pixels(self, boxes: Array) -> Array:
        """Return boxes in pixels of the input, whether they come so or as fractions of it."""
        return boxes * self.extent if are_fractions(boxes) else boxes.astype(np.float64)


@dataclass(frozen=True)
class Numbering:
    """How a model numbers its classes."""

    count: int | None = None
    """Without the background. None if only the classes that were found come out."""
    first: int = 0
    has_gaps: bool = False
    """Whether its makers' COCO models keep the ten unused ids, and so count to 90."""


class Decoder(ABC):
    """One layout of a detector's outputs."""

    name: str
    expects: str
    """The layout, for an error."""
    nms_iou: float | None = None
    """The overlap that its makers suppress when they score it. None if the model suppresses."""

    @abstractmethod
    def decode(self, outputs: Outputs, min_score: float) -> Detections:
        """Return boxes in pixels of the input, or raise `MisfitError`. Weak ones may be omitted."""

    def is_evident(self, outputs: Outputs) -> bool:
        """Tell whether outputs can be taken for this layout unasked. May raise `MisfitError`."""
        return False

    def numbering(self, outputs: Outputs) -> Numbering:
        """Return what the layout tells of the model's classes."""
        return Numbering()


def are_fractions(boxes: Array) -> bool:
    """Tell boxes in fractions of the input from boxes in pixels."""
    numbers = np.abs(boxes[np.isfinite(boxes)])
    if numbers.max(initial=0) > _LARGEST_FRACTION:
        return False
    return bool(np.count_nonzero(numbers > _LARGE_FRACTION) <= np.count_nonzero(numbers) / 4)


def are_probabilities(values: Array) -> bool:
    """Tell whether all values are from 0 to 1."""
    return bool(((values >= -_ROUNDING) & (values <= 1 + _ROUNDING)).all())


def are_whole(values: Array) -> bool:
    """Tell whether all values could be class numbers."""
    return bool((values == np.rint(values)).all())


def sum_to_one(scores: Array) -> bool:
    """Tell whether the rows are a softmax. In 8 bits, small terms vanish and some sums stray."""
    return scores.shape[1] > 1 and bool(np.median(np.abs(scores.sum(axis=1) - 1)) < 0.2)


def sigmoid(logits: Array) -> Array:
    """Return the logistic function, without overflow."""
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


def without_batch(array: Array, rank: int) -> Array:
    """Drop leading axes of one, down to `rank` axes."""
    while array.ndim > rank and len(array) == 1:
        array = array[0]
    return array


def cells(rows: int, columns: int) -> Array:
    """Return the (x, y) of a grid's cells, row by row."""
    return np.indices((rows, columns))[::-1].reshape(2, -1).T


def listed(boxes: Array, scores: Array, classes: Array) -> Detections:
    """Return a list that the model made itself, less the rows that pad it with class -1."""
    numbers = np.rint(np.nan_to_num(classes, nan=-1).clip(-1, 2**30)).astype(np.int64)
    return Detections(boxes, scores.astype(np.float64), numbers).take(numbers >= 0)


def of_every_class(boxes: Array, scores: Array, min_score: float, first: int = 0) -> Detections:
    """Return a box once for each class that scores enough. `scores` has a row for each box."""
    rows, classes = np.nonzero(scores >= min_score)
    return Detections(boxes[rows], scores[rows, classes].astype(np.float64), classes + first)


def of_best_class(boxes: Array, scores: Array) -> Detections:
    """Return each box once."""
    return Detections(boxes, scores.max(axis=1).astype(np.float64), scores.argmax(axis=1))
