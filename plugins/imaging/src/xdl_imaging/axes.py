"""Works out which axes of a model's input are the batch, the channels, the rows and the columns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from xdl import InputError
from xdl.ir import Value, format_shape
from xdl.plugin import Array

# Where a shape can be read in two ways, the likelier number of channels decides.
CHANNEL_COUNTS = (3, 1, 4)
_ORDERS_BY_RANK = {2: ("HW",), 3: ("CHW", "HWC", "NHW"), 4: ("NCHW", "NHWC")}


@dataclass(frozen=True)
class Axes:
    """An input, seen as an image. A size that the model leaves open is None."""

    order: str
    batch: int
    channels: int
    height: int | None
    width: int | None

    @classmethod
    def of(cls, wanted: Value) -> Axes:
        """Return the likeliest reading of an input."""
        if not (candidates := readings(wanted)):
            raise InputError(
                f"Input '{wanted.name}' has shape {format_shape(wanted.shape)}, "
                "which is not that of an image with 1, 3 or 4 channels",
                "Give it a .npy file, or fix its open dimensions with --shape.",
            )
        return min(candidates, key=_unlikeliness)

    def arrange(self, pixels: Array) -> Array:
        """Turn rows, columns and channels into this order. The image fills the whole batch."""
        batch = np.broadcast_to(pixels, (self.batch, *pixels.shape))
        absent = [axis for axis in "NHWC" if axis not in self.order]
        moved = batch.transpose(["NHWC".index(axis) for axis in (*absent, *self.order)])
        return np.array(moved[(0,) * len(absent)], order="C")


def readings(wanted: Value) -> list[Axes]:
    """Return every way in which an input could be an image."""
    shape = wanted.shape or ()
    orders = _ORDERS_BY_RANK.get(len(shape), ())
    if wanted.layout in orders:
        orders = (wanted.layout,)
    # An open axis can only be taken for the channels where the layout is certain.
    open_channels = 3 if len(orders) == 1 else 0
    found = []
    for order in orders:
        sizes = {axis: size for axis, size in zip(order, shape, strict=True) if type(size) is int}
        channels = sizes.get("C", open_channels) if "C" in order else 1
        # A single row, or a batch of them, is a vector of features.
        is_vector = order == "HW" and sizes.get("H", 1) == 1
        if channels in CHANNEL_COUNTS and not is_vector and 0 not in shape:
            found.append(Axes(order, sizes.get("N", 1), channels, sizes.get("H"), sizes.get("W")))
    return found


def is_picture(array: Array) -> bool:
    """Tell whether an array is a decoded image: uint8 rows and columns, with any channels last."""
    has_its_shape = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in CHANNEL_COUNTS)
    return has_its_shape and array.dtype == np.uint8 and array.size > 0


def _unlikeliness(axes: Axes) -> tuple[bool, int]:
    return "C" not in axes.order, CHANNEL_COUNTS.index(axes.channels)
