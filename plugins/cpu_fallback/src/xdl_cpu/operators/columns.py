"""Operators that see an image as one column for each position of a window."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators import interpolation
from xdl_cpu.operators.checks import (
    common_dtype,
    integers,
    require,
    require_count,
    require_numbers,
    require_rank,
    require_shape,
)
from xdl_cpu.operators.convolution import convolution_shape, count_macs, resolve_convolution
from xdl_cpu.operators.precision import widening
from xdl_cpu.operators.windows import Window


def _resolve_deformable(
    x: TensorType,
    weights: TensorType,
    offsets: TensorType,
    bias: TensorType | None = None,
    mask: TensorType | None = None,
    *,
    offset_group: int = 1,
    **attributes: Any,
) -> dict[str, Any]:
    resolved = resolve_convolution(x, weights, bias, **attributes)
    require(resolved.pop("layout") == "NCHW", "its layout must be NCHW")
    require_count(offset_group, "offset_group")
    divides = x.shape[1] % offset_group == 0
    require(divides, f"{x.shape[1]} channels do not make {offset_group} offset groups")
    return {**resolved, "offset_group": offset_group}


def _deformable_shape(
    x: TensorType,
    weights: TensorType,
    offsets: TensorType,
    bias: TensorType | None = None,
    mask: TensorType | None = None,
    *,
    offset_group: int,
    **window: Any,
) -> TensorType:
    common_dtype(x, offsets, mask)
    result = convolution_shape(x, weights, bias, layout="NCHW", **window)
    batch, _, *plane = result.shape
    taps = offset_group * math.prod(weights.shape[2:])
    require_shape(offsets, (batch, taps * len(plane), *plane), "offsets")
    require_shape(mask, (batch, taps, *plane), "mask")
    return result


def _regular_positions(window: Window, axis: int) -> Array:
    """Return where along an axis each tap of each output lies, shaped (taps, outputs)."""
    taps = np.indices(window.kernel)[axis].ravel() * window.dilations[axis]
    starts = np.indices(window.outputs)[axis].ravel() * window.strides[axis] - window.before[axis]
    return np.asarray(taps[:, None] + starts)


@operator("DeformConv", resolve=_resolve_deformable, shape=_deformable_shape, macs=count_macs)
@widening
def deformable_convolution(
    x: Array,
    weights: Array,
    offsets: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    *,
    group: int,
    offset_group: int,
    **attributes: Any,
) -> Array:
    batch, channels, *sizes = x.shape
    window, images = Window.of(sizes, attributes), batch * offset_group
    taps, pixels = math.prod(window.kernel), math.prod(window.outputs)
    shifts = offsets.reshape(images, taps, len(sizes), pixels)
    positions = [
        (shifts[:, :, axis] + _regular_positions(window, axis).astype(x.dtype)).reshape(
            images, taps * pixels
        )
        for axis in range(len(sizes))
    ]
    grouped = x.reshape(images, channels // offset_group, *sizes)
    seen = interpolation.sample(grouped, positions, interpolation.LINEAR)
    if mask is not None:
        seen *= mask.reshape(images, taps * pixels, 1)
    columns = seen.swapaxes(1, 2).reshape(batch, group, channels // group * taps, pixels)
    product = weights.reshape(group, len(weights) // group, -1) @ columns
    result = product.reshape(batch, len(weights), pixels)
    if bias is not None:
        result += bias[:, None]
    return np.asarray(result).reshape(batch, len(weights), *window.outputs)


def _block_window(image: Array, block: Array, attributes: dict[str, Any]) -> Window:
    sizes = integers(image)
    require(sizes and min(sizes) > 0, f"its image shape is {sizes}")
    return Window.of(sizes, {**attributes, "kernel_shape": integers(block)})


def _image_shape(
    x: TensorType, image: TensorType, block: TensorType, **attributes: Any
) -> TensorType | None:
    require_numbers(x)
    require_rank(x, 3)
    if image.data is None or block.data is None:
        return None
    window = _block_window(image.data, block.data, attributes)
    channels, taps = x.shape[1] // math.prod(window.kernel), math.prod(window.kernel)
    require_shape(x, (x.shape[0], channels * taps, math.prod(window.outputs)), "input")
    return x.with_shape((x.shape[0], channels, *window.sizes))


@operator("Col2Im", shape=_image_shape)
@widening
def columns_to_image(x: Array, image: Array, block: Array, **attributes: Any) -> Array:
    window = _block_window(image, block, attributes)
    channels = x.shape[1] // math.prod(window.kernel)
    blocks: Any = x.reshape(len(x) * channels, *window.kernel, *window.outputs)
    padded = map(sum, zip(window.before, window.sizes, window.after, strict=True))
    total = np.zeros((len(blocks), *padded), x.dtype)
    for tap, index in window.slices(window.outputs):
        total[index] += blocks[:, *tap]
    edges = zip(window.before, window.sizes, strict=True)
    result = total[:, *(slice(before, before + size) for before, size in edges)]
    return result.reshape(len(x), channels, *window.sizes)
