"""How a Winograd convolution is cut up, and where its intermediate values lie in scratch."""

from __future__ import annotations

from dataclasses import dataclass

from xdl_cpu.kernels.base import pieces
from xdl_cpu.kernels.dense.problem import CACHE_LINE, DenseProblem
from xdl_cpu.kernels.winograd.transforms import Transforms

FLOAT_BYTES = 4
LINE = CACHE_LINE // FLOAT_BYTES


@dataclass(frozen=True)
class Layout:
    """A panel is the tiles whose products are in registers together.

    Scratch has a row of zeros, a row for results that fall outside the image, and then the panels.
    Each has its inputs and then its products, both by point, tile and channel. Lengths are floats.
    """

    problem: DenseProblem
    transforms: Transforms
    lanes: int
    panel: int
    vectors: int

    @property
    def points(self) -> int:
        return self.transforms.points**2

    @property
    def tiles_down(self) -> int:
        return pieces(self.problem.rows.outputs, self.transforms.size)

    @property
    def tiles_across(self) -> int:
        return pieces(self.problem.columns.outputs, self.transforms.size)

    @property
    def tiles(self) -> int:
        return self.problem.images * self.tiles_down * self.tiles_across

    @property
    def panels(self) -> int:
        return pieces(self.tiles, self.panel)

    @property
    def block(self) -> int:
        """The output channels that are in registers together."""
        return self.lanes * self.vectors

    @property
    def blocks(self) -> int:
        return pieces(self.problem.width, self.block)

    @property
    def totals(self) -> int:
        return self.panel * self.vectors

    @property
    def unrolled(self) -> int:
        """The input channels in one turn of the inner loop."""
        return next(count for count in (4, 3, 2, 1) if self.problem.depth % count == 0)

    @property
    def block_weights(self) -> int:
        """At one point."""
        return self.problem.depth * self.block

    @property
    def input_row(self) -> int:
        return pieces(self.problem.depth, self.lanes) * self.lanes

    @property
    def product_row(self) -> int:
        return self.blocks * self.block

    @property
    def input_point(self) -> int:
        return _odd_lines(self.panel * self.input_row)

    @property
    def product_point(self) -> int:
        return _odd_lines(self.panel * self.product_row)

    @property
    def first_panel(self) -> int:
        return _odd_lines(self.input_row + self.product_row)

    @property
    def panel_length(self) -> int:
        return _odd_lines(self.points * (self.input_point + self.product_point))


def _odd_lines(length: int) -> int:
    """Round a stride up, so that what lies at its multiples falls into different cache sets."""
    return (pieces(length, LINE) | 1) * LINE
