"""`box_nms`, which GluonCV's detectors end in."""

from __future__ import annotations

from typing import Any

import numpy as np

from xdl.ir import format_shape
from xdl.plugin import Array, TensorType, operator
from xdl_mxnet.operators.boxes import best_first, survivors, to_centres, to_corners


def _shape(
    rows: TensorType, *, coord_start: int = 2, score_index: int = 1, id_index: int = -1, **_: Any
) -> TensorType:
    needed = max(coord_start + 4, score_index + 1, id_index + 1)
    if rows.ndim < 2 or rows.shape[-1] < needed or min(coord_start, score_index) < 0:
        raise ValueError(f"it needs rows of {needed} numbers, not {format_shape(rows.shape)}")
    return rows.with_shape(rows.shape)


@operator("box_nms", domain="mxnet", shape=_shape)
def box_nms(
    rows: Array,
    *,
    overlap_thresh: float = 0.5,
    valid_thresh: float = 0.0,
    topk: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = -1,
    background_id: int = -1,
    force_suppress: bool = False,
    in_format: str = "corner",
    out_format: str = "corner",
) -> Array:
    """Return the rows that survive, best first, and then rows of -1."""
    if topk == 0 or not rows.size:
        return rows.copy()
    box = slice(coord_start, coord_start + 4)
    images = rows.reshape(-1, *rows.shape[-2:])
    results = np.full_like(images, -1)
    for image, result in zip(images, results, strict=True):
        is_valid = image[:, score_index] > valid_thresh
        if id_index >= 0:
            is_valid &= image[:, id_index] != background_id
        valid = image[is_valid]
        best = valid[best_first(valid[:, score_index])[: topk if topk > 0 else None]]
        corners = best[:, box] if in_format == "corner" else to_corners(best[:, box])
        classes = None if force_suppress or id_index < 0 else np.trunc(best[:, id_index])
        kept = survivors(corners, lambda overlaps: overlaps > overlap_thresh, classes)
        result[: len(kept)] = best[kept]
    if in_format != out_format:
        convert = to_corners if out_format == "corner" else to_centres
        boxes = results[..., box]
        # MXNet takes any box that starts with a negative number for a row of -1.
        results[..., box] = np.where(boxes[..., :1] < 0, boxes, convert(boxes))
    return results.reshape(rows.shape)
