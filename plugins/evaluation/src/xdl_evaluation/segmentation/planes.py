"""From a segmenter's outputs, in any layout, to the class of each pixel."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from xdl import UsageError
from xdl.ir import format_shape
from xdl.plugin import Array

MOST_CLASSES = 2**16
_SAME_PROPORTIONS = 0.05


@dataclass(frozen=True)
class Plane:
    """The class of each cell of a segmenter's output."""

    classes: Array
    count: int | None
    """How many classes there are. None if the model chose among them itself."""
    description: str


def find_plane(
    outputs: Mapping[str, Array], size: tuple[int, int], is_channels_last: bool
) -> Plane:
    """Read the first output that has rows and columns. The other arguments are of the input."""
    for name, array in outputs.items():
        array = np.squeeze(array)
        if array.ndim == 2:
            return _from_one_channel(array, name)
        if array.ndim == 3:
            axis = _class_axis(array.shape, size, is_channels_last)
            count = array.shape[axis]
            return Plane(array.argmax(axis), count, f"the best of {count} scores in '{name}'")
    shapes = ", ".join(format_shape(array.shape) for array in outputs.values())
    cause = f"No output ({shapes}) has rows and columns, as a segmenter's has"
    raise UsageError(cause, "Give another --task.")


def has_proportions(plane: Plane, size: tuple[int, int]) -> bool:
    """Tell whether a plane could be a map of an input of that size."""
    return _distortion(plane.classes.shape, size) < 4 * _SAME_PROPORTIONS


def _distortion(sides: tuple[int, ...], size: tuple[int, int]) -> float:
    return abs(math.log(max(sides[0], 1) * size[1] / (max(sides[1], 1) * size[0])))


def _class_axis(shape: tuple[int, ...], size: tuple[int, int], is_channels_last: bool) -> int:
    if_first, if_last = _distortion(shape[1:], size), _distortion(shape[:2], size)
    if (shape[1:] == size) != (shape[:2] == size):
        return 0 if shape[1:] == size else 2
    if math.isclose(if_first, if_last) or max(if_first, if_last) < _SAME_PROPORTIONS:
        return 2 if is_channels_last else 0
    return 0 if if_first < if_last else 2


def _from_one_channel(values: Array, name: str) -> Plane:
    least, most = values.min(), values.max()
    is_whole = values.dtype.kind in "biu" or bool((values == np.rint(values)).all())
    if is_whole and least >= 0 and most < MOST_CLASSES:
        return Plane(values.astype(np.int64), None, f"its value in '{name}'")
    threshold = 0.5 if least >= 0 and most <= 1 else 0
    return Plane((values > threshold).astype(np.int64), 2, f"class 1 where '{name}' > {threshold}")
