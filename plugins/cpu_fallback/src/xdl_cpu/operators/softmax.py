"""Softmax and its logarithm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from xdl.ir import Method, Node
from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators import fixed_point
from xdl_cpu.operators.checks import like_float_input, positive_axis, require
from xdl_cpu.operators.integer import quantization_of


def _resolve_softmax(
    x: TensorType, *, axis: int = -1, assumed_rank: int | None = None, **rest: float
) -> dict[str, Any]:
    """`assumed_rank` is what a frontend relied on to find the axis. No backend sees it."""
    require(
        assumed_rank in (None, x.ndim),
        f"it has {x.ndim} dimensions, not the {assumed_rank} declared",
    )
    return {"axis": positive_axis(axis, x.ndim), **{name: float(rest[name]) for name in rest}}


def _softmax_shape(x: TensorType, *, axis: int, beta: float = 1.0) -> TensorType:
    return like_float_input(x)


def _integer_softmax(node: Node, inputs: Sequence[Array | None]) -> Array | None:
    x = np.asarray(inputs[0])
    if node.arithmetic.method is not Method.FIXED_POINT or x.itemsize > 1 or not x.size:
        return None
    scale = float(quantization_of(node.input(0)).scale[0]) * node.attributes.get("beta", 1.0)
    require(0 <= scale < np.inf, "its beta is negative or not finite")
    steps = fixed_point.softmax(x, scale, node.attributes["axis"])
    limits = np.iinfo(node.outputs[0].static_dtype)
    return np.asarray(np.minimum(steps + limits.min, limits.max), limits.dtype)


def _working_type(x: Array) -> Any:
    """float16 would lose the small terms of a sum."""
    return np.promote_types(x.dtype, np.float32).type


@operator("Softmax", resolve=_resolve_softmax, shape=_softmax_shape, integer=_integer_softmax)
def softmax(x: Array, *, axis: int, beta: float = 1.0) -> Array:
    scaled = x * _working_type(x)(beta)
    exponentials = np.exp(scaled - scaled.max(axis, keepdims=True, initial=-np.inf))
    return np.asarray(exponentials / exponentials.sum(axis, keepdims=True), x.dtype)


@operator("LogSoftmax", resolve=_resolve_softmax, shape=lambda x, *, axis: like_float_input(x))
def log_softmax(x: Array, *, axis: int) -> Array:
    shifted = x.astype(_working_type(x)) - x.max(axis, keepdims=True, initial=-np.inf)
    # Leaving a maximum's own 1 out of the sum keeps a log-probability that is nearly zero.
    is_highest = shifted == 0
    others = np.where(is_highest, 0, np.exp(shifted)).sum(axis, keepdims=True)
    ties = is_highest.sum(axis, shifted.dtype, keepdims=True) - 1
    return np.asarray(shifted - np.log1p(others + ties), x.dtype)
