"""Products of 8-bit integers that return their accumulators, as dynamic quantization needs.

NumPy has no fast product of integers. These use floats, where every partial sum is exact.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from xdl.ir import Node
from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators.checks import broadcast, common_dtype, require
from xdl_cpu.operators.convolution import convolution_shape, convolve, resolve_convolution
from xdl_cpu.operators.convolution import count_macs as convolution_macs
from xdl_cpu.operators.linear import matmul_shape

_ACCUMULATOR = np.dtype(np.int32)
_EXACT_IN_FLOAT32 = 2**24


def _as_real(x: TensorType, zero_point: TensorType | None) -> TensorType:
    require(x.dtype in (np.int8, np.uint8), "it takes 8-bit integers")
    common_dtype(x, zero_point)
    return TensorType(x.shape, np.dtype(np.float32))


def _centred(x: Array, zero_point: Array | None, shape: tuple[int, ...]) -> tuple[Array, int]:
    """Return `x` less its zero point as float32, and the largest magnitude that this can have."""
    limits, real = np.iinfo(x.dtype), x.astype(np.float32)
    if zero_point is None or not zero_point.any():
        return real, max(limits.max, -limits.min)
    real -= zero_point.reshape(shape)
    return real, max(limits.max - int(zero_point.min()), int(zero_point.max()) - limits.min)


def _zero_point_shape(zero_point: TensorType | Array | None, by_rows: bool) -> tuple[int, ...]:
    if zero_point is None or math.prod(zero_point.shape) == 1:
        return ()
    return (*zero_point.shape, 1) if by_rows and zero_point.ndim == 1 else zero_point.shape


def _matmul_shape(
    a: TensorType, b: TensorType, a_zero: TensorType | None = None, b_zero: TensorType | None = None
) -> TensorType:
    for x, shape in ((a, _zero_point_shape(a_zero, True)), (b, _zero_point_shape(b_zero, False))):
        require(broadcast(x.shape, shape) == x.shape, "a zero point does not fit its matrix")
    return TensorType(matmul_shape(_as_real(a, a_zero), _as_real(b, b_zero)).shape, _ACCUMULATOR)


def _matmul_macs(node: Node) -> int:
    return node.outputs[0].size * node.input(0).static_shape[-1]


@operator("MatMulInteger", shape=_matmul_shape, macs=_matmul_macs)
def integer_matmul(
    a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None
) -> Array:
    left, left_reach = _centred(a, a_zero, _zero_point_shape(a_zero, True))
    right, right_reach = _centred(b, b_zero, _zero_point_shape(b_zero, False))
    terms = _EXACT_IN_FLOAT32 // (left_reach * right_reach)

    def partial_sum(start: int) -> Array:
        part = slice(start, start + terms)
        product = left[..., part] @ (right[..., part, :] if b.ndim > 1 else right[part])
        return np.asarray(product, _ACCUMULATOR)

    total = partial_sum(0)
    for start in range(terms, a.shape[-1], terms):
        total += partial_sum(start)
    return total


def _resolve_convolution(
    x: TensorType, weights: TensorType, *_: TensorType | None, **attributes: Any
) -> dict[str, Any]:
    return resolve_convolution(x, weights, **attributes)


def _convolution_shape(
    x: TensorType,
    weights: TensorType,
    x_zero: TensorType | None = None,
    weights_zero: TensorType | None = None,
    **attributes: Any,
) -> TensorType:
    require(not _zero_point_shape(x_zero, False), "its input must have one zero point")
    fits = _zero_point_shape(weights_zero, False) in ((), weights.shape[:1])
    require(fits, "its weights must have one zero point, or one for each output channel")
    real = convolution_shape(_as_real(x, x_zero), _as_real(weights, weights_zero), **attributes)
    return TensorType(real.shape, _ACCUMULATOR)


@operator(
    "ConvInteger", resolve=_resolve_convolution, shape=_convolution_shape, macs=convolution_macs
)
def integer_convolution(
    x: Array,
    weights: Array,
    x_zero: Array | None = None,
    weights_zero: Array | None = None,
    **attributes: Any,
) -> Array:
    image, reach = _centred(x, x_zero, ())
    filters, _ = _centred(weights, weights_zero, (-1, *[1] * (weights.ndim - 1)))
    gain = np.abs(filters).reshape(len(filters), -1).sum(1, np.float64).max()
    if reach * gain <= _EXACT_IN_FLOAT32:
        return convolve(image, filters, **attributes).astype(_ACCUMULATOR)
    exact = convolve(image.astype(np.float64), filters, **attributes)
    return exact.astype(np.int64).astype(_ACCUMULATOR)
