"""Where a max pool found its maxima, and putting them back there."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators.checks import (
    contents,
    depends_on_data,
    integers,
    require,
    require_choice,
    require_indices,
    require_integers,
    require_numbers,
    require_shape,
)
from xdl_cpu.operators.pooling import resolve_window, window_shape
from xdl_cpu.operators.windows import (
    Window,
    channels_last,
    from_channels_last,
    per_axis,
    split_shape,
)


def _resolve_indices(x: TensorType, *, storage_order: int = 0, **rest: Any) -> dict[str, Any]:
    require_choice(storage_order, (0, 1), "storage_order")
    require_choice(rest.get("layout", "NCHW"), ("NCHW",), "layout")
    return {**resolve_window(x, **rest), "storage_order": storage_order}


def _indices_shape(x: TensorType, **attributes: Any) -> TensorType:
    return TensorType(window_shape(x, **attributes).shape, np.dtype(np.int64))


@operator("MaxPoolIndices", domain="xdl", resolve=_resolve_indices, shape=_indices_shape)
def max_pool_indices(x: Array, *, layout: str, storage_order: int, **attributes: Any) -> Array:
    """MaxPool's optional output: where in the flattened input each window's first maximum is."""
    batch, channels, sizes = split_shape(x.shape, layout)
    window, plane = Window.of(sizes, attributes), math.prod(sizes)
    places = np.arange(plane, dtype=np.int64).reshape(sizes, order="F" if storage_order else "C")
    best = np.zeros((batch, *window.outputs, channels), x.dtype)
    found = np.full(best.shape, -1, np.int64)
    taps = window.taps(channels_last(x, layout), 0), window.taps(places[None, ..., None], -1)
    for (_, seen), (_, place) in zip(*taps, strict=True):
        is_better = (place >= 0) & ((found < 0) | (seen > best))
        best, found = np.where(is_better, seen, best), np.where(is_better, place, found)
    starts = plane * np.arange(batch * channels).reshape(batch, channels, *[1] * len(sizes))
    return np.asarray(from_channels_last(found, layout) + starts)


def _unpooled_sizes(
    shape: tuple[int, ...], stated: Array | None, attributes: dict[str, Any]
) -> tuple[int, ...]:
    batch, channels, sizes = split_shape(shape, "NCHW")
    require(attributes.get("kernel_shape"), "it has no kernel_shape")
    kernel = per_axis(attributes, "kernel_shape", len(sizes), least=1)
    strides = per_axis(attributes, "strides", len(sizes), least=1)
    pads = per_axis(attributes, "pads", 2 * len(sizes), least=0)
    plane = [
        (size - 1) * strides[axis] + kernel[axis] - sum(pads[axis :: len(sizes)])
        for axis, size in enumerate(sizes)
    ]
    result = (batch, channels, *plane) if stated is None else tuple(integers(stated))
    require(len(result) == len(shape) and min(result) >= 0, f"it cannot unpool to {result}")
    return result


def _unpooled_shape(
    x: TensorType, indices: TensorType, stated: TensorType | None = None, **attributes: Any
) -> TensorType | None:
    require_numbers(x)
    require_integers(indices, "indices")
    require_shape(indices, x.shape, "indices")
    if depends_on_data(stated):
        return None
    return x.with_shape(_unpooled_sizes(x.shape, contents(stated), attributes))


@operator("MaxUnpool", shape=_unpooled_shape)
def max_unpool(x: Array, indices: Array, stated: Array | None = None, **attributes: Any) -> Array:
    result = np.zeros(_unpooled_sizes(x.shape, stated, attributes), x.dtype)
    require_indices(indices, result.size)
    result.put(indices, x)
    return result
