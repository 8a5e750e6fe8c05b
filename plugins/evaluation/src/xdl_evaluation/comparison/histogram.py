"""Two histograms on the same bins, whose range is not known in advance."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from xdl.plugin import Array

_BINS = 512
_SHOWN_BINS = 64


class Histograms:
    """The bins span from -reach to reach. That is a power of two, so growing merges whole bins."""

    def __init__(self) -> None:
        self._reach = 2.0**-126
        self._counts = np.zeros((2, _BINS), np.int64)

    def add(self, reference: Array, compared: Array, largest: float) -> None:
        """Count finite numbers, none of which is further from zero than `largest`."""
        if largest >= self._reach:
            self._grow(2.0 ** min(math.frexp(largest)[1], 1023))
        for counts, numbers in zip(self._counts, (reference, compared), strict=True):
            places = numbers.ravel() * (_BINS / 2 / self._reach)
            places += _BINS / 2
            counts += np.bincount(places.clip(0, _BINS - 1).astype(np.intp), minlength=_BINS)

    def describe(self) -> dict[str, Any]:
        """Return the bins that are in use, merged until they are few."""
        used = np.flatnonzero(self._counts.sum(axis=0))
        first, end = (int(used[0]), int(used[-1]) + 1) if used.size else (0, 1)
        stride = math.ceil((end - first) / _SHOWN_BINS)
        starts = np.arange(first, end, stride)
        reference, compared = np.add.reduceat(self._counts[:, :end], starts, axis=1).tolist()
        edges = (np.append(starts, starts[-1] + stride) / (_BINS / 2) - 1) * self._reach
        return {"edges": edges.tolist(), "reference": reference, "compared": compared}

    def _grow(self, reach: float) -> None:
        centres = (np.arange(_BINS) + 0.5 - _BINS / 2) * (self._reach / reach)
        places = np.floor(centres).astype(np.intp) + _BINS // 2
        merged = np.zeros_like(self._counts)
        np.add.at(merged.T, places, self._counts.T)
        self._counts, self._reach = merged, reach
