"""Pooling over windows and over whole planes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xdl.ir import Method, Node
from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators.checks import (
    contents,
    depends_on_data,
    integers,
    require,
    require_choice,
    require_count,
    require_float,
    require_indices,
    require_integers,
    require_numbers,
    require_shape,
)
from xdl_cpu.operators.integer import centred, finish
from xdl_cpu.operators.windows import (
    Window,
    channels_last,
    from_channels_last,
    join_shape,
    per_axis,
    split_shape,
)


def _resolve_window(x: TensorType, *, layout: str = "NCHW", **attributes: Any) -> dict[str, Any]:
    require(attributes.get("kernel_shape"), "it has no kernel_shape")
    window = Window.of(split_shape(x.shape, layout)[2], attributes)
    pads = zip(window.before + window.after, window.extents * 2, strict=True)
    require(all(pad < extent for pad, extent in pads), "a pad is as wide as its window")
    return {"layout": layout, "ceil_mode": int(window.ceil_mode), **window.attributes()}


def _resolve_average(x: TensorType, *, count_include_pad: int = 0, **rest: Any) -> dict[str, Any]:
    require_float(x)
    resolved = _resolve_window(x, **rest)
    if count_include_pad and resolved["ceil_mode"] and max(resolved["dilations"]) > 1:
        window = Window.of(split_shape(x.shape, resolved["layout"])[2], resolved)
        # ONNX's own tests count what overhangs here, and ONNX Runtime does not.
        is_whole = window.counts(include_pad=True).min() == math.prod(window.kernel)
        require(is_whole, "runtimes disagree on count_include_pad with dilations and ceil_mode")
    return {**resolved, "count_include_pad": int(bool(count_include_pad))}


def _window_shape(x: TensorType, *, layout: str, **attributes: Any) -> TensorType:
    require_numbers(x)
    batch, channels, sizes = split_shape(x.shape, layout)
    outputs = Window.of(sizes, attributes).outputs
    return TensorType(join_shape(batch, channels, outputs, layout), x.dtype)


def _resolve_global(x: TensorType, *, layout: str = "NCHW") -> dict[str, Any]:
    return {"layout": layout}


def _global_shape(x: TensorType, *, layout: str) -> TensorType:
    require_float(x)
    batch, channels, sizes = split_shape(x.shape, layout)
    require(min(sizes) > 0, "its plane is empty")
    return TensorType(join_shape(batch, channels, [1] * len(sizes), layout), x.dtype)


def _window_sums(
    x: Array, *, layout: str, count_include_pad: int, **attributes: Any
) -> tuple[Array, Array]:
    """Return each window's sum, and how many elements it averages."""
    x = channels_last(x, layout)
    window = Window.of(x.shape[1:-1], attributes)
    total = functools.reduce(np.add, (seen for _, seen in window.taps(x, 0)))
    counts = np.maximum(window.counts(bool(count_include_pad)), 1)[None, ..., None]
    return from_channels_last(total, layout), from_channels_last(counts, layout)


def _integer_average(node: Node, inputs: Sequence[Array | None]) -> Array | None:
    if node.arithmetic.method is Method.RAW:
        total, counts = _window_sums(np.asarray(inputs[0], np.int64), **node.attributes)
        return node.arithmetic.rounding.apply(total / counts).astype(node.outputs[0].static_dtype)
    if node.arithmetic.output is None:
        return None
    total, _ = _window_sums(centred(node, inputs, 0), **node.attributes)
    return finish(node, total, node.arithmetic.output)


def _plane_axes(rank: int, layout: str) -> tuple[int, ...]:
    return tuple(range(2, rank) if layout == "NCHW" else range(1, rank - 1))


def _integer_global_average(node: Node, inputs: Sequence[Array | None]) -> Array | None:
    if node.arithmetic.output is None:
        return None
    x = centred(node, inputs, 0)
    total = x.sum(_plane_axes(x.ndim, node.attributes["layout"]), keepdims=True)
    return finish(node, total, node.arithmetic.output)


@operator("MaxPool", resolve=_resolve_window, shape=_window_shape, moves_data=True)
def max_pool(x: Array, *, layout: str, **attributes: Any) -> Array:
    x = channels_last(x, layout)
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    taps = Window.of(x.shape[1:-1], attributes).taps(x, lowest)
    return from_channels_last(functools.reduce(np.maximum, (seen for _, seen in taps)), layout)


@operator("AveragePool", resolve=_resolve_average, shape=_window_shape, integer=_integer_average)
def average_pool(x: Array, **attributes: Any) -> Array:
    total, counts = _window_sums(x.astype(np.float64), **attributes)
    return np.asarray(total / counts, x.dtype)


@operator(
    "GlobalAveragePool",
    resolve=_resolve_global,
    shape=_global_shape,
    integer=_integer_global_average,
)
def global_average_pool(x: Array, *, layout: str) -> Array:
    return np.asarray(x.mean(_plane_axes(x.ndim, layout), np.float64, keepdims=True), x.dtype)


@operator("GlobalMaxPool", resolve=_resolve_global, shape=_global_shape)
def global_max_pool(x: Array, *, layout: str) -> Array:
    return np.asarray(x.max(_plane_axes(x.ndim, layout), keepdims=True))


def _resolve_norm(x: TensorType, *, p: int = 2, **rest: Any) -> dict[str, Any]:
    require_float(x)
    require_count(p, "p")
    return {**_resolve_window(x, **rest), "p": p}


@operator("LpPool", resolve=_resolve_norm, shape=_window_shape)
def lp_pool(x: Array, *, p: int, **attributes: Any) -> Array:
    total, _ = _window_sums(np.abs(x, dtype=np.float64) ** p, count_include_pad=0, **attributes)
    return np.asarray(total ** (1 / p), x.dtype)


def _global_norm_shape(x: TensorType, *, p: int = 2, layout: str = "NCHW") -> TensorType:
    require_count(p, "p")
    return _global_shape(x, layout=layout)


@operator("GlobalLpPool", shape=_global_norm_shape)
def global_lp_pool(x: Array, *, p: int = 2, layout: str = "NCHW") -> Array:
    total = (np.abs(x, dtype=np.float64) ** p).sum(_plane_axes(x.ndim, layout), keepdims=True)
    return np.asarray(total ** (1 / p), x.dtype)


def _resolve_indices(x: TensorType, *, storage_order: int = 0, **rest: Any) -> dict[str, Any]:
    require_choice(storage_order, (0, 1), "storage_order")
    require_choice(rest.get("layout", "NCHW"), ("NCHW",), "layout")
    return {**_resolve_window(x, **rest), "storage_order": storage_order}


def _indices_shape(x: TensorType, **attributes: Any) -> TensorType:
    return TensorType(_window_shape(x, **attributes).shape, np.dtype(np.int64))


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
