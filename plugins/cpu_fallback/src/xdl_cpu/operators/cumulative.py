"""Running sums and products."""

from __future__ import annotations

import numpy as np

from xdl.plugin import Array, Operator, TensorType
from xdl_cpu.operators.checks import like_numeric_input, positive_axis, require_one
from xdl_cpu.operators.precision import widening


def _shape(x: TensorType, axis: TensorType, *, exclusive: int = 0, reverse: int = 0) -> TensorType:
    require_one(axis, "axis")
    positive_axis(0 if axis.data is None else axis.data.item(), x.ndim)
    return like_numeric_input(x)


def _running(name: str, combine: np.ufunc) -> Operator:
    @widening
    def function(x: Array, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> Array:
        along, step = positive_axis(axis.item(), x.ndim), -1 if reverse else 1
        totals = combine.accumulate(np.moveaxis(x, along, 0)[::step], dtype=x.dtype)
        if exclusive:
            totals = np.roll(totals, 1, 0)
            totals[:1] = combine.identity
        return np.moveaxis(totals[::step], 0, along)

    return Operator(name, function, shape=_shape)


cumulative_sum = _running("CumSum", np.add)
cumulative_product = _running("CumProd", np.multiply)
