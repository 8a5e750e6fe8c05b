"""The two ends of every integer operator: centring its inputs, and rescaling its accumulator."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xdl.ir import Node, Quantization, Rescale, Value
from xdl.plugin import Array
from xdl_cpu.operators.checks import require
from xdl_cpu.operators.windows import channel_axis


def quantization_of(value: Value) -> Quantization:
    if value.quantization is None:
        raise ValueError(f"'{value.name}' is not quantized, but the rest of the node is")
    return value.quantization


def is_wide(node: Node) -> bool:
    """Tell whether a node accumulates in 64 bits: it has a 16-bit operand, or an int64 bias."""
    sizes = (value.static_dtype.itemsize for value in node.operands if value.quantization)
    return any(size in (2, 8) for size in sizes)


def magnitude(value: Value) -> int:
    """Return how far a quantized value's integers can lie from their zero point."""
    limits, zero_points = np.iinfo(value.static_dtype), quantization_of(value).zero_point
    return max(int(limits.max) - int(zero_points.min()), int(zero_points.max()) - int(limits.min))


def rescaled_axis(node: Node, rescale: Rescale, shape: Sequence[int]) -> int:
    """Return the axis of the channels, which is the last unless the node has a layout."""
    layout = node.attributes.get("layout")
    axis = -1 if layout is None else channel_axis(layout, len(shape))
    count, channels = rescale.multiplier.size, shape[axis] if shape else 1
    require(count in (1, channels), f"it has {count} rescales for {channels} channels")
    return axis


def centred(node: Node, inputs: Sequence[Array | None], position: int) -> Array:
    """Return an input less its zero point."""
    data = inputs[position]
    if data is None:
        raise ValueError(f"input {position} is missing")
    return quantization_of(node.input(position)).centre(data)


def finish(node: Node, accumulator: Array, rescale: Rescale) -> Array:
    """Rescale an accumulator into the output's type."""
    output, axis = node.outputs[0], rescaled_axis(node, rescale, accumulator.shape)
    steps = rescale.apply(accumulator, axis, wide=is_wide(node))
    return quantization_of(output).saturate(steps, output.static_dtype)


def requantize(node: Node, inputs: Sequence[Array | None]) -> Array | None:
    """The integer form of an operator that only changes scale."""
    if node.arithmetic.output is None:
        return None
    return finish(node, centred(node, inputs, 0), node.arithmetic.output)
