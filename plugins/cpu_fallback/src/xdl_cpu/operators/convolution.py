"""Convolution. Weights are (outputs, inputs per group, *kernel) in either layout."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xdl.ir import Node, format_shape
from xdl.plugin import Array, Operator, TensorType
from xdl_cpu.operators.checks import common_dtype, require, require_float
from xdl_cpu.operators.integer import centred, finish
from xdl_cpu.operators.windows import (
    Window,
    channels_last,
    from_channels_last,
    join_shape,
    split_shape,
)


def resolve_convolution(
    x: TensorType,
    weights: TensorType,
    bias: TensorType | None = None,
    *,
    layout: str = "NCHW",
    group: int = 1,
    **window: Any,
) -> dict[str, Any]:
    _, channels, sizes = split_shape(x.shape, layout)
    described = f"weights {format_shape(weights.shape)}"
    require(weights.ndim == x.ndim and min(weights.shape) > 0, f"{described} do not suit its input")
    kernel = weights.shape[2:]
    require(
        tuple(window.get("kernel_shape") or kernel) == kernel,
        f"{described} differ from kernel_shape",
    )
    require(isinstance(group, int | np.integer), f"group {group!r} is not an integer")
    require(
        group >= 1 and weights.shape[1] * group == channels and weights.shape[0] % group == 0,
        f"{described} do not fit {channels} input channels in {group} groups",
    )
    require(bias is None or bias.shape == weights.shape[:1], f"its bias does not fit {described}")
    geometry = Window.of(sizes, {**window, "kernel_shape": kernel, "ceil_mode": False})
    return {"layout": layout, "group": int(group), **geometry.attributes()}


def convolution_shape(
    x: TensorType,
    weights: TensorType,
    bias: TensorType | None = None,
    *,
    layout: str,
    **window: Any,
) -> TensorType:
    require_float(x)
    batch, _, sizes = split_shape(x.shape, layout)
    shape = join_shape(batch, weights.shape[0], Window.of(sizes, window).outputs, layout)
    return TensorType(shape, common_dtype(x, weights, bias))


def count_macs(node: Node) -> int:
    return node.outputs[0].size * math.prod(node.input(1).static_shape[1:])


def _integer(node: Node, inputs: Sequence[Array | None]) -> Array | None:
    return integer_convolution(node, inputs, convolve)


def integer_convolution(
    node: Node, inputs: Sequence[Array | None], function: Callable[..., Array]
) -> Array | None:
    if node.arithmetic.output is None:
        return None
    # float64 holds these sums exactly, and unlike int64 it has a fast matrix product.
    x, weights = (centred(node, inputs, position).astype(np.float64) for position in (0, 1))
    accumulator = function(x, weights, *inputs[2:], **node.attributes)
    return finish(node, accumulator, node.arithmetic.output)


def convolve(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    layout: str,
    group: int,
    **attributes: Any,
) -> Array:
    x = channels_last(x, layout)
    window = Window.of(x.shape[1:-1], attributes)
    outputs, depth = weights.shape[:2]
    working = np.promote_types(x.dtype, np.float32)
    grouped: Any = weights.astype(working).reshape(group, outputs // group, depth, *window.kernel)
    pixels = len(x) * math.prod(window.outputs)
    total = np.zeros((pixels, group, outputs // group), working)
    for tap, seen in window.taps(x.astype(working, copy=False), 0):
        patch, matrix = seen.reshape(pixels, group, depth), grouped[(..., *tap)]
        if depth == 1:
            total += patch * matrix[..., 0]
        else:
            total += (patch.swapaxes(0, 1) @ np.ascontiguousarray(matrix.mT)).swapaxes(0, 1)
    result = total.reshape(len(x), *window.outputs, outputs)
    if bias is not None:
        result += bias
    return from_channels_last(result, layout).astype(x.dtype, copy=False)


convolution = Operator(
    "Conv",
    convolve,
    resolve=resolve_convolution,
    shape=convolution_shape,
    integer=_integer,
    macs=count_macs,
)
