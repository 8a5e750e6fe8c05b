"""What a dense convolution computes, and how it is cut up."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from xdl_cpu.kernels.base import Axis, Strides, pieces
from xdl_cpu.kernels.epilogue import Epilogue


@dataclass(frozen=True)
class PartialSums:
    """How a wide accumulator is made of int32 sums."""

    planes: int
    """One for whole weights, or two for their low and their high bytes."""
    longest: int
    """The most products that a sum can take."""


@dataclass(frozen=True)
class DenseProblem:
    images: int
    rows: Axis
    columns: Axis
    groups: int
    depth: int
    """Input channels in a group."""
    width: int
    """Output channels in a group."""
    source: Strides
    source_dtype: str
    output_stride: int
    """From pixel to pixel. Rows and images follow each other without a gap."""
    residual_stride: int | None
    epilogue: Epilogue
    partial_sums: PartialSums | None = None

    @property
    def planes(self) -> int:
        return self.partial_sums.planes if self.partial_sums else 1

    @property
    def is_float(self) -> bool:
        return self.source_dtype == "float32"

    @property
    def working_dtype(self) -> np.dtype[np.generic]:
        return np.dtype("float32" if self.is_float else "int16")

    @property
    def weight_bytes(self) -> int:
        taps = self.rows.taps * self.columns.taps
        count = self.groups * self.width * self.depth * taps
        return count * self.planes * self.working_dtype.itemsize

    @property
    def copies_input(self) -> bool:
        return not self.is_float or self.rows.is_padded or self.columns.is_padded

    @property
    def strides(self) -> Strides:
        """The strides of what the inner loop reads."""
        if not self.copies_input:
            return self.source
        channels = self.groups * self.depth
        return Strides(0, self.columns.span(self.columns.outputs) * channels, channels, 1)

    @property
    def runs(self) -> int:
        """How many evenly spaced runs of input one row of the window covers."""
        strides = self.strides
        has_gaps = self.columns.dilation * strides.pixel != self.depth * strides.channel
        return self.columns.taps if has_gaps else 1

    @property
    def run_length(self) -> int:
        return self.columns.taps * self.depth // self.runs


@dataclass(frozen=True)
class Tiling:
    lanes: int
    products: int
    """The input channels that one step of the inner loop takes."""
    pixels: int
    vectors: int
    band: int
    """Output rows in a task."""
    shares: int
    """Tasks among which a band's blocks of channels are divided."""
    pixels_outside: bool
    """Visit every block for one tile before the next tile: good while all weights stay cached."""

    @property
    def block(self) -> int:
        """The output channels of a tile."""
        return self.lanes * self.vectors

    def bands(self, problem: DenseProblem) -> int:
        return pieces(problem.rows.outputs, self.band)

    def blocks(self, problem: DenseProblem) -> int:
        """Return the blocks in a group."""
        return pieces(problem.width, self.block)

    def tiles(self, problem: DenseProblem) -> int:
        """Return the tiles in a band, for each block."""
        return pieces(self.band * problem.columns.outputs, self.pixels)

    def steps(self, problem: DenseProblem) -> int:
        """Return the turns of the inner loop in a run."""
        return pieces(problem.run_length, self.products)
