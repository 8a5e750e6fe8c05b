"""The float and hybrid recurrent layers, each as a Scan over its steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xdl_tflite.decompositions.terms import Term, round_half_away, unroll

_ACTIVATIONS: dict[str, Callable[[Term], Term]] = {
    "NONE": lambda x: x,
    "RELU": lambda x: x.apply("Relu"),
    "RELU_N1_TO_1": lambda x: x.clip(-1, 1),
    "RELU6": lambda x: x.clip(0, 6),
    "TANH": lambda x: x.apply("Tanh"),
    # The inverse of -0 is negative.
    "SIGN_BIT": lambda x: (x + 1 / x < 0).astype(x.dtype),
}
_NORMALIZATION_EPSILON = 1e-8


def quantize_rows(x: Term, *, first_axis: int, asymmetric: bool) -> list[Term]:
    axes = [-1] if first_axis == -1 else range(first_axis % x.rank, x.rank)
    if not asymmetric:
        reach = abs(x).reduce("Max", *axes)
        reach = (reach > 0).where(reach, 127)
        return [round_half_away(x * (127 / reach)).clip(-127, 127), reach / 127]
    low, high = x.reduce("Min", *axes).apply("Min", 0), x.reduce("Max", *axes).apply("Max", 0)
    span = high - low
    exact_step = (span > 0).where(span, 255).astype(np.float64) / 255
    zero_point = round_half_away(-128 - low.astype(np.float64) / exact_step).astype(np.float32)
    zero_point, step = zero_point.clip(-128, 127), exact_step.astype(np.float32)
    return [round_half_away(zero_point + x * (1 / step)).clip(-128, 127) - zero_point, step]


def transposed(weights: Term, dtype: Any) -> Term:
    if weights.value.data is None:
        return weights.astype(dtype).transpose(1, 0)
    return weights.like(weights.value.data.T, dtype)


def clipped(x: Term, limit: float) -> Term:
    return x.clip(-limit, limit) if limit > 0 else x


def row(stacked: Term, index: int, width: int) -> Term:
    """Return one gate's part of the last axis. The index counts from the end."""
    if index == -1:
        return stacked.part(-1, -width)
    return stacked.part(-1, index * width, (index + 1) * width)


def _product(x: Term, weights: Term, scale: Any, asymmetric: bool) -> Term:
    if scale is None:
        return x @ transposed(weights, np.float32)
    steps, step = quantize_rows(x, first_axis=-1, asymmetric=asymmetric)
    return (steps @ transposed(weights, np.float32)) * step.apply("Mul", scale)


def _rnn(
    drive: Term,
    hidden: Term,
    recurrent: Term,
    *,
    activation: str,
    recurrent_scale: float | None = None,
    asymmetric: bool = False,
    **order: Any,
) -> list[Term]:
    def step(now: Term, state: Term) -> list[Term]:
        fed_back = _product(state, recurrent, recurrent_scale, asymmetric)
        return [_ACTIVATIONS[activation](now + fed_back)]

    outputs, last = unroll(drive, [hidden.reshape(-1, recurrent.shape[0])], step, **order)
    return [outputs, last.reshape_like(hidden)]


def _lstm(
    drive: Term,
    hidden: Term,
    cell: Term,
    recurrent: Term,
    peephole: Term | None = None,
    norm: Term | None = None,
    norm_bias: Term | None = None,
    projection: Term | None = None,
    projection_bias: Term | None = None,
    *,
    gates: int,
    activation: str,
    cell_clip: float,
    projection_clip: float,
    recurrent_scales: Sequence[float] | None = None,
    projection_scale: float | None = None,
    asymmetric: bool = False,
    **order: Any,
) -> list[Term]:
    activate, cells = _ACTIVATIONS[activation], recurrent.shape[0] // gates
    scale = None if recurrent_scales is None else np.repeat(recurrent_scales, cells)

    def gate(sums: Term, memory: Term, index: int, peephole_row: int | None) -> Term:
        total = row(sums, index, cells)
        if peephole is not None and peephole_row is not None:
            total = total + row(peephole, peephole_row, cells) * memory
        if norm is None or norm_bias is None:
            return total
        centred = total - total.reduce("Mean", -1)
        variance = (centred * centred).reduce("Mean", -1)
        normal = centred * (1 / (variance + _NORMALIZATION_EPSILON).apply("Sqrt"))
        return normal * row(norm, index, cells) + row(norm_bias, index, cells)

    def step(now: Term, output: Term, memory: Term) -> list[Term]:
        sums = now + _product(output, recurrent, scale, asymmetric)
        kept = gate(sums, memory, -3, -2).apply("Sigmoid")
        admitted = gate(sums, memory, -4, -3).apply("Sigmoid") if gates == 4 else 1 - kept
        news = activate(gate(sums, memory, -2, None))
        memory = clipped(kept * memory + admitted * news, cell_clip)
        output = gate(sums, memory, -1, -1).apply("Sigmoid") * activate(memory)
        if projection is not None:
            output = _product(output, projection, projection_scale, asymmetric)
            output = output if projection_bias is None else output + projection_bias
            output = clipped(output, projection_clip)
        return [output, memory]

    starts = [hidden.reshape(-1, recurrent.shape[1]), cell.reshape(-1, cells)]
    outputs, output, memory = unroll(drive, starts, step, **order)
    return [outputs, output.reshape_like(hidden), memory.reshape_like(cell)]


FORMS: dict[str, Callable[..., Any]] = {"Lstm": _lstm, "QuantizeRows": quantize_rows, "Rnn": _rnn}
