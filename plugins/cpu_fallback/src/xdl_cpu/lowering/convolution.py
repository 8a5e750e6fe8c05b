"""Lowers Conv, and Gemm and MatMul with a constant matrix, which are convolutions of one tap."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from xdl.ir import Node, Value
from xdl.plugin import Array
from xdl_cpu.kernels.base import Axis, fitting_lanes
from xdl_cpu.kernels.dense import Dense, DenseProblem, choose_tiling
from xdl_cpu.kernels.depthwise import Depthwise
from xdl_cpu.kernels.epilogue import Epilogue, FloatEpilogue, IntegerEpilogue
from xdl_cpu.kernels.rescaling import Rescaler
from xdl_cpu.lowering import formulas
from xdl_cpu.lowering.images import (
    WIDEST_WINDOW,
    images_of,
    sliding_fields,
    strides_of,
    window_axes,
)
from xdl_cpu.lowering.schedule import Lower, Schedule
from xdl_cpu.lowering.views import View
from xdl_cpu.operators.integer import quantization_of
from xdl_cpu.operators.windows import channel_axis, split_shape


@dataclass(frozen=True)
class _Filter:
    """A node's constants, ready to pack."""

    weights: Array
    """Float32, or int16 less the zero point, as (output, input, row, column)."""
    constants: Array
    epilogue: Epilogue


def _is_float(node: Node) -> bool:
    return all(value.dtype == np.float32 for value in (*node.operands, *node.outputs))


def _has_kernel(node: Node) -> bool:
    source, weights, bias = node.input(0), node.input(1), node.optional_input(2)
    if any(value.data is None or not value.size for value in node.operands[1:]):
        return False
    if node.arithmetic.output is None:
        return _is_float(node)
    return (
        formulas.is_eight_bit(source)
        and weights.quantization is not None
        and weights.static_dtype.itemsize == 1
        and (bias is None or bias.dtype == np.int32)
        and node.outputs[0].quantization is not None
        and formulas.is_real_or_quantized(node.outputs[0])
    )


def _centred_weights(value: Value) -> Array:
    data = np.asarray(value.data)
    return (
        data if value.quantization is None else quantization_of(value).centre(data).astype(np.int16)
    )


def _filter(node: Node, last: Node, weights: Array, bias: Array | None) -> _Filter:
    """`last` is the node whose result the kernel stores."""
    channels = len(weights)
    bias = np.broadcast_to(0 if bias is None else bias.ravel(), channels)
    if node.arithmetic.output is None:
        epilogue = FloatEpilogue(*(last.clamp or (-math.inf, math.inf)))
        return _Filter(weights, bias.astype(np.float32)[None], epilogue)
    weight_sums = np.abs(weights).reshape(channels, -1).sum(axis=1, dtype=np.int64)
    bound = weight_sums * formulas.magnitude(node.input(0)) + np.abs(bias.astype(np.int64))
    narrowing = formulas.narrowing(node)
    rescaler, table = Rescaler.plan(
        node.arithmetic.output, bound, narrowing.low < narrowing.zero_point
    )
    constants = np.vstack([bias, np.broadcast_to(table, (len(table), channels))]).astype(np.int32)
    return _Filter(weights, constants, IntegerEpilogue(rescaler, narrowing))


def _constant_input(node: Node, position: int) -> Array | None:
    value = node.optional_input(position)
    return None if value is None else value.data


def _is_planar(node: Node) -> bool:
    return len(node.input(0).static_shape) <= 4 and _has_kernel(node)


def _is_depthwise(node: Node) -> bool:
    outputs, depth, *kernel = node.input(1).static_shape
    return depth == 1 and outputs == node.attributes["group"] > 1 and kernel[-1] <= WIDEST_WINDOW


