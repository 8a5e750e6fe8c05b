"""Copies the input of a band of rows into scratch, padded and in the working type."""

from __future__ import annotations

from xdl_cpu.codegen.function import Function
from xdl_cpu.codegen.values import Index, Pointer
from xdl_cpu.kernels.base import fitting_lanes
from xdl_cpu.kernels.dense.problem import WIDEST_VECTOR, DenseProblem
from xdl_cpu.kernels.epilogue import Parameter


def copy_band(
    function: Function, problem: DenseProblem, image: Pointer, first_row: Index, band: int
) -> Pointer:
    rows, line_length = problem.rows, problem.strides.row
    scratch = function.scratch.view(problem.working_dtype)
    for index in function.range(0, rows.span(band)):
        line = scratch + index * line_length
        row = function.index(first_row * rows.stride + index - rows.before)
        source = image + row * problem.source.row
        if not rows.is_padded:
            _copy_row(function, problem, source, line)
            continue
        with function.when((row < 0) | (row >= rows.size)):
            _pad(function, line, line_length)
        with function.when((row >= 0) & (row < rows.size)):
            _copy_row(function, problem, source, line)
    return scratch


def _copy_row(function: Function, problem: DenseProblem, source: Pointer, line: Pointer) -> None:
    columns, channels = problem.columns, problem.strides.pixel
    inside = columns.size + min(columns.overhang, 0)
    if isinstance(inside, int) and inside <= 0:
        _pad(function, line, problem.strides.row)
        return
    _pad(function, line, columns.before * channels)
    _copy_pixels(function, problem, source, line + columns.before * channels, inside)
    _pad(function, line + (columns.before + inside) * channels, columns.after * channels)


def _copy_pixels(
    function: Function, problem: DenseProblem, source: Pointer, line: Pointer, count: int
) -> None:
    length, step = problem.channels, problem.source.channel
    if problem.source.pixel == length * step and not problem.has_notes:
        count, length = 1, count * length
    lanes = _lanes_for(function, line, length)
    for pixel in function.range(0, count):
        for start in function.covering(length, lanes):
            values = source.load(pixel * problem.source.pixel + start * step, lanes, step)
            if not problem.is_float:
                offset = Parameter.INPUT_OFFSET.read(function).astype(line.dtype)
                values = values.astype(line.dtype) - offset
            line.store(pixel * problem.strides.pixel + start, values)


def _pad(function: Function, start: Pointer, length: int) -> None:
    if length != 0:
        lanes = _lanes_for(function, start, length)
        zero = function.constant(0, start.dtype)
        if start.dtype.kind != "f":
            zero = Parameter.PADDING.read(function).astype(start.dtype)
        for offset in function.covering(length, lanes):
            start.store(offset, zero.splat(lanes))


def _lanes_for(function: Function, pointer: Pointer, length: Index) -> int:
    widest = function.target.lanes * 4 // pointer.dtype.itemsize
    return fitting_lanes(length, widest) if isinstance(length, int) else min(widest, WIDEST_VECTOR)
