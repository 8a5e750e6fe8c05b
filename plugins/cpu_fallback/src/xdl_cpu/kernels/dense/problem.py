"""What a dense convolution computes, and how it is cut up."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from xdl.plugin import Array
from xdl_cpu.codegen.sizes import Sizes
from xdl_cpu.kernels.base import Axis, Strides, general_stride, pieces
from xdl_cpu.kernels.epilogue import Epilogue

# In pixels, and in elements. A row whose length is open is no shorter than either.
WIDEST_TILE = 8
WIDEST_VECTOR = 32
CACHE_LINE = 64
WORD = 4
"""The bytes of a lane."""
# Weights larger than this come from memory or the last cache, too slowly for the first tile.
_PREFETCHED_WEIGHT_BYTES = 256 * 1024


@dataclass(frozen=True)
class PartialSums:
    """How a wide accumulator is made of int32 sums."""

    planes: int
    """One for whole weights, or two for their low and their high bytes."""
    longest: int
    """The most products that a sum can take."""


@dataclass(frozen=True)
class Bytes:
    """How 8-bit operands are multiplied as they are, four to a lane."""

    inputs: str
    weights: str
    is_shifted: bool
    """Whether one number was taken off all weights, so that they fit their type."""
    steps: int = 0
    """How many are summed in 16 bits, under a proof. None are if the target has a dot product."""

    @property
    def chunk(self) -> int:
        return self.steps * WORD

    def shift(self, weights: Array) -> int:
        """Return the least number to take off the weights, and off the zeros that pad them."""
        if not self.is_shifted:
            return 0
        limits = np.iinfo(self.weights)
        return min(int(weights.min()) - limits.min, 0) + max(int(weights.max()) - limits.max, 0)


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
    bytes: Bytes | None = None
    """Without it, integers are widened to int16."""

    @property
    def channels(self) -> int:
        return self.groups * self.depth

    @property
    def has_notes(self) -> bool:
        return self.bytes is not None and self.bytes.steps > 0

    @property
    def sums_inputs(self) -> bool:
        """Whether each pixel of a tile has one more total, that undoes the weights' shift."""
        return self.bytes is not None and self.bytes.is_shifted and not self.has_notes

    @property
    def header_length(self) -> int:
        """The bytes before the packed weights: their shift, and a line further on any limits."""
        if self.bytes is None:
            return 0
        return CACHE_LINE * (1 + pieces(self.channels, CACHE_LINE) * self.has_notes)

    @property
    def planes(self) -> int:
        return self.partial_sums.planes if self.partial_sums else 1

    @property
    def is_float(self) -> bool:
        return self.source_dtype == "float32"

    @property
    def working_dtype(self) -> np.dtype[np.generic]:
        """The type of the inputs that the inner loop reads."""
        if self.bytes:
            return np.dtype(self.bytes.inputs)
        return np.dtype("float32" if self.is_float else "int16")

    @property
    def weight_dtype(self) -> np.dtype[np.generic]:
        return np.dtype(self.bytes.weights) if self.bytes else self.working_dtype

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
        pixel = self.channels * (2 if self.has_notes else 1)
        return Strides(0, self.columns.span(self.columns.outputs) * pixel, pixel, 1)

    @property
    def runs(self) -> int:
        """How many evenly spaced runs of input one row of the window covers."""
        strides = self.strides
        has_gaps = self.columns.dilation * strides.pixel != self.depth * strides.channel
        return self.columns.taps if has_gaps else 1

    @property
    def run_length(self) -> int:
        return self.columns.taps * self.depth // self.runs

    def general(self, sizes: Sizes) -> DenseProblem:
        """Leave open the batch, the rows and, unless they are few, the columns."""
        columns, source = self.columns, self.source._replace(image=sizes.late(self.source.image))
        inside = min(columns.size, columns.size + columns.overhang)
        if columns.outputs >= WIDEST_TILE and inside * self.groups * self.depth >= WIDEST_VECTOR:
            columns, source = columns.general(sizes), source._replace(row=sizes.late(source.row))
        if self.copies_input:
            source = source._replace(channel=general_stride(source.channel, sizes))
        rows = self.rows.general(sizes)
        return replace(
            self, images=sizes.late(self.images), rows=rows, columns=columns, source=source
        )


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
    unrolls: bool = False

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
        """Return the steps in a run."""
        return pieces(problem.run_length, self.products)

    def unrolled(self, problem: DenseProblem) -> int:
        """Return the steps in one turn of the inner loop."""
        if problem.bytes and problem.has_notes:
            return problem.bytes.steps
        counts = (4, 3, 2, 1) if self.unrolls else (1,)
        return next(count for count in counts if self.steps(problem) % count == 0)


@dataclass(frozen=True)
class Prefetch:
    """Each tile fetches its part of the next block, so that memory is read at an even pace."""

    elements: int
    """For each step."""
    lines: int
    """For each turn of the inner loop."""

    @classmethod
    def plan(cls, problem: DenseProblem, tiling: Tiling) -> Prefetch | None:
        if problem.weight_bytes <= _PREFETCHED_WEIGHT_BYTES or tiling.tiles(problem) == 1:
            return None
        elements = pieces(tiling.block * tiling.products * problem.planes, tiling.tiles(problem))
        size = tiling.unrolled(problem) * elements * problem.working_dtype.itemsize
        return cls(elements, pieces(size, CACHE_LINE))
