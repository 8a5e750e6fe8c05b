"""The axes of a chart."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

_STEPS = (1, 2, 5)
_MOST_TICKS = 7


@dataclass(frozen=True)
class Scale:
    """Maps the values from the first tick to the last onto the pixels from `start` to `end`."""

    ticks: Sequence[float]
    start: float
    end: float
    is_logarithmic: bool = False

    def __call__(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        value = min(max(value, low), high)
        if self.is_logarithmic:
            low, high, value = math.log(low), math.log(high), math.log(value)
        return round(self.start + (self.end - self.start) * (value - low) / (high - low), 1)


def linear(values: Sequence[float], start: float, end: float) -> Scale:
    """Return a scale with round ticks that spans the values."""
    low, high = min(values), max(values)
    if math.isclose(low, high, abs_tol=1e-9):
        low, high = low - 1, high + 1
    least = (high - low) / (_MOST_TICKS - 1)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(each * power for each in (*_STEPS, 10) if each * power >= least)
    steps = range(math.floor(low / step), math.ceil(high / step) + 1)
    return Scale([each * step for each in steps], start, end)


def percentages(values: Sequence[float], start: float, end: float) -> Scale:
    """Return a linear scale that stays within 0 and 100."""
    ticks = linear(values or [0, 100], start, end).ticks
    return Scale([tick for tick in ticks if 0 <= round(tick, 9) <= 100], start, end)


def logarithmic(values: Sequence[float], start: float, end: float) -> Scale:
    """Return a scale that spans positive values that differ."""
    low, high = min(values), max(values)
    powers = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 2)
    steps = _STEPS if len(powers) <= _MOST_TICKS else (1,)
    ticks = [step * 10.0**power for power in powers for step in steps]
    first = max(tick for tick in ticks if tick <= low)
    last = min(tick for tick in ticks if tick >= high)
    return Scale([tick for tick in ticks if first <= tick <= last], start, end, True)
