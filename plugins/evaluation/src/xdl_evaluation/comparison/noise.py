"""Signal and noise, of tensors that may hold NaN or infinity."""

from __future__ import annotations

import math

import numpy as np

from xdl.plugin import Array

IDENTICAL = 200.0
"""The decibels of no error at all. Its negative stands for NaN, or for a wrong shape."""


def decibels(signal: float, noise: float) -> float:
    """Return a signal-to-noise ratio that JSON can hold."""
    if noise == 0:
        return IDENTICAL
    if not (0 < signal < math.inf and math.isfinite(noise)):
        return -IDENTICAL
    return float(np.clip(10 * (math.log10(signal) - math.log10(noise)), -IDENTICAL, IDENTICAL))


def in_words(ratio: float) -> str:
    """Write a ratio for a sentence."""
    return {IDENTICAL: "all of the signal", -IDENTICAL: "no signal"}.get(ratio, f"{ratio:.1f} dB")


def difference(due: Array, got: Array) -> Array:
    """Subtract. The same infinity or NaN on both sides, as in a mask, is no error."""
    if due.shape != got.shape:
        return np.full(due.shape if due.size else 1, np.nan)
    with np.errstate(all="ignore"):
        error = np.asarray(np.subtract(got, due, dtype=np.float64))
        if not math.isfinite(error.sum()):
            error[(got == due) | (np.isnan(got) & np.isnan(due))] = 0
    return error


def finite(numbers: Array) -> Array:
    """Return the numbers in float64, with zero for those that are not finite."""
    numbers = np.asarray(numbers, np.float64)
    with np.errstate(all="ignore"):
        is_finite = math.isfinite(numbers.sum())
    return numbers if is_finite else np.nan_to_num(numbers, nan=0, posinf=0, neginf=0)


def energy(numbers: Array) -> float:
    """Return the sum of the squares."""
    with np.errstate(all="ignore"):
        return float(np.vdot(numbers, numbers))


def snr_between(due: Array, got: Array) -> float:
    """Return the signal-to-noise ratio of one pair of tensors."""
    return decibels(energy(finite(due)), energy(difference(due, got)))
