"""Chooses the kernel of a depthwise convolution."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from xdl_cpu.kernels.base import Axis, fitting_lanes
from xdl_cpu.kernels.depthwise import Depthwise
from xdl_cpu.kernels.depthwise_3x3 import TAPS, Depthwise3x3
from xdl_cpu.lowering.filters import Filter
from xdl_cpu.lowering.images import sliding_fields
from xdl_cpu.lowering.schedule import Schedule
from xdl_cpu.lowering.views import View

_LEAST_OUTPUTS = 500_000


def add_depthwise(
    schedule: Schedule, images: View, window: tuple[Axis, Axis], constants: Filter, output: View
) -> None:
    kernel = _choose_kernel(schedule, images, window, constants, output)
    packed = kernel.pack_weights(constants.weights), kernel.pack_constants(constants.constants)
    buffers = [*map(View.constant, packed), *constants.parameters(constants.zero_point)]
    if isinstance(kernel, Depthwise3x3) and kernel.rows.is_padded:
        padding = np.full(kernel.padding_length, constants.zero_point, images.dtype)
        buffers.append(View.constant(padding))
    schedule.add(kernel, images, output, *buffers)


def _choose_kernel(
    schedule: Schedule, images: View, window: tuple[Axis, Axis], constants: Filter, output: View
) -> Depthwise:
    target, epilogue, wanted = schedule.target, constants.epilogue, schedule.methods.depthwise
    widest = target.lanes * 4 // np.dtype(epilogue.accumulator).itemsize
    lanes = fitting_lanes(len(constants.weights), widest)
    fields = sliding_fields(schedule, images, *window, output, lanes)
    fields.update(has_zero_point=constants.zero_point != 0, epilogue=epilogue)
    _, _, pixel_stride, channel_stride = images.strides
    applies = (
        all(axis.taps == TAPS for axis in window) and channel_stride == 1 and pixel_stride >= 0
    )
    pairs_rows = epilogue.accumulator == "int32" and target.products_per_lane == 2 and lanes >= 4
    # Unrolling alone gains nothing. Pairing gains a little, which must be worth the longer code.
    pays = pairs_rows and output.size >= _LEAST_OUTPUTS and not schedule.sizes_vary
    kernels = {"generic": Depthwise(**fields)}
    if applies:
        kernels["3x3"] = Depthwise3x3(**fields, pairs_rows=pairs_rows)
    if wanted == "auto":
        default = kernels["3x3" if applies and pays else "generic"]
        kernel = schedule.choose("kernel", default, lambda: kernels)
    else:
        kernel = kernels.get(wanted, kernels["generic"])
    return schedule.choose("pixels", kernel, lambda: _other_tiles(kernel))


def _other_tiles(kernel: Depthwise) -> dict[str, Depthwise]:
    """Name the kernel with other numbers of pixels in registers, the nearest first."""
    counts = [count for count in (8, 6, 4, 2) if count <= kernel.columns.outputs]
    counts.sort(key=lambda count: abs(count - kernel.pixels))
    # A window so wide that it gets one pixel would make too much code with more.
    return {str(count): replace(kernel, pixels=count) for count in counts if kernel.pixels > 1}
