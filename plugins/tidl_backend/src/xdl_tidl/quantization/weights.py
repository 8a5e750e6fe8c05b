"""Quantizes the weights and the bias of a convolution or an inner product."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from xdl.plugin import Array
from xdl_tidl.quantization.scheme import ROUNDING, Scheme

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


@dataclass(frozen=True)
class RealWeights:
    """A layer's parameters as real numbers, with the output channel first."""

    weights: Array
    bias: Array
    step: float | None = None
    """The one scale of which all weights are multiples, if the model is quantized so."""


def quantize_weights(
    real: RealWeights, input_scale: float, output_scale: float, scheme: Scheme
) -> Weights:
    """Quantize weights and bias, so that no sum can overflow."""
    weights, bias = real.weights, real.bias
    magnitudes = np.abs(weights.reshape(len(weights), -1))
    filling = magnitudes.max(axis=1) / LARGEST_WEIGHT
    if real.step is not None and not scheme.asymmetric:
        candidates = (real.step, max(float(filling.max()), real.step))
        filling[:] = min(candidates, key=lambda scale: _damage(magnitudes, scale))
    scale = np.maximum.reduce(
        [
            filling,
            # Tiny weights beside a large bias, as BatchNormalization leaves in a dead channel.
            np.abs(bias) / (input_scale * _HALF_ACCUMULATOR),
            # Inputs reach 255, and rounding at most doubles a weight.
            magnitudes.sum(axis=1) * 2 * 255 / _HALF_ACCUMULATOR,
            np.full(len(weights), _SMALLEST_RATIO * output_scale / input_scale),
        ]
    )
    scale = scheme.allowed_scale(scale if scheme.asymmetric else scale.max(keepdims=True))
    integers = _integers(weights, scale.reshape(-1, *[1] * (weights.ndim - 1)))
    steps = ROUNDING.apply(bias / (scale * input_scale))
    return Weights(integers.astype(np.int8), scale, steps.astype(np.int32))


def _integers(weights: Array, scale: Array | float) -> Array:
    return np.asarray(np.clip(ROUNDING.apply(weights / scale), -LARGEST_WEIGHT, LARGEST_WEIGHT))


def _damage(rows: Array, scale: float) -> float:
    """Sum the relative error that a scale leaves in each output channel.

    A model that was trained quantized has channels of only a few levels, which a coarser scale
    ruins. Keeping its scale saturates a few large weights instead, and is often the lesser harm.
    """
    noise = np.square(_integers(rows, scale) * scale - rows).sum(axis=1)
    signal = np.square(rows).sum(axis=1)
    return float((noise[signal > 0] / signal[signal > 0]).sum())
