"""Lowers a Resize of the plane of four-dimensional images."""

from __future__ import annotations

import numpy as np

from xdl.ir import Method, Node
from xdl_cpu.kernels.base import fitting_lanes
from xdl_cpu.kernels.resize import Blend, Resize
from xdl_cpu.kernels.terms import Term
from xdl_cpu.lowering import formulas
from xdl_cpu.lowering.images import band_height, images_of, strides_of
from xdl_cpu.lowering.schedule import Lower, Schedule
from xdl_cpu.lowering.views import View
from xdl_cpu.operators.resize import FIXED_POINT_ONE, Samples, is_tabulated, sample_axes

_INTEGER_BLENDS: dict[Method, Blend] = {Method.RAW: "raw", Method.FIXED_POINT: "fixed_point"}
# The tables of samples hold 32-bit offsets.
_LARGEST_SOURCE = 2**31 - 1


def _sample_table(samples: Samples | None, size: int, stride: int, blend: Blend) -> View:
    if samples is None:
        samples = Samples(np.arange(size), np.arange(size), np.zeros(size))
    one, dtype = (FIXED_POINT_ONE, np.int32) if blend == "fixed_point" else (1, np.float32)
    weights = [
        np.asarray(weight, dtype).view(np.int32)
        for weight in (one - samples.weight, samples.weight)
    ]
    return View.constant(
        np.stack([samples.lower * stride, samples.upper * stride, *weights], 1).astype(np.int32)
    )


def _lower_resize(schedule: Schedule, node: Node) -> bool:
    source, result = node.input(0), node.outputs[0]
    if len(source.static_shape) != 4 or not all(
        map(formulas.is_real_or_quantized, (source, result))
    ):
        return False
    if not is_tabulated(node.attributes) or schedule.view(source).buffer.size > _LARGEST_SOURCE:
        return False
    method = node.arithmetic.method
    on_integers = method in _INTEGER_BLENDS
    if on_integers and (node.clamp or source.dtype != result.dtype or source.quantization is None):
        return False
    scales, sizes = (value.data if value else None for value in map(node.optional_input, (2, 3)))
    samples = sample_axes(source.static_shape, scales, sizes, node.attributes, method)
    candidates = [
        axis for axis in ((3, 1) if source.layout == "NHWC" else (1, 3)) if axis not in samples
    ]
    if 0 in samples or not candidates:
        return False
    axis = candidates[0]
    blend = (
        "nearest" if node.attributes["mode"] == "nearest" else _INTEGER_BLENDS.get(method, "float")
    )
    copies = blend == "nearest" and (source.quantization, source.dtype) == (
        result.quantization,
        result.dtype,
    )
    is_direct = on_integers or (node.clamp is None and (copies or not node.is_quantized))
    images = images_of(schedule, source, axis)
    plane = [samples.get(other) for other in (1, 2, 3) if other != axis]
    shape = [size for other, size in enumerate(result.static_shape) if other != axis] + [
        images.shape[3]
    ]
    output = schedule.pixel_destination(result, axis)
    if is_direct:
        _add_resize(schedule, images, plane, blend, shape, output)
        return True
    reals, resized = (
        View.allocate(images.shape, np.float32),
        View.allocate(output.shape, np.float32),
    )
    formulas.add_formula(schedule, reals, formulas.dequantized(source, Term.operand(0)), [images])
    _add_resize(schedule, reals, plane, blend, shape, resized)
    formulas.add_formula(schedule, output, formulas.stored_result(node, Term.operand(0)), [resized])
    return True


def _add_resize(
    schedule: Schedule,
    images: View,
    plane: list[Samples | None],
    blend: Blend,
    shape: list[int],
    output: View,
) -> None:
    count, height, width, channels = shape
    widest = schedule.target.lanes * (4 // images.dtype.itemsize if blend == "nearest" else 1)
    kernel = Resize(
        images=count,
        height=height,
        width=width,
        channels=channels,
        source=strides_of(images),
        dtype=images.dtype.name,
        output_stride=output.strides[0],
        blend=blend,
        lanes=fitting_lanes(channels, widest),
        band=band_height(schedule, count, height, output.size),
    )
    tables = [
        _sample_table(samples, images.shape[axis], images.strides[axis], blend)
        for axis, samples in enumerate(plane, 1)
    ]
    schedule.add(kernel, images, output, *tables)


LOWERINGS: dict[str, Lower] = {"Resize": _lower_resize}
