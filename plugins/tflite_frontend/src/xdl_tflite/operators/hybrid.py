"""Hybrid layers have 8-bit weights and float activations, which they quantize as they run."""

from __future__ import annotations

import numpy as np

from xdl.ir import Rounding
from xdl.plugin import Array, TensorType, operator

_round = Rounding.HALF_AWAY.apply


def _shape(x: TensorType, *, first_axis: int, asymmetric: bool) -> list[TensorType]:
    if x.dtype != np.float32 or not -x.ndim <= first_axis < x.ndim:
        raise ValueError("its input must be float32, and have a row to quantize")
    outer = x.shape[:first_axis]
    return [x.with_shape(x.shape), x.with_shape((*outer, *[1] * (x.ndim - len(outer))))]


@operator("QuantizeRows", domain="tflite", shape=_shape)
def quantize_rows(x: Array, *, first_axis: int, asymmetric: bool) -> list[Array]:
    """Return whole numbers of steps from the zero point, as floats, and the step of each row.

    A row is the axes from `first_axis` on. It has 8 bits for its own range.
    """
    axes = tuple(range(first_axis % x.ndim, x.ndim))
    low, high = x.min(axes, keepdims=True, initial=0), x.max(axes, keepdims=True, initial=0)
    if not asymmetric:
        reach = np.maximum(high, -low)
        reach = np.where(reach == 0, 127, reach)
        return [np.clip(_round(x * (127 / reach)), -127, 127), reach / 127]
    span = (high - low).astype(np.float64)
    exact_step = np.where(span == 0, 1, span / 255)
    zero_point = np.clip(_round(-128 - low / exact_step), -128, 127).astype(np.float32)
    step = exact_step.astype(np.float32)
    return [np.clip(_round(zero_point + x * (1 / step)), -128, 127) - zero_point, step]
