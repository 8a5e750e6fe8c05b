"""`MultiBoxDetection`, which the SSD models of MXNet's symbolic interface end in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from xdl.ir import format_shape
from xdl.plugin import Array, TensorType, operator
from xdl_mxnet.operators.boxes import best_first, survivors, to_centres, to_corners


def _shape(scores: TensorType, offsets: TensorType, anchors: TensorType, **_: Any) -> TensorType:
    if scores.ndim == 3:
        batch, classes, count = scores.shape
        if classes > 1 and (offsets.shape, anchors.shape) == ((batch, 4 * count), (1, count, 4)):
            return scores.with_shape((batch, count, 6))
    shapes = ", ".join(format_shape(operand.shape) for operand in (scores, offsets, anchors))
    raise ValueError(f"its scores, offsets and anchors do not fit each other: {shapes}")


@operator("MultiBoxDetection", domain="mxnet", shape=_shape)
def multibox_detection(
    scores: Array,
    offsets: Array,
    anchors: Array,
    *,
    clip: bool = True,
    threshold: float = 0.01,
    nms_threshold: float = 0.5,
    force_suppress: bool = False,
    variances: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
    nms_topk: int = -1,
) -> Array:
    """Return rows of class, score and corners. A row whose class is -1 is no detection."""
    priors = to_centres(anchors)
    steps = offsets.reshape(len(scores), -1, 4) * np.array(variances, offsets.dtype)
    centres = steps[..., :2] * priors[..., 2:] + priors[..., :2]
    sizes = np.exp(steps[..., 2:]) * priors[..., 2:]
    corners = to_corners(np.concatenate([centres, sizes], axis=-1))
    objects = scores[:, 1:]
    candidates = np.dstack(
        [objects.argmax(axis=1), objects.max(axis=1), corners.clip(0, 1) if clip else corners]
    ).astype(scores.dtype)
    results = np.full_like(candidates, -1)
    for image, result in zip(candidates, results, strict=True):
        rows = image[image[:, 1] >= threshold]
        if 0 < nms_threshold <= 1:
            best = rows[best_first(rows[:, 1])[: nms_topk if nms_topk > 0 else None]]
            classes = None if force_suppress else best[:, 0]
            kept = survivors(best[:, 2:], lambda overlaps: overlaps >= nms_threshold, classes)
            # Suppressed rows stay where they are, and lose only their class.
            rows[: len(best)] = best
            rows[:, 0] = -1
            rows[kept, 0] = best[kept, 0]
        result[: len(rows)] = rows
    return results
