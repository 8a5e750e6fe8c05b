"""Dense and grouped convolution, and with it every product with a constant matrix.

A task computes a band of output rows for a share of the output channels. Where the input is
padded or 8-bit, the task first copies the rows that it needs into scratch, with their border and
as centred int16, so the inner loop never tests an edge. That loop keeps a tile of pixels by
channel vectors in registers, and reads the weights in the order in which they were packed.
"""

from xdl_cpu.kernels.dense.kernel import Dense
from xdl_cpu.kernels.dense.problem import DenseProblem
from xdl_cpu.kernels.dense.tiling import choose_tiling

__all__ = ["Dense", "DenseProblem", "choose_tiling"]
