"""The kernel's tasks, and the transform and order of its weights."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from xdl.plugin import Array
from xdl_cpu.codegen.function import Function
from xdl_cpu.codegen.sizes import Sizes
from xdl_cpu.codegen.values import Index, divide
from xdl_cpu.kernels.base import Kernel, pieces
from xdl_cpu.kernels.dense.problem import Prefetch
from xdl_cpu.kernels.winograd.layout import FLOAT_BYTES, LINE, Layout
from xdl_cpu.kernels.winograd.stages import Stages


@dataclass(frozen=True)
class Winograd(Kernel):
    """Buffers: input with adjacent channels, weights, bias, output, then any residual."""

    layout: Layout
    batches: int
    """Tasks among which the panels are divided."""
    shares: int
    """Tasks among which a batch's blocks are divided. Each transforms the input for itself."""
    prefetch: Prefetch

    @classmethod
    def plan(cls, layout: Layout, batches: int, shares: int) -> Winograd:
        elements = pieces(layout.block, layout.panels // batches)
        prefetch = Prefetch(elements, pieces(elements * layout.unrolled, LINE))
        return cls(layout, batches, shares, prefetch)

    @property
    def method(self) -> str:
        size = self.layout.transforms.size
        return f"winograd {size}x{size}"

    @property
    def tasks(self) -> int:
        return self.batches * self.shares

    @property
    def scratch_bytes(self) -> int:
        panels = pieces(self.layout.panels, self.batches)
        return (self.layout.first_panel + panels * self.layout.panel_length) * FLOAT_BYTES

    @property
    def packing(self) -> tuple[object, ...]:
        """All that `pack_weights` depends on, beside the weights."""
        return self.layout.transforms, self.layout.block

    def general(self, sizes: Sizes) -> Kernel:
        problem = self.layout.problem
        problem = replace(
            problem,
            images=sizes.late(problem.images),
            rows=problem.rows.general(sizes),
            columns=problem.columns.general(sizes),
            source=problem.source.general(sizes),
        )
        lines = pieces(self.layout.block * self.layout.unrolled, 2 * LINE)
        return Winograd(
            replace(self.layout, problem=problem),
            sizes.late(self.batches),
            sizes.late(self.shares),
            Prefetch(sizes.late(self.prefetch.elements), lines),
        )

    def pack_weights(self, weights: Array) -> Array:
        """Transform OIHW weights, and order them by point, block, input and output."""
        layout, depth = self.layout, self.layout.problem.depth
        matrix = layout.transforms.weight_matrix()
        packed = np.zeros((layout.points, layout.blocks, depth, layout.block), np.float32)
        # A block at a time, since float64 copies of a whole layer would raise the peak of memory.
        for block in range(layout.blocks):
            filters = weights[block * layout.block :][: layout.block]
            by_tap = np.ascontiguousarray(filters.transpose(2, 3, 1, 0), np.float64)
            with np.errstate(all="ignore"):
                points = matrix @ by_tap.reshape(matrix.shape[1], -1)
                packed[:, block, :, : len(filters)] = points.reshape(layout.points, depth, -1)
        return packed

    def pack_constants(self, table: Array) -> Array:
        return table

    def emit(self, function: Function) -> None:
        layout = self.layout
        batch, share = divide(0 if self.tasks == 1 else function.number, self.shares)
        source, weights, bias, output = (function.buffer(index, "float32") for index in range(4))
        has_residual = layout.problem.residual_stride is not None
        residual = function.buffer(4, "float32") if has_residual else None
        panels = _part(layout.panels, batch, self.batches)
        stages = Stages(function, layout, panels, _part(layout.blocks, share, self.shares))
        stages.transform_inputs(source)
        stages.multiply(weights, self.prefetch.elements, self.prefetch.lines)
        stages.transform_products(bias, output, residual)


def _part(total: int, number: Index, parts: int) -> tuple[Index, Index]:
    return number * total // parts, (number + 1) * total // parts
