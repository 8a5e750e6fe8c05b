"""The steps of the integer recurrent layers, on stored integers and bit for bit."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from xdl.ir import Rescale, Rounding
from xdl.plugin import Array, TensorType, operator
from xdl_tflite.operators.fixed_point import inverse_square_root, quantized_multiplier, rescale
from xdl_tflite.operators.recurrent import (
    clipped,
    lstm_shape,
    recurrent_macs,
    require_shapes,
    unroll,
)
from xdl_tflite.operators.recurrent_tables import (
    GATE_BITS,
    ONE,
    multiply,
    saturate,
    shift_right,
    sigmoid_table,
    tanh_table,
)

_LSTM_TYPES = ("int16", "int8", "int16", "int8", "int16", "int16", "int32", "int8", "int32")
_BASIC_CELL_BITS = 4
MOST_CELL_BITS = 6


@functools.lru_cache(256)
def _rescale(*ratios: float) -> Rescale:
    return Rescale.from_ratio(ratios, Rounding.DOUBLE)


def _require_types(operands: Sequence[TensorType | None], types: Sequence[Any]) -> None:
    for operand, due in zip(operands, types, strict=False):
        if operand is not None and operand.dtype != due:
            raise ValueError(f"it has an operand of {operand.dtype} where {due} is due")


def _to_byte(x: Array) -> Array:
    return np.asarray(np.minimum(np.maximum(x, -128), 127))


def _to_short(x: Array) -> Array:
    """Wrap around, as C's conversion does."""
    return x.astype(np.int16).astype(np.int64)


