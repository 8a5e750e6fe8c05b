"""What the lowerings of weighted operators share: their constants, and the dense kernel."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from xdl.ir import Node, Value
from xdl.plugin import Array
from xdl_cpu.kernels.base import Axis
from xdl_cpu.kernels.dense import Dense, DenseProblem, choose_tiling
from xdl_cpu.kernels.epilogue import Epilogue, FloatEpilogue, IntegerEpilogue
from xdl_cpu.kernels.rescaling import Rescaler
from xdl_cpu.lowering import formulas
from xdl_cpu.lowering.images import (
    strides_of,
)
from xdl_cpu.lowering.schedule import Schedule
from xdl_cpu.lowering.views import View
from xdl_cpu.operators.integer import quantization_of


@dataclass(frozen=True)
class Filter:
    """A node's constants, ready to pack."""

    weights: Array
    """Float32, or int16 less the zero point, as (output, input, row, column)."""
    constants: Array
    epilogue: Epilogue


def is_float(node: Node) -> bool:
    return all(value.dtype == np.float32 for value in (*node.operands, *node.outputs))


def has_kernel(node: Node) -> bool:
    source, weights, bias = node.input(0), node.input(1), node.optional_input(2)
    if any(value.data is None or not value.size for value in node.operands[1:]):
        return False
    if node.arithmetic.output is None:
        return is_float(node)
    return (
        formulas.is_eight_bit(source)
        and weights.quantization is not None
        and weights.static_dtype.itemsize == 1
        and (bias is None or bias.dtype == np.int32)
        and node.outputs[0].quantization is not None
        and formulas.is_real_or_quantized(node.outputs[0])
    )


def centred_weights(value: Value) -> Array:
    data = np.asarray(value.data)
    return (
        data if value.quantization is None else quantization_of(value).centre(data).astype(np.int16)
    )


def filter_of(node: Node, last: Node, weights: Array, bias: Array | None) -> Filter:
    """`last` is the node whose result the kernel stores."""
    channels = len(weights)
    bias = np.broadcast_to(0 if bias is None else bias.ravel(), channels)
    if node.arithmetic.output is None:
        epilogue = FloatEpilogue(*(last.clamp or (-math.inf, math.inf)))
        return Filter(weights, bias.astype(np.float32)[None], epilogue)
    weight_sums = np.abs(weights).reshape(channels, -1).sum(axis=1, dtype=np.int64)
    bound = weight_sums * formulas.magnitude(node.input(0)) + np.abs(bias.astype(np.int64))
    narrowing = formulas.narrowing(node)
    rescaler, table = Rescaler.plan(
        node.arithmetic.output, bound, narrowing.low < narrowing.zero_point
    )
    constants = np.vstack([bias, np.broadcast_to(table, (len(table), channels))]).astype(np.int32)
    return Filter(weights, constants, IntegerEpilogue(rescaler, narrowing))


def constant_input(node: Node, position: int) -> Array | None:
    value = node.optional_input(position)
    return None if value is None else value.data


def add_dense(
    schedule: Schedule,
    images: View,
    window: tuple[Axis, Axis],
    constants: Filter,
    zero_point: int,
    output: View,
    residual: View | None = None,
) -> None:
    rows, columns = window
    if all(axis.taps == 1 and not axis.is_padded for axis in window):
        # Strides only pick pixels here. If those lie evenly, tiles can ignore the ends of rows.
        images = images.sliced(1, 0, rows.outputs, rows.stride).sliced(
            2, 0, columns.outputs, columns.stride
        )
        images = images.reshaped([1, images.size // images.shape[3], 1, images.shape[3]]) or images
        rows, columns = (Axis(size, size) for size in images.shape[1:3])
    outputs, depth = constants.weights.shape[:2]
    groups = images.shape[3] // depth
    problem = DenseProblem(
        images=images.shape[0],
        rows=rows,
        columns=columns,
        groups=groups,
        depth=depth,
        width=outputs // groups,
        source=strides_of(images),
        source_dtype=images.dtype.name,
        zero_point=zero_point,
        output_stride=output.strides[0],
        residual_stride=None if residual is None else residual.strides[0],
        epilogue=constants.epilogue,
    )
    kernel = Dense(problem, choose_tiling(problem, schedule.target, schedule.threads))
    packed = kernel.pack_weights(constants.weights), kernel.pack_constants(constants.constants)
    schedule.add(
        kernel, images, *map(View.constant, packed), output, *([residual] if residual else [])
    )
