"""Patterns in a layer's own error, by which a small fault is told from rounding of the same size.

Rounded weights and results err by chance: in many channels, and in either direction. A fault errs
in one channel alone, or in the same direction in all.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from xdl.plugin import Array
from xdl_evaluation.comparison.noise import decibels

Pattern = dict[str, Any]

_LEAST_CHANNELS = 4
# In standard errors of the mean over the channels. A few channels need more, as in Student's t.
_CERTAIN, _CERTAIN_OF_FEW = 6.0, 100.0
# Of the layer's own noise. A calibrated bias that explains this much also lessens the error.
_LEAST_SHARE = 0.4
_LEAST_GAIN = 0.01
# Truncation is off by half a step.
_LEAST_STEPS = 0.4
# A channel's lead over the next noisiest, less its own ratio. Published models reach 9 dB on TIDL.
_LONE_DECIBELS = 15.0


class Patterns:
    """Sums by channel. The arrays have the axes (before, channel, after)."""

    def __init__(self, channels: int) -> None:
        self._signal, self._noise, self._product = np.zeros((3, channels))
        self._steps, self._rounded, self._rounding_noise = np.zeros((3, channels))
        self._squared_steps = 0.0

    def add(self, due: Array, error: Array, step: Array | None) -> None:
        """Take one frame, in which what saturates has no error. `step` is the format's."""
        self._signal += _sums(due, due)
        self._noise += _sums(error, error)
        self._product += _sums(due, error)
        if step is not None:
            is_rounded = due != 0  # What a Relu has cut off is not.
            steps = error * is_rounded / step
            self._steps += steps.sum(axis=(0, 2))
            self._squared_steps += float(np.vdot(steps, steps))
            self._rounded += is_rounded.sum(axis=(0, 2))
            self._rounding_noise += _sums(step, step) / 12

    def find(self, may_be_offset: bool) -> Pattern | None:
        """Return the pattern, if there is one."""
        if len(self._noise) < _LEAST_CHANNELS or not 0 < self._noise.sum() < math.inf:
            return None
        gain = _common_ratio(self._product, self._signal, self._noise.sum())
        steps = _common_ratio(self._steps, self._rounded, self._squared_steps)
        # Either looks like the other on positive numbers, so the one that explains more wins.
        found = [(gain[1], "gain", gain[0])] if abs(gain[0]) >= _LEAST_GAIN else []
        if abs(steps[0]) >= _LEAST_STEPS and not may_be_offset:
            found.append((steps[1], "offset", steps[0]))
        share, kind, size = max(found, default=(0.0, "", 0.0))
        return {"kind": kind, "size": size} if share >= _LEAST_SHARE else self._lone_channel()

    def _lone_channel(self) -> Pattern | None:
        index = int(np.argmax(self._noise))
        others = max(np.delete(self._noise, index).max(), self._rounding_noise[index])
        lead = decibels(self._noise[index], others)
        own = decibels(self._signal[index], self._noise[index])
        if lead - max(own, 0) < _LONE_DECIBELS:
            return None
        return {"kind": "channel", "size": own, "index": index}


def describe_pattern(pattern: Pattern) -> str:
    """Put a pattern into words."""
    size = pattern["size"]
    if pattern["kind"] == "gain":
        return f"its results are {abs(size):.1%} too {'large' if size > 0 else 'small'}"
    if pattern["kind"] == "offset":
        return f"its results are {abs(size):.1f} steps too {'high' if size > 0 else 'low'}"
    kept = f"keeps {size:.1f} dB" if size > 0 else "is ruined"
    return f"its channel {pattern['index']} alone is wrong, and {kept}"


def _sums(one: Array, other: Array) -> Array:
    return np.asarray(np.einsum("bcp,bcp->c", one, other))


def _common_ratio(parts: Array, wholes: Array, noise: float) -> tuple[float, float]:
    """Return the ratio of the totals, and its share of the noise, if the channels agree on it."""
    channels = np.count_nonzero(wholes)
    if channels < _LEAST_CHANNELS or not noise:
        return 0.0, 0.0
    ratio = float(parts.sum() / wholes.sum())
    error = np.linalg.norm(parts - ratio * wholes) / wholes.sum()
    if abs(ratio) <= error * (_CERTAIN + _CERTAIN_OF_FEW / (channels - 1) ** 2):
        return 0.0, 0.0
    return ratio, float(ratio * parts.sum() / noise)
