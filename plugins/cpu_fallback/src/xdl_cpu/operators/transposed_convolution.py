"""Transposed convolution. Weights are (inputs, outputs per group, *kernel) in either layout."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xdl.ir import Node, format_shape
from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators.checks import common_dtype, require, require_float
from xdl_cpu.operators.convolution import integer_convolution
from xdl_cpu.operators.windows import (
    Window,
    channels_last,
    from_channels_last,
    join_shape,
    per_axis,
    split_shape,
)


def _spans(sizes: Sequence[int], attributes: dict[str, Any]) -> Array:
    """Return the plane that the kernel reaches, with the output padding and before the pads."""
    kernel, strides, dilations, extra = (
        np.array(attributes[name], object)  # Python's integers, which cannot overflow.
        for name in ("kernel_shape", "strides", "dilations", "output_padding")
    )
    return np.asarray(
        (np.array(sizes, object) - 1) * strides + (kernel - 1) * dilations + 1 + extra
    )


def _plane(sizes: Sequence[int], attributes: dict[str, Any]) -> tuple[int, ...]:
    before, after = np.array(attributes["pads"], object).reshape(2, -1)
    return tuple(_spans(sizes, attributes) - before - after)


def _fit(sizes: Sequence[int], wanted: Sequence[int], upper: bool, window: dict[str, Any]) -> None:
    """Set the pads that give the wanted plane. What is short is added at the end."""
    excess = _spans(sizes, window) - wanted
    totals = np.maximum(excess, 0)
    halves = [totals // 2, totals - totals // 2]
    window["pads"] = tuple(np.concatenate(halves if upper else halves[::-1]))
    window["output_padding"] = tuple(window["output_padding"] + totals - excess)


def _resolve(
    x: TensorType,
    weights: TensorType,
    bias: TensorType | None = None,
    *,
    layout: str = "NCHW",
    group: int = 1,
    auto_pad: str = "NOTSET",
    **given: Any,
) -> dict[str, Any]:
    _, channels, sizes = split_shape(x.shape, layout)
    rank, kernel, described = len(sizes), weights.shape[2:], format_shape(weights.shape)
    suits = (
        weights.ndim == x.ndim and min(*weights.shape, *sizes) > 0 and weights.shape[0] == channels
    )
    require(suits, f"weights {described} do not suit its input {format_shape(x.shape)}")
    require(
        tuple(given.get("kernel_shape") or kernel) == kernel, "its weights differ from kernel_shape"
    )
    divides = isinstance(group, int | np.integer) and group >= 1 and channels % group == 0
    require(divides, f"{channels} input channels do not make {group} groups")
    require(bias is None or bias.shape == (weights.shape[1] * group,), "its bias does not fit")
    is_same = auto_pad in ("SAME_UPPER", "SAME_LOWER")
    require(is_same or auto_pad in ("NOTSET", "VALID", ""), f"auto_pad {auto_pad!r} is unknown")
    window = {
        "kernel_shape": kernel,
        "strides": per_axis(given, "strides", rank, least=1),
        "dilations": per_axis(given, "dilations", rank, least=1),
        "pads": per_axis({} if auto_pad == "VALID" else given, "pads", 2 * rank, least=0),
        "output_padding": per_axis(given, "output_padding", rank, least=0),
    }
    if given.get("output_shape"):
        # Some exporters state the batch and the channels too.
        stated = {"output_shape": given["output_shape"][-rank:]}
        _fit(sizes, per_axis(stated, "output_shape", rank, 1), auto_pad == "SAME_UPPER", window)
    elif is_same:
        wanted = [size * stride for size, stride in zip(sizes, window["strides"], strict=True)]
        _fit(sizes, wanted, auto_pad == "SAME_UPPER", window)
    require(min(_plane(sizes, window)) > 0, "its pads leave no output")
    _forward_window(sizes, window)
    return {"layout": layout, "group": int(group), **window}


def _forward_window(sizes: Sequence[int], attributes: dict[str, Any]) -> Window:
    """Return the unpadded convolution that leads from the whole span back to the input."""
    return Window.of(tuple(_spans(sizes, attributes)), {**attributes, "pads": None})


def _shape(
    x: TensorType,
    weights: TensorType,
    bias: TensorType | None = None,
    *,
    layout: str,
    group: int,
    **window: Any,
) -> TensorType:
    require_float(x)
    batch, _, sizes = split_shape(x.shape, layout)
    shape = join_shape(batch, weights.shape[1] * group, _plane(sizes, window), layout)
    return TensorType(shape, common_dtype(x, weights, bias))


def _macs(node: Node) -> int:
    return node.input(0).size * math.prod(node.input(1).static_shape[1:])


def _integer(node: Node, inputs: Sequence[Array | None]) -> Array | None:
    return integer_convolution(node, inputs, transposed_convolution)


@operator("ConvTranspose", resolve=_resolve, shape=_shape, integer=_integer, macs=_macs)
def transposed_convolution(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    layout: str,
    group: int,
    **attributes: Any,
) -> Array:
    x = channels_last(x, layout)
    batch, *sizes, channels = x.shape
    window, outputs = _forward_window(sizes, attributes), weights.shape[1] * group
    working = np.promote_types(x.dtype, np.float32)
    pixels = x.astype(working).reshape(-1, group, channels // group).swapaxes(0, 1)
    grouped: Any = weights.astype(working).reshape(group, channels // group, *weights.shape[1:])
    total = np.zeros((batch, *window.sizes, outputs), working)
    for tap, index in window.slices(sizes):
        product = pixels @ np.ascontiguousarray(grouped[(..., *tap)])
        total[index] += product.swapaxes(0, 1).reshape(batch, *sizes, outputs)
    edges = zip(attributes["pads"], _plane(sizes, attributes), strict=False)
    result = total[:, *(slice(before, before + length) for before, length in edges)]
    if bias is not None:
        result += bias
    return from_channels_last(result, layout).astype(x.dtype, copy=False)
