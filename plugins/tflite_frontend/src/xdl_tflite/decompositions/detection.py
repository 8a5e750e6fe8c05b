"""Suppression by ONNX's NonMaxSuppression. What it keeps is padded, so all sizes stay fixed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from xdl_tflite.decompositions.terms import Term, whole
from xdl_tflite.operators.detection import Options


def _below(number: Any) -> Any:
    """ONNX compares by "greater" where TFLite has "at least"."""
    return np.nextafter(np.float32(number), np.float32(-np.inf))


def _suppress(boxes: Term, scores: Term, limit: int, overlap: float, floor: Any) -> list[Term]:
    """Return the classes and the boxes that remain, class by class and best first."""
    operands = scores, whole([limit]), [min(overlap, 1)], [floor]
    kept = boxes.reshape(1, -1, 4).apply("NonMaxSuppression", *operands).typed(np.int64)
    return [kept.take(column, axis=1) for column in (1, 2)]


def _padded(vector: Term, count: int, filler: float = 0) -> Term:
    return vector.apply("Concat", np.full(count, filler), axis=0)


def _first(vector: Term, count: int) -> Term:
    return _padded(vector, count).part(0, 0, count).reshape(count)


def _best(scores: Term, count: int) -> list[Term]:
    """Of equal scores, TopK takes the first."""
    values, places = scores.several("TopK", 2, whole([count]), axis=-1)
    return [values, places.typed(np.int64)]


def _decode(encodings: Term, anchors: Term, options: Options) -> Term:
    scales = [options.y_scale, options.x_scale, options.h_scale, options.w_scale]
    offsets, sizes = encodings.take(0).part(1, 0, 4) / scales, anchors.part(1, 2)
    centres = offsets.part(1, 0, 2) * sizes + anchors.part(1, 0, 2)
    halves = offsets.part(1, 2).apply("Exp") * 0.5 * sizes
    return (centres - halves).apply("Concat", centres + halves, axis=1)


def _post_process(encodings: Term, scores: Term, anchors: Term, **attributes: Any) -> list[Term]:
    options = Options.resolved(attributes)
    most, slots = options.max_detections, options.max_classes_per_detection
    boxes, table = _decode(encodings, anchors, options), scores.part(2, -options.num_classes)
    thresholds = options.nms_iou_threshold, _below(options.nms_score_threshold)
    if options.use_regular_nms:
        limit = min(options.detections_per_class, most)
        classes, kept = _suppress(boxes, table.transpose(0, 2, 1), limit, *thresholds)
        found = table.reshape(-1).take(kept * options.num_classes + classes)
        confidences, order = _best(_padded(found, most, -np.inf), most)
        chosen, labels = (_padded(each, most).take(order) for each in (kept, classes))
        places = np.arange(options.rows)
        owners, is_used = places, places < most
    else:
        _, kept = _suppress(boxes, table.reduce("Max", 2).reshape(1, 1, -1), most, *thresholds)
        chosen, ranked = _first(kept, most), min(slots, options.num_classes)
        confidences, labels = _best(table.take(0).take(chosen), ranked)
        owners, ranks = np.divmod(np.arange(options.rows), slots)
        places, is_used = owners * ranked + ranks, ranks < ranked
    count = kept.sizes().astype(np.float32).apply("Min", most).reshape(1)
    is_filled = (count > np.where(is_used, owners, most)).reshape(1, -1)
    places, owners = (np.where(is_used, each, 0)[None] for each in (places, owners))
    return [
        is_filled.reshape(1, -1, 1).where(boxes.take(chosen.take(owners)), 0),
        is_filled.where(labels.reshape(-1).take(places).astype(np.float32), 0),
        is_filled.where(confidences.reshape(-1).take(places), 0),
        count,
    ]


def _hard_suppression(
    boxes: Term, scores: Term, limit: Term, overlap: Term, threshold: Term, sigma: Term
) -> list[Term]:
    if sigma.contents("sigma").item() > 0:
        raise ValueError("lowers the scores of boxes that overlap, which ONNX's suppression cannot")
    most, least_overlap = limit.contents("limit").item(), overlap.contents("threshold").item()
    if least_overlap <= 0:
        raise ValueError("suppresses boxes that do not even touch")
    floor = threshold.contents("threshold").item()
    _, kept = _suppress(boxes, scores.reshape(1, 1, -1), most, _below(least_overlap), floor)
    count = kept.sizes().astype(np.int32).reshape()
    return [_first(kept, most).astype(np.int32), _first(scores.take(kept), most), count]


FORMS: dict[str, Callable[..., Any]] = {
    "DetectionPostProcess": _post_process,
    "SoftSuppression": _hard_suppression,
}
