"""The integer recurrent layers in int64 arithmetic and tables, and so bit for bit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xdl_tflite.decompositions.fixed_point import (
    divide,
    multiply,
    over_square_root,
    rescale,
    saturate,
)
from xdl_tflite.decompositions.recurrent import clipped, row
from xdl_tflite.decompositions.terms import Term, unroll
from xdl_tflite.operators.fixed_point import quantized_multiplier
from xdl_tflite.operators.recurrent_tables import GATE_BITS, ONE, sigmoid_table, tanh_table

_BASIC_CELL_BITS = 4


def _wide(x: Term) -> Term:
    return x.astype(np.int64)


def _matrix(weights: Term) -> Term:
    return _wide(weights).transpose(1, 0)


def _look_up(table: Term, x: Term) -> Term:
    return _wide(table.take(x))


def _layer_norm(x: Term, count: int, weights: Term, bias: Term, scale: float) -> Term:
    mean = x.reduce("Sum", -1) * 2**10 / count
    variance = ((x * x).reduce("Sum", -1) * (2**20 // count) - mean * mean) / 2**20
    guard = max(1, int(np.float32(10000) * np.float32(scale)))
    normal = over_square_root(x * 2**10 - mean, (variance < 1).where(guard, variance))
    weighted = _wide((normal * weights + bias).astype(np.int32))
    return saturate(rescale(divide(weighted, 2**10), scale * 2**12), 16)


def _lstm(
    drive: Term,
    hidden: Term,
    cell: Term,
    recurrent: Term,
    peephole: Term | None,
    norm: Term | None,
    norm_bias: Term | None,
    projection: Term | None,
    projection_bias: Term | None,
    sigmoid: Term,
    gate_tanh: Term,
    cell_tanh: Term,
    *,
    gates: int,
    cell_bits: int,
    cell_clip: int,
    projection_clip: int,
    recurrent_ratios: Sequence[float],
    peephole_ratios: Sequence[float],
    norm_scales: Sequence[float],
    hidden_ratio: float,
    hidden_zero_point: int,
    projection_ratio: float,
    zero_point: int,
    **order: Any,
) -> list[Term]:
    cells, width = recurrent.shape[0] // gates, recurrent.shape[1]
    if peephole is not None and width != cells:
        raise ValueError("has peepholes and a narrower projection, whose cells TFLite misreads")

    def gate(sums: Term, memory: Term, index: int, peephole_row: int | None) -> Term:
        total = row(sums, index, cells)
        if peephole is not None and peephole_row is not None:
            products = memory * row(_wide(peephole), peephole_row, cells)
            total = saturate(total + rescale(products, peephole_ratios[peephole_row]), 16)
        if norm is None or norm_bias is None:
            return total
        weights, bias = (row(_wide(each), index, cells) for each in (norm, norm_bias))
        return _layer_norm(total, cells, weights, bias, norm_scales[index])

    def step(now: Term, output: Term, memory: Term) -> list[Term]:
        products = (output - zero_point) @ _matrix(recurrent)
        sums = saturate(_wide(now) + rescale(products, np.repeat(recurrent_ratios, cells)), 16)
        kept = _look_up(sigmoid, gate(sums, memory, -3, -2))
        admitted = _look_up(sigmoid, gate(sums, memory, -4, -3)) if gates == 4 else ONE - kept
        candidate = _look_up(gate_tanh, gate(sums, memory, -2, None))
        news = _wide(divide(admitted * candidate, 2 ** (15 + cell_bits)).astype(np.int16))
        memory = clipped(saturate(divide(kept * memory, 2**15) + news, 16), cell_clip)
        shown = _look_up(sigmoid, gate(sums, memory, -1, -1)) * _look_up(cell_tanh, memory)
        steps = rescale(shown, hidden_ratio)
        if projection is None:
            return [saturate(steps + hidden_zero_point, 8), memory]
        sums = (saturate(steps - hidden_zero_point, 8) + hidden_zero_point) @ _matrix(projection)
        sums = sums if projection_bias is None else sums + _wide(projection_bias)
        output = saturate(rescale(sums, projection_ratio) + zero_point, 8)
        return [clipped(output, projection_clip), memory]

    starts = [_wide(hidden).reshape(-1, width), _wide(cell).reshape(-1, cells)]
    outputs, *ends = unroll(drive, starts, step, **order)
    pairs = zip(ends, (hidden, cell), strict=True)
    return [outputs.astype(np.int8), *(end.astype(x.dtype).reshape_like(x) for end, x in pairs)]


def _lstm_cell(
    x: Term, weights: Term, bias: Term, cell: Term, *, ratio: float, weights_zero_point: int
) -> list[Term]:
    products = (_wide(x) - 128) @ (_matrix(weights) - weights_zero_point) + _wide(bias)
    multiplier, exponent = quantized_multiplier(ratio)
    high = multiply(saturate(products * 2 ** max(exponent, 0)), multiplier)
    divisor = 2 ** max(-exponent, 0)
    sums = saturate((high + divisor // 2) // divisor, 16)
    admitted, news, kept, shown = (row(sums, at, weights.shape[0] // 4) for at in range(-4, 0))
    sigmoid, tanh = (cell.like(table) for table in (sigmoid_table(), tanh_table(GATE_BITS)))
    added = multiply(_look_up(sigmoid, admitted), _look_up(tanh, news), 16)
    retained = multiply(_look_up(sigmoid, kept), _wide(cell), 16)
    memory = saturate(divide(added, 2**_BASIC_CELL_BITS) + retained, 16)
    squashed = _look_up(tanh, saturate(memory * 2 ** (_BASIC_CELL_BITS - GATE_BITS), 16))
    output = saturate(divide(multiply(_look_up(sigmoid, shown), squashed, 16), 2**8), 8) + 128
    return [output.astype(np.uint8), memory.astype(np.int16), sums.astype(np.int16)]


def _svdf(
    features: Term,
    state: Term,
    weights: Term,
    bias: Term | None = None,
    *,
    rank: int,
    ratio: float,
    zero_point: int,
) -> list[Term]:
    filters, memory = weights.shape
    older = state.reshape(-1, filters, memory).part(2, 1)
    history = older.apply("Concat", features.reshape(-1, filters, 1), axis=2)
    products = (_wide(history) * _wide(weights)).reshape(-1, filters // rank, rank * memory)
    sums = products.reduce("Sum", 2, keep=False)
    # The accumulator has 32 bits, and wraps.
    sums = _wide((sums if bias is None else sums + _wide(bias)).astype(np.int32))
    output = saturate(rescale(sums, ratio) + zero_point, 8)
    return [output.astype(np.int8), history.reshape_like(state)]


FORMS: dict[str, Callable[..., Any]] = {
    "IntegerLstm": _lstm,
    "IntegerLstmCell": _lstm_cell,
    "IntegerSvdf": _svdf,
}
