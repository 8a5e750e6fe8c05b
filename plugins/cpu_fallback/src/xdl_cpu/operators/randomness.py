"""Random tensors. A node with a seed draws the same numbers in every run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from xdl.plugin import Array, Operator, TensorType, operator
from xdl_cpu.operators.checks import (
    number_type,
    require,
    require_count,
    require_float,
    require_rank,
)

_Draw = Callable[..., Array]


def _generator(seed: float | None) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else int(np.float64(seed).view(np.uint64)))


def _normal(
    shape: Sequence[int], *, seed: float | None = None, mean: float = 0.0, scale: float = 1.0
) -> Array:
    return np.asarray(mean + scale * _generator(seed).standard_normal(shape))


def _uniform(
    shape: Sequence[int], *, seed: float | None = None, low: float = 0.0, high: float = 1.0
) -> Array:
    # Drawn in float64, a number could round up to the upper bound, which is excluded.
    return np.asarray(low + (high - low) * _generator(seed).random(shape, np.float32))


def _of_shape(name: str, draw: _Draw) -> Operator:
    def rule(*, shape: Sequence[int], dtype: DTypeLike = "float32", **_: float) -> TensorType:
        for size in shape:
            require_count(size, "size", least=0)
        return TensorType(tuple(shape), number_type(dtype, "f"))

    def function(*, shape: Sequence[int], dtype: DTypeLike = "float32", **rest: float) -> Array:
        return draw(tuple(shape), **rest).astype(number_type(dtype))

    return Operator(name, function, shape=rule, pure=False)


def _like_input(name: str, draw: _Draw) -> Operator:
    def rule(x: TensorType, *, dtype: DTypeLike | None = None, **_: float) -> TensorType:
        return TensorType(x.shape, number_type(dtype or x.dtype, "f"))

    def function(x: Array, *, dtype: DTypeLike | None = None, **rest: float) -> Array:
        return draw(x.shape, **rest).astype(number_type(dtype or x.dtype))

    return Operator(name, function, shape=rule, pure=False)


random_normal = _of_shape("RandomNormal", _normal)
random_uniform = _of_shape("RandomUniform", _uniform)
random_normal_like = _like_input("RandomNormalLike", _normal)
random_uniform_like = _like_input("RandomUniformLike", _uniform)


def _bernoulli_shape(x: TensorType, *, dtype: DTypeLike | None = None, **_: Any) -> TensorType:
    require_float(x)
    return TensorType(x.shape, number_type(dtype or x.dtype))


@operator("Bernoulli", shape=_bernoulli_shape, pure=False)
def bernoulli(x: Array, *, dtype: DTypeLike | None = None, seed: float | None = None) -> Array:
    return np.asarray(_uniform(x.shape, seed=seed) < x, number_type(dtype or x.dtype))


def _multinomial_shape(
    x: TensorType, *, dtype: DTypeLike = "int32", sample_size: int = 1, **_: Any
) -> TensorType:
    require_float(x)
    require_rank(x, 2)
    require(x.shape[1], "it has no classes")
    require_count(sample_size, "sample_size")
    return TensorType((x.shape[0], sample_size), number_type(dtype, "i"))


@operator("Multinomial", shape=_multinomial_shape, pure=False)
def multinomial(
    x: Array, *, dtype: DTypeLike = "int32", sample_size: int = 1, seed: float | None = None
) -> Array:
    logits = x.astype(np.float64)
    totals = np.exp(logits - logits.max(1, keepdims=True)).cumsum(1)
    require(np.isfinite(totals).all(), "its logits are not finite")
    draws = _generator(seed).random((len(x), sample_size)) * totals[:, -1:]
    classes = [row.searchsorted(draw, "right") for row, draw in zip(totals, draws, strict=True)]
    return np.array(classes, number_type(dtype)).reshape(draws.shape)
