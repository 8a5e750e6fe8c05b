"""Quantizes the weights and the bias of a convolution or an inner product."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from xdl.plugin import Array
from xdl_tidl.quantization.scheme import ROUNDING, Scheme, finest_shift

LARGEST_WEIGHT = 127
# The bias and the sum of the products each get half of the 32-bit accumulator.
_HALF_ACCUMULATOR = 2.0**30 - 1
_SMALLEST_RATIO = 2.0**-31


@dataclass(frozen=True)
class Weights:
    integers: Array
    scale: Array
    """One for each output channel, or one for all."""
    bias: Array
    """In the accumulator's units."""


def quantize_weights(
    weights: Array, bias: Array, input_scale: float, output_scale: float, scheme: Scheme
) -> Weights:
    """Quantize weights whose first axis is the output channel, so that no sum can overflow."""
    magnitudes = np.abs(weights.reshape(len(weights), -1))
    scale = np.maximum.reduce(
        [
            magnitudes.max(axis=1) / LARGEST_WEIGHT,
            # Tiny weights beside a large bias, as BatchNormalization leaves in a dead channel.
            np.abs(bias) / (input_scale * _HALF_ACCUMULATOR),
            # Inputs reach 255, and rounding at most doubles a weight.
            magnitudes.sum(axis=1) * 2 * 255 / _HALF_ACCUMULATOR,
            np.full(len(weights), _SMALLEST_RATIO * output_scale / input_scale),
        ]
    )
    scale = scheme.allowed_scale(scale if scheme.asymmetric else scale.max(keepdims=True))
    if not scheme.bare_shift:
        # Under 1% coarser weights make the 8-bit multiplier exact, which would else bias the gain.
        ratio = scale * input_scale / output_scale
        shift = finest_shift(ratio)
        scale = np.ldexp(np.ceil(np.ldexp(ratio, shift)), -shift) * output_scale / input_scale
    integers = ROUNDING.apply(weights / scale.reshape(-1, *[1] * (weights.ndim - 1)))
    steps = ROUNDING.apply(bias / (scale * input_scale))
    return Weights(integers.astype(np.int8), scale, steps.astype(np.int32))
