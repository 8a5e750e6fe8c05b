"""Fourier transforms, windows and mel filters. A last axis of two holds a complex number."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike

from xdl.plugin import Array, Operator, TensorType, operator
from xdl_cpu.operators.checks import (
    common_dtype,
    contents,
    depends_on_data,
    number_type,
    positive_axis,
    require,
    require_count,
    require_float,
    require_one,
    require_rank,
    require_shape,
)


def _check_signal(x: TensorType, must_be_real: bool) -> None:
    require_float(x)
    require(x.ndim >= 2 and x.shape[-1] in (1, 2), "its last axis must have 1 or 2 elements")
    require(x.shape[-1] == 1 or not must_be_real, "a one-sided transform takes a real signal")


def _from_parts(x: Array) -> Array:
    wide = x.astype(np.promote_types(x.dtype, np.float32))
    return wide[..., 0] if x.shape[-1] == 1 else wide[..., 0] + 1j * wide[..., 1]


def _to_parts(x: Array, dtype: np.dtype[Any]) -> Array:
    return np.stack([x.real, x.imag] if x.dtype.kind == "c" else [x], -1).astype(dtype)


def _axis_and_length(
    shape: tuple[int, ...], length: Array | None, axis: Array | None, from_half: bool
) -> tuple[int, int]:
    along = positive_axis(-2 if axis is None else axis.item(), len(shape))
    require(along < len(shape) - 1, "its axis is that of the real and imaginary parts")
    whole = 2 * (shape[along] - 1) if from_half else shape[along]
    count = whole if length is None else length.item()
    require_count(count, "length")
    return along, count


def _transform_shape(
    x: TensorType,
    length: TensorType | None = None,
    axis: TensorType | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> TensorType | None:
    _check_signal(x, bool(onesided and not inverse))
    require_one(length, "length")
    require_one(axis, "axis")
    if depends_on_data(length, axis):
        return None
    from_half = bool(onesided and inverse)
    along, count = _axis_and_length(x.shape, contents(length), contents(axis), from_half)
    shape = [*x.shape[:-1], 1 if from_half else 2]
    shape[along] = count // 2 + 1 if onesided and not inverse else count
    return x.with_shape(shape)


@operator("DFT", shape=_transform_shape)
def fourier_transform(
    x: Array,
    length: Array | None = None,
    axis: Array | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Array:
    along, count = _axis_and_length(x.shape, length, axis, bool(onesided and inverse))
    return _to_parts(_transform(inverse, onesided)(_from_parts(x), count, along), x.dtype)


def _transform(inverse: int, onesided: int) -> Callable[..., Array]:
    if onesided:
        return np.fft.irfft if inverse else np.fft.rfft
    return np.fft.ifft if inverse else np.fft.fft


def _frame_length(samples: int, window: TensorType | Array | None, length: Array | None) -> int:
    if length is not None:
        return int(length.item())
    return samples if window is None else window.shape[0]


def _short_time_shape(
    x: TensorType,
    step: TensorType,
    window: TensorType | None = None,
    length: TensorType | None = None,
    *,
    onesided: int = 1,
) -> TensorType | None:
    # PyTorch leaves out the last axis of a real signal.
    if x.ndim == 2:
        x = x.with_shape((*x.shape, 1))
    require_rank(x, 3)
    _check_signal(x, bool(onesided))
    common_dtype(x, window)
    require_one(step, "frame_step")
    require_one(length, "frame_length")
    if window is not None:
        require_rank(window, 1, "window")
    if step.data is None or depends_on_data(length):
        return None
    batch, samples, _ = x.shape
    size = _frame_length(samples, window, contents(length))
    require(0 < size <= samples, f"a frame of {size} does not fit {samples} samples")
    require_shape(window, (size,), "window")
    require_count(step.data.item(), "frame_step")
    frames = (samples - size) // step.data.item() + 1
    return x.with_shape((batch, frames, size // 2 + 1 if onesided else size, 2))


@operator("STFT", shape=_short_time_shape)
def short_time_transform(
    x: Array,
    step: Array,
    window: Array | None = None,
    length: Array | None = None,
    *,
    onesided: int = 1,
) -> Array:
    size = _frame_length(x.shape[1], window, length)
    frames = sliding_window_view(_from_parts(np.atleast_3d(x)), size, 1)[:, :: step.item()]
    weighted = frames if window is None else frames * window
    return _to_parts(_transform(0, onesided)(weighted), x.dtype)


def _window_shape(
    size: TensorType, *, output_datatype: DTypeLike = "float32", **_: float
) -> TensorType | None:
    require_one(size, "size")
    if size.data is None:
        return None
    require_count(size.data.item(), "size", least=0)
    return TensorType((size.data.item(),), number_type(output_datatype))


def _window(name: str, of_phase: Callable[..., Any]) -> Operator:
    def function(
        size: Array, *, periodic: int = 1, output_datatype: DTypeLike = "float32", **shape: float
    ) -> Array:
        phases = np.linspace(0, 2 * np.pi, size.item(), endpoint=not periodic)
        return np.asarray(of_phase(phases, **shape), number_type(output_datatype))

    return Operator(name, function, shape=_window_shape)


hann = _window("HannWindow", lambda x: 0.5 - 0.5 * np.cos(x))
hamming = _window("HammingWindow", lambda x, alpha=0.54, beta=0.46: alpha - beta * np.cos(x))
blackman = _window("BlackmanWindow", lambda x: 0.42 - 0.5 * np.cos(x) + 0.08 * np.cos(2 * x))


def _mel_shape(
    bands: TensorType,
    length: TensorType,
    rate: TensorType,
    lowest: TensorType,
    highest: TensorType,
    *,
    output_datatype: DTypeLike = "float32",
) -> TensorType | None:
    for operand in (bands, length, rate):
        require_one(operand, "number of bins, length or sample rate")
        require_count(1 if operand.data is None else operand.data.item(), "size or rate")
    for operand in (lowest, highest):
        require_one(operand, "edge", "f")
    if bands.data is None or length.data is None:
        return None
    shape = (length.data.item() // 2 + 1, bands.data.item())
    return TensorType(shape, number_type(output_datatype))


@operator("MelWeightMatrix", shape=_mel_shape)
def mel_weights(
    bands: Array,
    length: Array,
    rate: Array,
    lowest: Array,
    highest: Array,
    *,
    output_datatype: DTypeLike = "float32",
) -> Array:
    # The mel scale is this logarithm times a constant, which cancels.
    low, high = np.log1p(np.array([lowest.item(), highest.item()]) / 700)
    hertz = 700 * np.expm1(np.linspace(low, high, bands.item() + 2, endpoint=False))
    edges = (length.item() + 1) * hertz // rate.item()
    bins = np.arange(length.item() // 2 + 1)[:, None]
    require(0 <= edges[0] <= edges[-1] <= len(bins), "its edges lie outside the spectrum")
    left, centre, right = edges[:-2], edges[1:-1], edges[2:]
    rising = (bins - left) / np.maximum(centre - left, 1)
    falling = (right - bins) / np.maximum(right - centre, 1)
    weights = np.where(bins == centre, 1, np.maximum(np.minimum(rising, falling), 0))
    return weights.astype(number_type(output_datatype))
