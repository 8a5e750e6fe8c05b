"""95% confidence intervals, in percent. They cover the choice of samples, and nothing else."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from xdl.plugin import Array

CONFIDENCE = 0.95
_Z = 1.959963984540054
_BISECTIONS = 50


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def wilson(successes: int, count: int) -> Estimate:
    """Return a proportion with Wilson's score interval, which holds near 0 and 100% too."""
    centre = (successes + _Z**2 / 2) / (count + _Z**2)
    radius = _Z * math.sqrt(successes * (count - successes) / count + _Z**2 / 4) / (count + _Z**2)
    low = 0.0 if successes == 0 else centre - radius
    high = 1.0 if successes == count else centre + radius
    return Estimate(100 * successes / count, 100 * low, 100 * high)


def tango(lost: int, gained: int, count: int) -> Estimate:
    """Return the difference of paired proportions, with the score interval of Tango (1998).

    Of `count` samples, only the first side has `lost` right, and only the second `gained`.
    """
    low, high = -_upper_limit(gained, lost, count), _upper_limit(lost, gained, count)
    return Estimate(100 * (lost - gained) / count, 100 * low, 100 * high)


def _upper_limit(lost: int, gained: int, count: int) -> float:
    inside, outside = (lost - gained) / count, 1.0
    for _ in range(_BISECTIONS):
        difference = (inside + outside) / 2
        # The likeliest share of gains, given this difference, is the root of a quadratic.
        linear = (2 * count - lost + gained) * difference - lost - gained
        constant = -gained * difference * (1 - difference)
        gains = (math.sqrt(max(0, linear**2 - 8 * count * constant)) - linear) / (4 * count)
        variance = count * (2 * gains + difference * (1 - difference))
        if (lost - gained - count * difference) ** 2 <= _Z**2 * variance:
            inside = difference
        else:
            outside = difference
    return inside


def bootstrap(
    sides: Sequence[Callable[[Array], Mapping[str, float]]], count: int, resamples: int
) -> dict[str, tuple[list[Estimate], Estimate | None]]:
    """Return each metric's estimates for the sides, and for the first side less the second.

    A side maps the samples' weights to its metrics. Both get the same seeded resamples.
    """
    whole = [measure(np.ones(count, np.int64)) for measure in sides]
    keys = list(whole[0])
    generator = np.random.default_rng(0)
    drawn = np.empty((resamples, len(sides), len(keys)))
    for resample in drawn:
        weights = np.bincount(generator.integers(count, size=count), minlength=count)
        for row, measure in zip(resample, sides, strict=True):
            measured = measure(weights)
            row[:] = [measured.get(key, math.nan) for key in keys]
    found = {}
    for column, key in enumerate(keys):
        values, draws = [side[key] for side in whole], drawn[:, :, column].T
        loss = None
        if len(sides) == 2:
            loss = _percentiles(values[0] - values[1], draws[0] - draws[1])
        found[key] = (list(map(_percentiles, values, draws)), loss)
    return found


def _percentiles(value: float, draws: Array) -> Estimate:
    # A resample may lack all that a metric is about, such as small objects.
    draws = draws[np.isfinite(draws)]
    if not draws.size:
        return Estimate(float(value), math.nan, math.nan)
    low, high = np.quantile(draws, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Estimate(float(value), float(min(low, value)), float(max(high, value)))
