"""Validation that many shape rules share. Each check raises ValueError."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from xdl.ir import format_shape
from xdl.plugin import Array, TensorType


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def require_float(x: TensorType) -> None:
    # Naming a type is slow, so the checks that every node passes format nothing until they fail.
    if x.dtype.kind != "f":
        raise ValueError(f"it takes floats, not {x.dtype}")


def require_numbers(x: TensorType) -> None:
    if x.dtype.kind not in "fiu":
        raise ValueError(f"it takes numbers, not {x.dtype}")


def require_single(operand: TensorType | None, x: TensorType, role: str) -> None:
    """Check a bound or a fill value. Old opsets state it as float32, whatever float `x` is."""
    if operand is None:
        return
    require(math.prod(operand.shape) == 1, f"its {role} must be one number")
    if not (operand.dtype == np.float32 and x.dtype.kind == "f"):
        common_dtype(x, operand)


def common_dtype(*operands: TensorType | None) -> np.dtype[Any]:
    """Return the one type of the operands that are present."""
    dtypes = {operand.dtype for operand in operands if operand is not None}
    if len(dtypes) != 1:
        raise ValueError(f"its inputs mix {' and '.join(sorted(map(str, dtypes)))}")
    return dtypes.pop()


def broadcast(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    if len(set(shapes)) == 1:
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listing = " and ".join(map(format_shape, shapes))
        raise ValueError(f"shapes {listing} do not broadcast") from None


def positive_axis(axis: int, rank: int) -> int:
    """Count an axis from the front."""
    require(isinstance(axis, int | np.integer), f"axis {axis!r} is not an integer")
    require(-rank <= axis < rank, f"axis {axis} is out of range for {rank} dimensions")
    return int(axis) % rank


def positive_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    positive = tuple(positive_axis(axis, rank) for axis in axes)
    require(len(set(positive)) == len(positive), f"axes {positive} repeat")
    return positive


def integers(array: Array | None) -> list[int]:
    """Read an operand that lists sizes, axes or offsets."""
    if array is None:
        return []
    require(array.dtype.kind in "iu" and array.ndim <= 1, "an input is not a list of integers")
    return [int(item) for item in array.ravel()]


def depends_on_data(*operands: TensorType | None) -> bool:
    """Tell whether any of these shape-giving operands is unknown until the model runs."""
    return any(operand is not None and operand.data is None for operand in operands)


def contents(operand: TensorType | None) -> Array | None:
    return None if operand is None else operand.data


def stand_in(x: TensorType) -> Array:
    """Return an array of this type that takes no memory, for NumPy to derive a view's shape."""
    return np.broadcast_to(np.zeros((), x.dtype), x.shape)


def like_input(x: TensorType) -> TensorType:
    return TensorType(x.shape, x.dtype)


def like_numeric_input(x: TensorType) -> TensorType:
    require_numbers(x)
    return like_input(x)


def like_float_input(x: TensorType) -> TensorType:
    require_float(x)
    return like_input(x)