def _lower_convolution(schedule: Schedule, node: Node, residual_sum: Node | None = None) -> bool:
    if not _is_planar(node):
        return False
    source, layout, last = node.input(0), node.attributes["layout"], residual_sum or node
    axis = channel_axis(layout, len(source.static_shape))
    rows, columns = window_axes(split_shape(source.static_shape, layout)[2], node.attributes)
    weights = _centred_weights(node.input(1))
    weights = weights.reshape(*weights.shape[:2], rows.taps, columns.taps)
    constants = _filter(node, last, weights, _constant_input(node, 2))
    images = images_of(schedule, source, axis)
    residual = None
    if residual_sum is not None:
        (other,) = (value for value in residual_sum.operands if value.producer is not node)
        residual = _as_pixels(schedule, schedule.view(other).with_axis_last(axis), strides=(0, 1))
    output = schedule.pixel_destination(last.outputs[0], axis)
    zero_point = formulas.zero_point(source)
    if _is_depthwise(node):
        lanes = fitting_lanes(len(weights), schedule.target.lanes)
        fields = sliding_fields(schedule, images, rows, columns, output, lanes)
        kernel = Depthwise(**fields, zero_point=zero_point, epilogue=constants.epilogue)
        packed = kernel.pack_weights(weights), kernel.pack_constants(constants.constants)
        schedule.add(kernel, images, output, *map(View.constant, packed))
    else:
        _add_dense(schedule, images, (rows, columns), constants, zero_point, output, residual)
    return True


def _as_pixels(schedule: Schedule, view: View, strides: Collection[int] = (0, 1, 2)) -> View:
    """Return a view as (pixel, channel), copied unless its channels have one of these strides."""
    shape = [view.size // view.shape[-1], view.shape[-1]]
    pixels = view.reshaped(shape)
    if pixels is None or pixels.strides[1] not in strides:
        pixels = formulas.copied(schedule, view).reshaped(shape)
    assert pixels is not None
    return pixels


def _add_dense(
    schedule: Schedule,
    images: View,
    window: tuple[Axis, Axis],
    constants: _Filter,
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


def _lower_product(schedule: Schedule, node: Node) -> bool:
    source, bias, result = node.input(0), _constant_input(node, 2), node.outputs[0]
    alpha, beta = (np.float32(node.attributes.get(name, 1)) for name in ("alpha", "beta"))
    is_matrix = len(node.input(1).static_shape) == 2
    is_bias_a_row = bias is None or bias.shape[:-1] in ((), (1,))
    if not (_has_kernel(node) and is_matrix and is_bias_a_row):
        return False
    weights = _centred_weights(node.input(1))
    if alpha != 1 or beta != 1:
        if not _is_float(node):
            return False
        weights, bias = weights * alpha, None if bias is None else bias * beta
    weights = weights if node.attributes.get("transB") else weights.T
    view = schedule.view(source)
    pixels = _as_pixels(
        schedule, view.transposed([1, 0]) if node.attributes.get("transA") else view
    )
    count, depth = pixels.shape
    images = pixels.reshaped([1, count, 1, depth])
    assert images is not None
    output = schedule.pixel_destination(result, len(result.static_shape) - 1)
    constants = _filter(node, node, weights[..., None, None], bias)
    _add_dense(
        schedule,
        images,
        (Axis(count, count), Axis(1, 1)),
        constants,
        formulas.zero_point(source),
        output,
    )
    return True


def find_residual_sums(schedule: Schedule, eligible: Collection[Node]) -> dict[Node, Node]:
    """Map each float Add to a convolution that only it reads, which can add in registers."""
    outputs = set(schedule.graph.outputs)
    found = {}
    for node in eligible:
        if node.kind != "Add" or not _is_float(node) or node.input(0) is node.input(1):
            continue
        if node.input(0).shape != node.input(1).shape:
            continue
        for value in node.operands:
            producer = value.producer
            if producer is None or producer not in eligible or producer.kind != "Conv":
                continue
            is_private = (
                len(value.consumers) == 1 and value not in outputs and producer.clamp is None
            )
            if (
                is_private
                and _is_float(producer)
                and _is_planar(producer)
                and not _is_depthwise(producer)
            ):
                found[node] = producer
    return found


def lower_with_residual(schedule: Schedule, convolution: Node, residual_sum: Node) -> None:
    schedule.node = convolution
    _lower_convolution(schedule, convolution, residual_sum)


LOWERINGS: dict[str, Lower] = {
    "Conv": _lower_convolution,
    "Gemm": _lower_product,
    "MatMul": _lower_product,
}
