"""Validation that many shape rules share. Each check raises ValueError."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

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


def with_numbers(x: TensorType, **parameters: float) -> TensorType:
    """The rule of a function of each float, whose attributes are all numbers."""
    numbers = all(isinstance(value, int | float) for value in parameters.values())
    require(numbers, f"its attributes {', '.join(parameters)} must be numbers")
    return like_float_input(x)


def require_integers(x: TensorType, role: str) -> None:
    if x.dtype.kind not in "iu":
        raise ValueError(f"its {role} must be integers, not {x.dtype}")


def require_one(operand: TensorType | None, role: str, kinds: str = "iu") -> None:
    """Check an operand that holds one number, of one of these NumPy kinds, if it is present."""
    if operand is not None and (math.prod(operand.shape) != 1 or operand.dtype.kind not in kinds):
        raise ValueError(f"its {role} must be one {'number' if 'f' in kinds else 'integer'}")


def require_shape(operand: TensorType | None, shape: tuple[int, ...], role: str) -> None:
    if operand is not None and operand.shape != shape:
        seen, due = format_shape(operand.shape), format_shape(shape)
        raise ValueError(f"the shape of its {role} is {seen}, where {due} is due")


def require_rank(x: TensorType, rank: int, role: str = "input") -> None:
    if x.ndim != rank:
        raise ValueError(f"its {role} must have {rank} dimensions, not {x.ndim}")


def require_choice(value: object, choices: Collection[object], name: str) -> None:
    if value not in choices:
        raise ValueError(f"its {name} is {value!r}, not one of {', '.join(map(str, choices))}")


def require_count(value: object, name: str, least: int = 1) -> None:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"its {name} is {value!r}, not an integer from {least}")


def require_indices(indices: Array | None, length: int) -> None:
    """Check indices that may count from either end, if they are known."""
    if indices is None or not indices.size:
        return
    if int(indices.min()) < -length or int(indices.max()) >= length:
        outside = indices[(indices < -length) | (indices >= length)]
        raise ValueError(f"indices {outside[:3].tolist()} are out of range for {length} elements")


def number_type(name: DTypeLike, kinds: str = "biuf") -> np.dtype[Any]:
    """Read an attribute that names the type of an output."""
    dtype = np.dtype(name)
    if dtype.kind not in kinds:
        raise ValueError(f"it cannot produce {dtype}")
    return dtype


def resolve_axis(default: int) -> Callable[..., dict[str, Any]]:
    """Return a `resolve` that counts the attribute `axis` from the front of the first input."""

    def resolve(x: TensorType, *_: object, axis: int = default, **rest: Any) -> dict[str, Any]:
        return {"axis": positive_axis(axis, x.ndim), **rest}

    return resolve