def _truncated_quotient(x: Array, divisor: int) -> Array:
    return np.asarray(np.sign(x) * (np.abs(x) // divisor))


def _layer_norm(x: Array, weights: Array, bias: Array, scale: float) -> Array:
    """The mean and the normalized values have 10 fractional bits."""
    count = x.shape[-1]
    mean = _truncated_quotient(x.sum(-1, keepdims=True) * 2**10, count)
    squares = (x * x).sum(-1, keepdims=True) * (2**20 // count)
    variance = _truncated_quotient(squares - mean * mean, 2**20)
    guard = max(1, int(np.float32(10000) * np.float32(scale)))
    inverse = inverse_square_root(np.where(variance < 1, guard, variance))
    weighted = (rescale(x * 2**10 - mean, *inverse) * weights + bias).astype(np.int32)
    return saturate(_rescale(scale * 2**12).apply(shift_right(weighted.astype(np.int64), 10)))


def lstm_tables(cell_bits: int) -> list[Array]:
    """Return the gates' sigmoid and tanh, and the cell's tanh, for every int16."""
    tables = sigmoid_table(), tanh_table(GATE_BITS), tanh_table(cell_bits)
    return [table.astype(np.int16) for table in tables]


def _look_up(table: Array, x: Array) -> Array:
    return table[x].astype(np.int64)


def _lstm_shape(*operands: Any, **attributes: Any) -> list[TensorType]:
    _require_types(operands, _LSTM_TYPES)
    operands, tables = operands[: len(_LSTM_TYPES)], operands[len(_LSTM_TYPES) :]
    if not 0 <= attributes["cell_bits"] <= MOST_CELL_BITS:
        raise ValueError("its cell state's scale must be a power of two, from 2^-15 to 2^-9")
    if [table and (table.shape, table.dtype) for table in tables] != [((2**16,), np.int16)] * 3:
        raise ValueError("it needs three tables, with an entry for each int16")
    types = lstm_shape(*operands, **attributes)
    rows, width = operands[3].shape
    if attributes["peephole_ratios"] and width * attributes["gates"] > rows:
        raise ValueError("with peepholes, its projection cannot be wider than its cell")
    return types


@operator("IntegerLstm", domain="tflite", raw=True, shape=_lstm_shape, macs=recurrent_macs)
def integer_lstm(
    drive: Array,
    hidden: Array,
    cell: Array,
    recurrent: Array,
    peephole: Array | None = None,
    norm: Array | None = None,
    norm_bias: Array | None = None,
    projection: Array | None = None,
    projection_bias: Array | None = None,
    *tables: Array,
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
) -> list[Array]:
    """`Lstm` with 8-bit weights and activations, and 16-bit gates and cell.

    The `tables` are those of `lstm_tables`. As operands, they are at hand for a backend too.
    """
    cells, width = len(recurrent) // gates, recurrent.shape[1]
    output = hidden.reshape(-1, width).astype(np.int64)
    memory = cell.reshape(-1, cells).astype(np.int64)
    # float64 holds these sums exactly, and unlike int64 it has a fast matrix product.
    weights = recurrent.T.astype(np.float64)
    projector = None if projection is None else projection.T.astype(np.float64)
    sigmoid, gate_tanh, cell_tanh = (functools.partial(_look_up, table) for table in tables)
    # With the batch first, TFLite takes each sequence by itself.
    groups = len(drive) if drive.ndim == 3 and order["time_axis"] else 1

    def gate(sums: Array, index: int, peephole_row: int | None) -> Array:
        total = sums[:, index]
        if peephole is not None and peephole_row is not None:
            # TFLite reads the cells in rows of the output's width, even where that is narrower.
            seen = memory.reshape(groups, -1)[:, : output.size // groups].reshape(-1, width)
            products = seen * peephole.reshape(-1, cells)[peephole_row, :width]
            added = _rescale(peephole_ratios[peephole_row]).apply(products).reshape(groups, -1)
            total = total.reshape(groups, -1).copy()
            total[:, : added.shape[1]] += added
            total = saturate(total).reshape(-1, cells)
        if norm is None or norm_bias is None:
            return total
        own = (each.reshape(-1, cells)[index] for each in (norm, norm_bias))
        return _layer_norm(total, next(own), next(own), norm_scales[index])

    def step(now: Array) -> Array:
        nonlocal output, memory
        products = ((output - zero_point) @ weights).reshape(-1, gates, cells)
        feedback = _rescale(*recurrent_ratios).apply(products, axis=1)
        sums = saturate(now.reshape(feedback.shape) + feedback)
        kept = sigmoid(gate(sums, -3, -2))
        admitted = sigmoid(gate(sums, -4, -3)) if gates == 4 else ONE - kept
        news = shift_right(admitted * gate_tanh(gate(sums, -2, None)), 15 + cell_bits)
        memory = clipped(saturate(shift_right(kept * memory, 15) + _to_short(news)), cell_clip)
        shown = sigmoid(gate(sums, -1, -1)) * cell_tanh(memory)
        steps = _rescale(hidden_ratio).apply(shown)
        if projector is None:
            output = _to_byte(steps + hidden_zero_point)
            return output
        # Before a projection, TFLite gives the zero point the opposite sign.
        sums = (_to_byte(steps - hidden_zero_point) + hidden_zero_point) @ projector
        sums = sums if projection_bias is None else sums + projection_bias
        output = _to_byte(_rescale(projection_ratio).apply(sums) + zero_point)
        output = clipped(output, projection_clip)
        return output

    outputs = unroll(drive, width, np.int8, step, **order)
    last = output.reshape(hidden.shape).astype(np.int8), memory.reshape(cell.shape).astype(np.int16)
    return [outputs, *last]


def _basic_shape(
    x: TensorType, weights: TensorType, bias: TensorType, cell: TensorType, **_: Any
) -> list[TensorType]:
    _require_types((x, weights, bias, cell), ("uint8", "uint8", "int32", "int16"))
    *batch, depth = x.shape
    cells = cell.shape[-1]
    require_shapes(
        matrix=(weights, (4 * cells, depth)),
        bias=(bias, [4 * cells]),
        cell_state=(cell, (*batch, cells)),
    )
    sums = cell.with_shape((*batch, 4 * cells))
    return [x.with_shape(cell.shape), cell.with_shape(cell.shape), sums]


@operator("IntegerLstmCell", domain="tflite", raw=True, shape=_basic_shape)
def integer_lstm_cell(
    x: Array, weights: Array, bias: Array, cell: Array, *, ratio: float, weights_zero_point: int
) -> list[Array]:
    """The basic LSTM: return its output, next cell, and input, cell, forget and output gates."""
    products = (x - 128.0) @ (weights.T - float(weights_zero_point)) + bias
    # This kernel has only an optimized form, in which both roundings take ties up.
    multiplier, exponent = quantized_multiplier(ratio)
    high = rescale(products.astype(np.int64), multiplier, max(exponent, 0))
    dropped = max(-exponent, 0)
    sums = saturate((high + (1 << dropped >> 1)) >> dropped)
    admitted, news, kept, shown = np.split(sums, 4, axis=-1)
    sigmoid, tanh = sigmoid_table(), tanh_table(GATE_BITS)
    added = shift_right(multiply(sigmoid[admitted], tanh[news]), _BASIC_CELL_BITS)
    memory = saturate(added + multiply(sigmoid[kept], cell.astype(np.int64)))
    output = multiply(sigmoid[shown], tanh[saturate(memory << (_BASIC_CELL_BITS - GATE_BITS))])
    output = _to_byte(shift_right(output, 8)) + 128
    return [output.astype(np.uint8), memory.astype(np.int16), sums.astype(np.int16)]


def _svdf_shape(
    features: TensorType,
    state: TensorType,
    weights: TensorType,
    bias: TensorType | None = None,
    *,
    rank: int,
    **_: Any,
) -> list[TensorType]:
    _require_types((features, state, weights, bias), ("int16", "int16", "int16", "int32"))
    batch, filters = features.shape
    memory = weights.shape[-1]
    require_shapes(
        time_matrix=(weights, (filters, memory)),
        state=(state, (batch, filters * memory)),
        bias=(bias, [filters // rank]),
    )
    return [TensorType((batch, filters // rank), np.dtype(np.int8)), state.with_shape(state.shape)]


@operator("IntegerSvdf", domain="tflite", raw=True, shape=_svdf_shape)
def integer_svdf(
    features: Array,
    state: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    rank: int,
    ratio: float,
    zero_point: int,
) -> list[Array]:
    """Append the features to each filter's history, and weigh that. Return output and state."""
    history = state.reshape(len(state), *weights.shape)
    history = np.concatenate([history[..., 1:], features[..., None]], axis=-1)
    products = history.astype(np.int64) * weights
    sums = products.reshape(len(state), len(weights) // rank, -1).sum(-1)
    steps = _rescale(ratio).apply(sums if bias is None else sums + bias)
    return [_to_byte(steps + zero_point).astype(np.int8), history.reshape(state.shape)]
