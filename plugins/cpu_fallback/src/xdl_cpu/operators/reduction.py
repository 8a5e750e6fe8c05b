"""Reductions along axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from xdl.ir import Method, Node, Rescale, Rounding
from xdl.plugin import Array, Operator, TensorType
from xdl_cpu.operators.checks import (
    contents,
    depends_on_data,
    integers,
    positive_axis,
    require,
)
from xdl_cpu.operators.integer import centred, finish, quantization_of


def reduced_axes(rank: int, axes: Array | None, noop_with_empty_axes: int = 0) -> tuple[int, ...]:
    listed = tuple(dict.fromkeys(positive_axis(axis, rank) for axis in integers(axes)))
    return listed if listed or noop_with_empty_axes else tuple(range(rank))


def mean_rescale(node: Node, count: int) -> Rescale | None:
    """Return the rescale from a sum of `count` centred integers to their mean, if there is one."""
    if node.arithmetic.method is not Method.FIXED_POINT:
        return node.arithmetic.output
    require(count > 0, "it averages nothing")
    source, result = quantization_of(node.input(0)), quantization_of(node.outputs[0])
    unit = Rescale.from_ratio(float(source.scale[0]) / float(result.scale[0]), Rounding.DOUBLE)
    exponent = int(unit.left_shift[0] + 31 - unit.shift[0])
    # TFLite divides the multiplier by the count, after shifting up as far as keeps it in 31 bits.
    headroom = min(count.bit_length() - 1, 32, 31 + exponent)
    multiplier, exponent = (int(unit.multiplier[0]) << headroom) // count, exponent - headroom
    return Rescale.exact(multiplier, 31 + max(-exponent, 0), Rounding.DOUBLE, max(exponent, 0))


def _reduce_shape(shape: tuple[int, ...], axes: tuple[int, ...], keepdims: int) -> tuple[int, ...]:
    if keepdims:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _resolve(
    *_: TensorType | None, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> dict[str, Any]:
    return {
        "keepdims": int(bool(keepdims)),
        "noop_with_empty_axes": int(bool(noop_with_empty_axes)),
    }


def _shape(
    x: TensorType, axes: TensorType | None = None, *, keepdims: int, noop_with_empty_axes: int
) -> TensorType | None:
    if depends_on_data(axes):
        return None
    along = reduced_axes(x.ndim, contents(axes), noop_with_empty_axes)
    return TensorType(_reduce_shape(x.shape, along, keepdims), x.dtype)


def _integer_total(node: Node, inputs: Sequence[Array | None]) -> Array | None:
    """A sum or a mean: they differ only in their rescale."""
    if node.arithmetic.output is None and node.arithmetic.method is not Method.FIXED_POINT:
        return None
    x = centred(node, inputs, 0)
    axes = reduced_axes(x.ndim, (*inputs, None)[1], node.attributes["noop_with_empty_axes"])
    rescale = mean_rescale(node, math.prod(x.shape[axis] for axis in axes))
    total = np.asarray(x.sum(axes, keepdims=bool(node.attributes["keepdims"])))
    return finish(node, total, rescale) if rescale else None


def _reduction(name: str, reduce: Callable[..., Any], **traits: Any) -> Operator:
    def function(
        x: Array, axes: Array | None = None, *, keepdims: int, noop_with_empty_axes: int
    ) -> Array:
        along = reduced_axes(x.ndim, axes, noop_with_empty_axes)
        # NumPy adds pairwise only along the last axis, so float32 sums over others would drift.
        wide = x.astype(np.float64) if x.dtype.kind == "f" else x
        return np.asarray(reduce(wide, axis=along, keepdims=bool(keepdims))).astype(x.dtype)

    return Operator(name, function, resolve=_resolve, shape=_shape, **traits)


def _limits(x: Array) -> tuple[Any, Any]:
    """Return the extremes of no elements at all."""
    if x.dtype.kind in "iu":
        return np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    return (False, True) if x.dtype.kind == "b" else (-np.inf, np.inf)


def _mean(x: Array, axis: tuple[int, ...], keepdims: bool) -> Any:
    # Unlike NumPy's mean, this is silent about an empty axis.
    count = math.prod(x.shape[each] for each in axis)
    if x.dtype.kind in "iu":
        count = max(count, 1)  # Integers have no NaN, and LiteRT gives 0.
    return x.sum(axis, np.float64, keepdims=keepdims) / count


reduce_mean = _reduction("ReduceMean", _mean, integer=_integer_total)
reduce_sum = _reduction("ReduceSum", np.sum, integer=_integer_total)
reduce_product = _reduction("ReduceProd", np.prod)
reduce_l1 = _reduction("ReduceL1", lambda x, **along: np.abs(x).sum(**along))
reduce_l2 = _reduction("ReduceL2", lambda x, **along: np.sqrt(np.square(x).sum(**along)))
reduce_squares = _reduction("ReduceSumSquare", lambda x, **along: np.square(x).sum(**along))
reduce_log_sum = _reduction("ReduceLogSum", lambda x, **along: np.log(x.sum(**along)))
reduce_log_sum_exp = _reduction("ReduceLogSumExp", np.logaddexp.reduce)
reduce_max = _reduction("ReduceMax", lambda x, **along: x.max(initial=_limits(x)[0], **along))
reduce_min = _reduction("ReduceMin", lambda x, **along: x.min(initial=_limits(x)[1], **along))


def _resolve_position(
    x: TensorType,
    *,
    axis: int = 0,
    keepdims: int = 1,
    select_last_index: int = 0,
    output_dtype: DTypeLike = "int64",
) -> dict[str, Any]:
    require(np.dtype(output_dtype) in (np.int32, np.int64), "its output must be int32 or int64")
    return {
        "axis": positive_axis(axis, x.ndim),
        "keepdims": int(bool(keepdims)),
        "select_last_index": int(bool(select_last_index)),
        "output_dtype": np.dtype(output_dtype).name,
    }


def _position_shape(
    x: TensorType, *, axis: int, keepdims: int, output_dtype: str, **_: int
) -> TensorType:
    require(x.shape[axis] > 0, "its axis is empty")
    return TensorType(_reduce_shape(x.shape, (axis,), keepdims), np.dtype(output_dtype))


def _position(name: str, find: Callable[..., Any]) -> Operator:
    def function(
        x: Array, *, axis: int, keepdims: int, select_last_index: int, output_dtype: str
    ) -> Array:
        found = find(np.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims))
        return np.asarray(x.shape[axis] - 1 - found if select_last_index else found, output_dtype)

    return Operator(name, function, resolve=_resolve_position, shape=_position_shape)


argmax = _position("ArgMax", np.argmax)
argmin = _position("ArgMin", np.argmin)
