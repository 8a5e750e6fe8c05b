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
    require,
    require_count,
    require_float,
    require_numbers,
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


def _fitted_kernel(sizes: Sequence[int], attributes: dict[str, Any]) -> list[int]:
    """Cut a kernel that exceeds the padded plane by less than a stride down to it.

    Paddle and ONNX Runtime pool once there, so text recognisers run on lines that are too low.
    """
    kernel = list(per_axis(attributes, "kernel_shape", len(sizes), least=1))
    strides = per_axis(attributes, "strides", len(sizes), least=1)
    dilations = per_axis(attributes, "dilations", len(sizes), least=1)
    pads = per_axis(attributes, "pads", 2 * len(sizes), least=0)
    # Ceil mode has that window anyway, and runtimes disagree on a divisor that counts padding.
    is_plain = not (attributes.get("ceil_mode") or attributes.get("count_include_pad"))
    if is_plain and attributes.get("auto_pad", "NOTSET") == "NOTSET":
        for axis, size in enumerate(sizes):
            padded = size + sum(pads[axis :: len(sizes)])
            if size and dilations[axis] == 1 and 0 < kernel[axis] - padded < strides[axis]:
                kernel[axis] = padded
    return kernel


def resolve_window(x: TensorType, *, layout: str = "NCHW", **attributes: Any) -> dict[str, Any]:
    require(attributes.get("kernel_shape"), "it has no kernel_shape")
    sizes = split_shape(x.shape, layout)[2]
    window = Window.of(sizes, {**attributes, "kernel_shape": _fitted_kernel(sizes, attributes)})
    pads = zip(window.before + window.after, window.extents * 2, strict=True)
    require(all(pad < extent for pad, extent in pads), "a pad is as wide as its window")
    return {"layout": layout, "ceil_mode": int(window.ceil_mode), **window.attributes()}


def _resolve_average(x: TensorType, *, count_include_pad: int = 0, **rest: Any) -> dict[str, Any]:
    require_float(x)
    resolved = resolve_window(x, count_include_pad=count_include_pad, **rest)
    if count_include_pad and resolved["ceil_mode"] and max(resolved["dilations"]) > 1:
        window = Window.of(split_shape(x.shape, resolved["layout"])[2], resolved)
        # ONNX's own tests count what overhangs here, and ONNX Runtime does not.
        is_whole = window.counts(include_pad=True).min() == math.prod(window.kernel)
        require(is_whole, "runtimes disagree on count_include_pad with dilations and ceil_mode")
    return {**resolved, "count_include_pad": int(bool(count_include_pad))}


def window_shape(x: TensorType, *, layout: str, **attributes: Any) -> TensorType:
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


@operator("MaxPool", resolve=resolve_window, shape=window_shape, moves_data=True)
def max_pool(x: Array, *, layout: str, **attributes: Any) -> Array:
    x = channels_last(x, layout)
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    taps = Window.of(x.shape[1:-1], attributes).taps(x, lowest)
    return from_channels_last(functools.reduce(np.maximum, (seen for _, seen in taps)), layout)


@operator("AveragePool", resolve=_resolve_average, shape=window_shape, integer=_integer_average)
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
    return {**resolve_window(x, **rest), "p": p}


@operator("LpPool", resolve=_resolve_norm, shape=window_shape)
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
