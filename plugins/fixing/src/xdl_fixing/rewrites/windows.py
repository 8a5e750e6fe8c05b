"""The geometry that convolutions and pools share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xdl.ir import Node
from xdl.plugin import Array


@dataclass(frozen=True)
class Window:
    """A node's window. Each array has one entry for each spatial axis."""

    layout: str
    batch: int
    channels: int
    plane: Array
    """The input's."""
    outputs: Array
    kernel: Array
    strides: Array
    dilations: Array
    before: Array
    after: Array

    @classmethod
    def of(cls, node: Node) -> Window:
        """A global pool's window is the whole plane."""
        given, shape = node.attributes, node.input(0).static_shape
        is_last, rank = given["layout"] == "NHWC", len(shape) - 2
        spatial = slice(1, -1) if is_last else slice(2, None)
        return cls(
            given["layout"],
            shape[0],
            shape[-1 if is_last else 1],
            np.array(shape[spatial]),
            np.array(node.outputs[0].static_shape[spatial]),
            np.array(given.get("kernel_shape", shape[spatial])),
            np.array(given.get("strides", [1] * rank)),
            np.array(given.get("dilations", [1] * rank)),
            *np.reshape(given.get("pads", [0] * 2 * rank), (2, rank)),
        )

    @property
    def extents(self) -> Array:
        """The span of the dilated kernel."""
        return np.asarray((self.kernel - 1) * self.dilations + 1)

    @property
    def reach(self) -> Array:
        """How far the last window goes beyond the plane."""
        end = (self.outputs - 1) * self.strides + self.extents
        return np.asarray(np.maximum(end - self.before - self.plane, 0))

    @property
    def is_dense_plane(self) -> bool:
        """Whether it has two axes, and no gaps between its taps."""
        return len(self.plane) == 2 and bool(np.all(self.dilations == 1))

    @property
    def stride(self) -> int | None:
        """The stride that all axes share, if they do."""
        return int(self.strides[0]) if np.all(self.strides == self.strides[0]) else None

    @property
    def is_global(self) -> bool:
        return bool(np.all(self.kernel == self.plane) and not (self.before + self.after).any())

    @property
    def first_axis(self) -> int:
        """Where the spatial axes begin."""
        return 1 if self.layout == "NHWC" else 2

    def arrange(self, batch: int, channels: int, plane: ArrayLike) -> list[int]:
        """Put sizes or widths in the order of the layout."""
        sizes = np.ravel(plane).tolist()
        return [batch, *sizes, channels] if self.layout == "NHWC" else [batch, channels, *sizes]


def sliding(
    kernel: ArrayLike, strides: ArrayLike = 1, before: ArrayLike = 0, after: ArrayLike = 0
) -> dict[str, Any]:
    """Return a window's attributes. One number stands for all the axes of the kernel."""
    sides, steps, starts, ends = (
        tuple(each.tolist()) for each in np.broadcast_arrays(kernel, strides, before, after)
    )
    return {"kernel_shape": sides, "strides": steps, "pads": starts + ends}
