"""The kernel's tasks and outer loops, and the order of its weights."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from xdl.plugin import Array
from xdl_cpu.codegen.function import Function
from xdl_cpu.codegen.sizes import Sizes
from xdl_cpu.codegen.values import Index, at_most, divide
from xdl_cpu.kernels.base import Kernel
from xdl_cpu.kernels.dense.band import BandCopy
from xdl_cpu.kernels.dense.problem import CACHE_LINE, DenseProblem, Prefetch, Tiling
from xdl_cpu.kernels.dense.proof import Notes, limits
from xdl_cpu.kernels.dense.tile import Band


@dataclass(frozen=True)
class Dense(Kernel):
    """Buffers: input, weights, constants, output, then any float residual or integer parameters."""

    problem: DenseProblem
    tiling: Tiling
    prefetch: Prefetch | None

    @property
    def method(self) -> str:
        return "gemm" if self.problem.rows.taps == self.problem.columns.taps == 1 else "direct"

    @property
    def tasks(self) -> int:
        return self.problem.images * self.tiling.bands(self.problem) * self.tiling.shares

    @property
    def scratch_bytes(self) -> int:
        problem = self.problem
        if not problem.copies_input:
            return 0
        # A run that ends within a step reads on, and multiplies what it finds by zero.
        elements = problem.rows.span(self.tiling.band) * problem.strides.row
        elements += self.tiling.products - 1
        return elements * problem.working_dtype.itemsize

    @property
    def packing(self) -> tuple[object, ...]:
        """All that `pack_weights` depends on, beside the weights."""
        problem, tiling = self.problem, self.tiling
        runs = problem.groups, problem.runs
        return (
            *runs,
            problem.planes,
            problem.is_float,
            problem.bytes,
            tiling.lanes,
            tiling.vectors,
            tiling.products,
        )

    def general(self, sizes: Sizes) -> Kernel:
        tiling = replace(self.tiling, band=sizes.late(self.tiling.band))
        prefetch = self.prefetch and Prefetch(
            sizes.late(self.prefetch.elements), self.prefetch.lines
        )
        return Dense(self.problem.general(sizes), tiling, prefetch)

    def pack_weights(self, weights: Array) -> Array:
        """Order OIHW weights by group, block, run, step, vector, plane, lane and product."""
        problem, tiling = self.problem, self.tiling
        groups, runs = problem.groups, problem.rows.taps * problem.runs
        by_run = weights.transpose(0, 2, 3, 1).reshape(groups, problem.width, runs, -1)
        missing_channels = -problem.width % tiling.block
        missing_products = -problem.run_length % tiling.products
        if missing_channels or missing_products:
            by_run = np.pad(by_run, [(0, 0), (0, missing_channels), (0, 0), (0, missing_products)])
        planes = [by_run] if problem.planes == 1 else _bytes_of(by_run)
        shift = problem.bytes.shift(weights) if problem.bytes else 0
        if shift:
            planes = [by_run.astype(np.uint8) - np.uint8(shift % 256)]
        # NumPy moves a lane's products several times faster as one element.
        lane = np.dtype(f"u{tiling.products * problem.working_dtype.itemsize}")
        blocks, steps = groups * tiling.blocks(problem), runs * tiling.steps(problem)
        packed = np.empty((blocks, steps, tiling.vectors, len(planes), tiling.lanes), lane)
        for number, plane in enumerate(planes):
            lanes = np.ascontiguousarray(plane, problem.weight_dtype).reshape(-1).view(lane)
            by_lane = lanes.reshape(blocks, tiling.vectors, tiling.lanes, steps)
            packed[:, :, :, number] = by_lane.transpose(0, 3, 1, 2)
        if problem.bytes is None:
            return packed.view(problem.weight_dtype)
        header = np.zeros(problem.header_length // 2, np.uint16)
        header[0] = shift % 2**16
        if problem.has_notes:
            by_input = by_run.reshape(groups, -1, problem.depth)
            found = limits(problem.bytes, by_input, shift).ravel()
            header[CACHE_LINE // 2 :][: found.size] = found
        return np.concatenate([header.view(np.uint8), packed.reshape(-1).view(np.uint8)])

    def pack_constants(self, table: Array) -> Array:
        """Pad each group's channels to whole blocks."""
        by_group = table.reshape(len(table), self.problem.groups, self.problem.width)
        return np.pad(by_group, ((0, 0), (0, 0), (0, -self.problem.width % self.tiling.block)))

    def emit(self, function: Function) -> None:
        problem, tiling = self.problem, self.tiling
        rest, share = divide(0 if self.tasks == 1 else function.number, tiling.shares)
        image, number = divide(rest, tiling.bands(problem))
        first_row = at_most(number * tiling.band, problem.rows.outputs - tiling.band)
        source = function.buffer(0, problem.source_dtype) + image * problem.source.image
        header, shift, notes = function.buffer(1, problem.weight_dtype), None, None
        if problem.bytes and problem.bytes.is_shifted:
            shift = header.view(np.int16).load()
        if problem.bytes and problem.has_notes:
            notes = Notes(function, problem.bytes, problem.channels, shift, header + CACHE_LINE)
        if problem.copies_input:
            source = BandCopy(function, problem, notes).rows(source, first_row, tiling.band)
        else:
            source += first_row * (problem.rows.stride * problem.source.row)
        band = Band(
            function,
            problem,
            tiling,
            self.prefetch,
            source,
            first_pixel=(image * problem.rows.outputs + first_row) * problem.columns.outputs,
            weights=header + problem.header_length,
            shift=shift,
            constants=function.buffer(2, problem.epilogue.accumulator),
            output=function.buffer(3, problem.epilogue.dtype),
            residual=None if problem.residual_stride is None else function.buffer(4, "float32"),
        )
        count = tiling.band * problem.columns.outputs
        if tiling.pixels_outside:
            for pixel in function.covering(count, tiling.pixels):
                for block, channels in self._each_block(function, share):
                    band.tile(pixel, block, channels)
        else:
            for block, channels in self._each_block(function, share):
                for pixel in function.covering(count, tiling.pixels):
                    band.tile(pixel, block, channels)

    def _each_block(self, function: Function, share: Index) -> Iterator[tuple[Index, int]]:
        """Loop over a share's blocks. A group's last may be narrower, with code of its own."""
        blocks, shares = self.tiling.blocks(self.problem), self.tiling.shares
        total = self.problem.groups * blocks
        last = self.problem.width - (blocks - 1) * self.tiling.block
        for block in function.range(share * total // shares, (share + 1) * total // shares):
            if blocks == 1 or last == self.tiling.block:
                yield block, last
                continue
            within = function.index(block) % blocks
            with function.when(within < blocks - 1):
                yield block, self.tiling.block
            with function.when(within.equals(blocks - 1)):
                yield block, last


def _bytes_of(weights: Array) -> list[Array]:
    """Return `low` and `high`, where `low + 256 * high` is each weight and `low` is an int8."""
    low = weights.astype(np.int8)
    return [low, (weights >> 8) + (low < 0)]
