"""Operators that cut tensors up, join, pad or reverse them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from xdl.ir import Method, Node, format_shape
from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators.checks import (
    common_dtype,
    contents,
    depends_on_data,
    integers,
    like_input,
    positive_axes,
    require,
    require_integers,
    require_shape,
    require_single,
    resolve_axis,
    stand_in,
)
from xdl_cpu.operators.integer import quantization_of
from xdl_cpu.operators.views import view_operator

_PAD_MODES = ("constant", "reflect", "symmetric", "edge", "wrap")


@view_operator("Slice")
def take_slice(
    x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None
) -> Array:
    along = positive_axes(range(starts.size) if axes is None else integers(axes), x.ndim)
    strides = [1] * len(along) if steps is None else integers(steps)
    require(starts.size == ends.size == len(along) == len(strides), "its lists differ in length")
    require(0 not in strides, "a step is zero")
    index = [slice(None)] * x.ndim
    for axis, start, end, step in zip(
        along, integers(starts), integers(ends), strides, strict=True
    ):
        # ONNX clamps a start before the front to the first element, also when stepping back.
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(index)]


def _split_shapes(
    x: TensorType, sizes: TensorType | None = None, **attributes: int
) -> list[TensorType] | None:
    if depends_on_data(sizes):
        return None
    return [
        TensorType(part.shape, x.dtype)
        for part in split(stand_in(x), contents(sizes), **attributes)
    ]


@operator("Split", resolve=resolve_axis(0), shape=_split_shapes, moves_data=True)
def split(x: Array, sizes: Array | None = None, *, axis: int, num_outputs: int = 0) -> list[Array]:
    length = x.shape[axis]
    if sizes is None:
        require(0 < num_outputs <= max(length, 1024), f"it cannot make {num_outputs} parts")
        each = -(-length // num_outputs)
        parts = [each] * (num_outputs - 1) + [length - each * (num_outputs - 1)]
    else:
        parts = integers(sizes)
    require(
        parts and min(parts) >= 0 and sum(parts) == length, f"parts {parts} do not make {length}"
    )
    return np.split(x, np.cumsum(parts[:-1], dtype=np.int64), axis)


def _concat_shape(*parts: TensorType, axis: int) -> TensorType:
    others = {(part.shape[:axis], part.shape[axis + 1 :], part.ndim) for part in parts}
    if len(others) != 1:
        listing = ", ".join(format_shape(part.shape) for part in parts[:8])
        raise ValueError(f"it cannot join {listing} along axis {axis}")
    before, after, _ = others.pop()
    return TensorType(
        (*before, sum(part.shape[axis] for part in parts), *after), common_dtype(*parts)
    )


def _integer_concat(node: Node, inputs: Sequence[Array | None]) -> Array | None:
    if node.arithmetic.method is not Method.RECIPROCAL:
        return None
    output = node.outputs[0]
    result = quantization_of(output)
    parts = []
    for value, data in zip(node.operands, map(np.asarray, inputs), strict=True):
        source = quantization_of(value)
        if source != result:
            ratio = source.scale[0] * (np.float32(1) / result.scale[0])
            real = data.astype(np.float32) * ratio - np.float32(source.zero_point[0]) * ratio
            data = result.saturate(node.arithmetic.rounding.apply(real), output.static_dtype)
        parts.append(data.astype(output.static_dtype, copy=False))
    return np.concatenate(parts, node.attributes["axis"])


@operator("Concat", resolve=resolve_axis(0), shape=_concat_shape, integer=_integer_concat)
def concatenate(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis)


def pad_widths(rank: int, pads: Array, axes: Array | None) -> list[tuple[int, int]]:
    """Return what is added before and after each axis. A negative width crops."""
    along = positive_axes(range(rank) if axes is None else integers(axes), rank)
    amounts = integers(pads)
    require(len(amounts) == 2 * len(along), f"it has {len(amounts)} pads for {len(along)} axes")
    widths = [(0, 0)] * rank
    for position, axis in enumerate(along):
        widths[axis] = (amounts[position], amounts[position + len(along)])
    return widths


def _pad_shape(
    x: TensorType,
    pads: TensorType,
    value: TensorType | None = None,
    axes: TensorType | None = None,
    *,
    mode: str = "constant",
) -> TensorType | None:
    require(mode in _PAD_MODES, f"mode {mode!r} is unknown")
    require_single(value, x, "value")
    if pads.data is None or depends_on_data(axes):
        return None
    shape = []
    for size, (before, after) in zip(
        x.shape, pad_widths(x.ndim, pads.data, contents(axes)), strict=True
    ):
        kept = size + min(before, 0) + min(after, 0)
        require(before + size + after >= 0, "it crops more than there is")
        grows = max(before, after) > 0
        require(kept > 0 or not grows or mode == "constant", f"it has nothing to {mode}")
        shape.append(before + size + after)
    return TensorType(tuple(shape), x.dtype)


@operator("Pad", shape=_pad_shape)
def pad(
    x: Array,
    pads: Array,
    value: Array | None = None,
    axes: Array | None = None,
    *,
    mode: Any = "constant",
) -> Array:
    widths = pad_widths(x.ndim, pads, axes)
    if not widths:
        return x
    added = np.maximum(widths, 0)
    if mode != "constant":
        return np.asarray(np.pad(_crop(x, widths), added, mode))
    blank = "" if x.dtype.hasobject else 0
    fill = np.asarray(blank if value is None else value, x.dtype).reshape(())
    # One end's crop may reach into the other end's padding.
    return _crop(np.pad(x, added, constant_values=fill), widths)


def _crop(x: Array, widths: Sequence[tuple[int, int]]) -> Array:
    ends = zip(x.shape, widths, strict=True)
    return x[*(slice(max(-before, 0), size + min(after, 0)) for size, (before, after) in ends)]


def _reversed_shape(
    x: TensorType, lengths: TensorType, *, batch_axis: int = 1, time_axis: int = 0
) -> TensorType:
    batch, _ = positive_axes((batch_axis, time_axis), x.ndim)
    require_integers(lengths, "lengths")
    require_shape(lengths, (x.shape[batch],), "lengths")
    return like_input(x)


@operator("ReverseSequence", shape=_reversed_shape, moves_data=True)
def reverse_sequence(x: Array, lengths: Array, *, batch_axis: int = 1, time_axis: int = 0) -> Array:
    steps = np.moveaxis(x, (time_axis, batch_axis), (0, 1))
    require(np.all((lengths >= 0) & (lengths <= len(steps))), f"a length is not 0 to {len(steps)}")
    times, ends = np.arange(len(steps))[:, None], lengths.astype(np.intp)
    result = steps[np.where(times < ends, ends - 1 - times, times), np.arange(len(lengths))]
    return np.moveaxis(result, (0, 1), (time_axis, batch_axis))
