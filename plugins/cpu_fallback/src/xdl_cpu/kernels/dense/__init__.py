"""Dense and grouped convolution, and with it every product with a constant matrix.

A task computes a band of output rows for a share of the output channels. Where the input is
padded or quantized, the task first copies the rows that it needs into scratch, with their border
and in the working type, so the inner loop never tests an edge. That loop keeps a tile of pixels by
channel vectors in registers, and reads the weights in the order in which they were packed.

8-bit operands stay bytes where the target multiplies those exactly, or are widened to int16.

16-bit nodes use the instructions for int16. Their sums stay in int32 for as many products as cannot
overflow it, and are then added to wide totals. So that this is hundreds and not one, 16-bit weights
that meet 16-bit inputs are split into two planes of bytes, each with sums of its own.
"""

from xdl_cpu.kernels.dense.kernel import Dense
from xdl_cpu.kernels.dense.patches import Patches
from xdl_cpu.kernels.dense.problem import Bytes, DenseProblem, PartialSums, Prefetch
from xdl_cpu.kernels.dense.tiling import choose_tiling, dense_cycles, ranked_tilings

__all__ = [
    "Bytes",
    "Dense",
    "DenseProblem",
    "PartialSums",
    "Patches",
    "Prefetch",
    "choose_tiling",
    "dense_cycles",
    "ranked_tilings",
]
