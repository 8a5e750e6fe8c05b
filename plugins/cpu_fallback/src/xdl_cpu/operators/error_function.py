"""The error function, which NumPy lacks, and GELU, which is built on it."""

from __future__ import annotations

import functools
import math

import numpy as np
from numpy.polynomial import hermite

from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators.checks import like_float_input, require

# From here on, erf is 1 in float64.
_SATURATION = 6
# With these, the first omitted term of each series is below float64's precision.
_KNOTS_PER_UNIT = 256
_DEGREE = 6


@functools.cache
def _taylor_coefficients() -> Array:
    """Return erf's series around each knot, a row for each power."""
    knots = np.arange(_SATURATION * _KNOTS_PER_UNIT + 1) / _KNOTS_PER_UNIT
    slope = 2 / math.sqrt(math.pi) * np.exp(-(knots**2))
    # The derivatives of a Gaussian are itself times the Hermite polynomials, of alternating sign.
    derivatives = hermite.hermvander(-knots, _DEGREE - 1).T * slope
    factorials = np.cumprod(np.arange(1, _DEGREE + 1))
    return np.vstack([list(map(math.erf, knots)), derivatives / factorials[:, None]])


def _erf(x: Array) -> Array:
    """Sum the series around the nearest knot, in float64."""
    size = np.minimum(np.abs(x, dtype=np.float64), _SATURATION)
    # A NaN takes any knot, and comes back through its distance from it.
    knot = np.rint(np.fmax(size, 0) * _KNOTS_PER_UNIT).astype(np.intp)
    distance = size - knot / _KNOTS_PER_UNIT
    total = np.zeros_like(size)
    for coefficients in _taylor_coefficients()[::-1]:
        total *= distance
        total += coefficients[knot]
    return np.asarray(np.copysign(total, x))


@operator("Erf", shape=like_float_input)
def erf(x: Array) -> Array:
    return _erf(x).astype(x.dtype)


def _gelu_shape(x: TensorType, *, approximate: str = "none") -> TensorType:
    require(approximate in ("none", "tanh"), "its attribute approximate must be none or tanh")
    return like_float_input(x)


@operator("Gelu", shape=_gelu_shape)
def gelu(x: Array, *, approximate: str = "none") -> Array:
    wide = x.astype(np.float64)
    if approximate == "tanh":
        gate = np.tanh(math.sqrt(2 / math.pi) * wide * (1 + 0.044715 * wide * wide))
    else:
        gate = _erf(wide / math.sqrt(2))
    return np.asarray(wide / 2 * (1 + gate), x.dtype)
