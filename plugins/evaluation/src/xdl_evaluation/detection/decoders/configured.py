"""Outputs as the `postprocess` section of TI's `param.yaml` or model config describes them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from xdl import InputError
from xdl.plugin import Array
from xdl_evaluation.detection.boxes import Detections, corners
from xdl_evaluation.detection.decoders.base import Decoder, MisfitError, Outputs, listed

KEYS = ("formatter", "shuffle_indices", "reshape_list", "normalized_detections")
"""A section with none of these says nothing of boxes."""

_SWAP_AXES = ((0, 1, 2, 3), (1, 0, 3, 2))
_MOVES = {
    "DetectionYXYX2XYXY": _SWAP_AXES,
    "DetectionXYXY2YXYX": _SWAP_AXES,
    "DetectionBoxSL2BoxLS": ((4, 5), (5, 4)),
    "Yolov4DetectionBoxSL2BoxLS": ((0, 1, 2, 3, 4), (1, 2, 3, 4, 0)),
}
"""The columns that a formatter writes, and those that it reads."""
_FROM_SIZES = "DetectionXYWH2XYXY"
_FROM_CENTRES = "DetectionXYWH2XYXYCenterXY"


class Configured(Decoder):
    """Joins the first three outputs into rows of left, top, right, bottom, label and score."""

    name = "config"
    expects = "what the config's postprocess makes rows of box, label and score from"

    def __init__(self, postprocess: Mapping[str, Any]) -> None:
        self._section = postprocess
        formatter = postprocess.get("formatter") or {}
        if not isinstance(formatter, Mapping):
            formatter = {"name": formatter}
        self._formatter = str(formatter.get("name") or formatter.get("type") or "")
        self._moves: Any = _MOVES.get(self._formatter, ((), ()))
        if "src_indices" in formatter:
            self._moves = (formatter.get("dst_indices"), formatter["src_indices"])
        elif self._formatter not in ("", _FROM_SIZES, _FROM_CENTRES, *_MOVES):
            cause = f"The config's formatter '{self._formatter}' is not known"
            raise InputError(cause, "Name the layout with --decoder.")

    def decode(self, outputs: Outputs, min_score: float) -> Detections:
        try:
            table = self._join(list(outputs.arrays.values()))
            written, read = map(list, self._moves)
            table[:, written] = table[:, read]
            boxes, labels, scores = table[:, :4], table[:, 4], table[:, 5]
        except (ValueError, IndexError, TypeError) as error:
            raise MisfitError from error
        if self._formatter == _FROM_SIZES:
            boxes[:, 2:] += boxes[:, :2]
        is_normalised = self._section.get("normalized_detections")
        if self._formatter == _FROM_CENTRES:
            boxes = corners(boxes[:, :2], boxes[:, 2:]) * outputs.extent
        elif is_normalised is None:
            boxes = outputs.in_pixels(boxes)
        elif is_normalised:
            boxes = boxes * outputs.extent
        return listed(boxes, scores, labels)

    def _join(self, arrays: list[Array]) -> Array:
        if self._section.get("logits_bbox_to_bbox_ls"):
            arrays = _from_logits(*arrays[:2])
        if shapes := self._section.get("reshape_list"):
            arrays = [array.reshape(shape) for array, shape in zip(arrays, shapes, strict=False)]
        if order := self._section.get("shuffle_indices"):
            arrays = [arrays[position] for position in order]
        first, *others = arrays[:3]
        if not first.size:
            return np.zeros((0, 6))
        count = first.size // first.shape[-1]
        table = np.hstack([array.reshape(count, -1) for array in (first, *others)], dtype=float)
        if (ignored := self._section.get("ignore_index")) is not None:
            table = np.delete(table, ignored, axis=1)
        return table


def _from_logits(logits: Array, boxes: Array) -> list[Array]:
    """DETR's outputs. Its last class is "no object"."""
    logits = logits.reshape(-1, logits.shape[-1])
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    scores = (powers / powers.sum(axis=1, keepdims=True))[:, :-1]
    return [boxes.reshape(-1, 4), scores.argmax(axis=1), scores.max(axis=1)]
