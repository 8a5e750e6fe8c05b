"""Float 3x3 convolution by Winograd's minimal filtering, F(m x m, 3x3).

The output is cut into tiles of m x m pixels. Each tile's input is transformed to (m + 2)² points,
at each of which the convolution is one matrix product over the channels; the products are then
transformed back. That takes (m + 2)² multiplications where the definition takes 9 m².

A task does all three for a batch of tiles, in scratch that stays cached. The tiles lie on one grid
whatever the tasks are, so results do not depend on the number of threads.
"""

from xdl_cpu.kernels.winograd.kernel import Winograd
from xdl_cpu.kernels.winograd.tiling import choose_winograd, ranked_winograds, winograd_cycles

__all__ = ["Winograd", "choose_winograd", "ranked_winograds", "winograd_cycles"]
