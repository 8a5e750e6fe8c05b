"""The three transforms along one axis, derived from their points of interpolation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xdl.plugin import Array
from xdl_cpu.codegen.values import Vector

TAPS = 3
# For each size of tile. The points are these, their negatives, zero and infinity. Points near 1 and
# near each other's reciprocals round least, and with so few bits every coefficient is exact.
_POSITIVE_POINTS = {2: (1.0,), 4: (0.625, 1.5)}


@dataclass(frozen=True)
class Transforms:
    """F(size, 3). Its points are in the order 0, a, -a, b, -b, ..., infinity."""

    size: int

    @property
    def points(self) -> int:
        """Also the inputs that a tile reads."""
        return self.size + TAPS - 1

    def weight_matrix(self) -> Array:
        """Return what takes a 3x3 filter to the points of both axes. It has all the divisions."""
        rows = [
            point ** np.arange(TAPS) / np.polyval(self._vanishing(but=point)[::-1], point)
            for point in self._finite_points()
        ]
        matrix = np.array([*rows, np.eye(TAPS)[-1]])
        return np.kron(matrix, matrix)

    def forward(self, inputs: Sequence[Vector]) -> list[Vector]:
        results = [_weighted_sum(self._vanishing(but=0.0), inputs)]
        for point in _POSITIVE_POINTS[self.size]:
            # A point and its negative share the sums of the even and of the odd inputs.
            factors = self._vanishing(but=point)
            even = _weighted_sum(factors[::2], inputs[::2])
            odd = _weighted_sum(factors[1::2] / point, inputs[1::2])
            results += [_add_multiple(even, sign * point, odd) for sign in (1, -1)]
        return [*results, _weighted_sum(self._vanishing(but=np.inf), inputs)]

    def backward(self, products: Sequence[Vector]) -> list[Vector]:
        at_zero, *paired, at_infinity = products
        pairs = list(zip(paired[::2], paired[1::2], strict=True))
        by_parity = [plus + minus for plus, minus in pairs], [plus - minus for plus, minus in pairs]
        ends = {0: [at_zero], self.size - 1: [at_infinity]}
        results = []
        for power in range(self.size):
            factors = [point**power for point in _POSITIVE_POINTS[self.size]]
            terms = [*by_parity[power % 2], *ends.get(power, [])]
            results.append(_weighted_sum([*factors, 1.0], terms))
        return results

    def _finite_points(self) -> list[float]:
        return [0.0, *(sign * point for point in _POSITIVE_POINTS[self.size] for sign in (1, -1))]

    def _vanishing(self, but: float) -> Array:
        """Return the polynomial that is zero at every other finite point, lowest power first."""
        return np.asarray(np.poly([point for point in self._finite_points() if point != but])[::-1])


def _weighted_sum(factors: Sequence[float] | Array, vectors: Sequence[Vector]) -> Vector:
    terms = [(float(factor), vector) for factor, vector in zip(factors, vectors, strict=False)]
    # Starting with a factor of one saves a multiplication.
    (first, total), *rest = sorted((term for term in terms if term[0]), key=lambda t: t[0] != 1)
    if first != 1:
        total *= first
    for factor, vector in rest:
        total = _add_multiple(total, factor, vector)
    return total


def _add_multiple(total: Vector, factor: float, vector: Vector) -> Vector:
    if abs(factor) == 1:
        return total + vector if factor > 0 else total - vector
    return vector.multiply_add(factor, total)
