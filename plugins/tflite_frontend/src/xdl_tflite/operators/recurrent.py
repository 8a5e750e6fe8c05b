"""The steps of the float and hybrid recurrent layers.

What the inputs add to the gates does not depend on the state. So it is found for all steps at once
by an ordinary matrix product, and arrives here as the `drive`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xdl.ir import Node, format_shape
from xdl.plugin import Array, TensorType, operator
from xdl_tflite.operators.hybrid import quantize_rows

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "NONE": lambda x: x,
    "RELU": lambda x: np.maximum(x, 0),
    "RELU_N1_TO_1": lambda x: np.clip(x, -1, 1),
    "RELU6": lambda x: np.clip(x, 0, 6),
    "TANH": np.tanh,
    "SIGN_BIT": lambda x: np.signbit(x).astype(x.dtype),
}
_NORMALIZATION_EPSILON = 1e-8


def unroll(
    drive: Array, width: int, dtype: Any, step: Callable[[Array], Array], **order: Any
) -> Array:
    """Collect `step` of each time's drive. A drive of two dimensions is a single step."""
    result = np.empty((*drive.shape[:-1], width), dtype)
    if drive.ndim == 2:
        sources, targets = drive[None], result[None]
    else:
        sources, targets = (each.swapaxes(0, order["time_axis"]) for each in (drive, result))
    for time in range(len(sources))[:: -1 if order["reverse"] else 1]:
        targets[time] = step(sources[time])
    return result


def require_shapes(**operands: tuple[TensorType | None, Sequence[int]]) -> None:
    for name, (operand, due) in operands.items():
        if operand is not None and operand.shape != tuple(due):
            found = f"its {name.replace('_', ' ')} has the shape {format_shape(operand.shape)}"
            raise ValueError(f"{found} where {format_shape(due)} is due")


def _sequence_type(
    drive: TensorType, time_axis: int, *states: tuple[TensorType, int]
) -> list[TensorType]:
    """Return the types of the output and the states. Each state comes with its width."""
    if drive.ndim not in (2, 3):
        raise ValueError("its input must have two or three dimensions")
    batch = drive.shape[1 - time_axis if drive.ndim == 3 else 0]
    for state, width in states:
        if math.prod(state.shape) != batch * width:
            found = f"its state is {format_shape(state.shape)}"
            raise ValueError(f"{found}, where a batch of {batch} needs {batch}x{width}")
    hidden, width = states[0]
    kept = [state.with_shape(state.shape) for state, _ in states]
    return [hidden.with_shape((*drive.shape[:-1], width)), *kept]


def _require_float(*operands: TensorType | None) -> None:
    if any(operand is not None and operand.dtype != np.float32 for operand in operands):
        raise ValueError("its input, state and biases must be float32")


def _product(x: Array, weights: Array, scale: Array | float | None, asymmetric: bool) -> Array:
    """Hybrid weights are whole numbers with a scale."""
    if scale is None:
        return np.asarray(x @ weights.T)
    steps, step = quantize_rows(x, first_axis=-1, asymmetric=asymmetric)
    return np.asarray((steps @ weights.T) * (step * scale))


def recurrent_macs(node: Node) -> int:
    steps = math.prod(node.input(0).static_shape[:-1])
    return steps * sum(value.size for value in node.operands[2:] if len(value.static_shape) == 2)


def _rnn_shape(
    drive: TensorType, hidden: TensorType, recurrent: TensorType, **attributes: Any
) -> list[TensorType]:
    _require_float(drive, hidden, recurrent)
    units = drive.shape[-1]
    require_shapes(recurrent_matrix=(recurrent, (units, units)))
    return _sequence_type(drive, attributes["time_axis"], (hidden, units))


@operator("Rnn", domain="tflite", shape=_rnn_shape, macs=recurrent_macs)
def rnn(
    drive: Array,
    hidden: Array,
    recurrent: Array,
    *,
    activation: str,
    recurrent_scale: float | None = None,
    asymmetric: bool = False,
    **order: Any,
) -> list[Array]:
    """Return the output of every step, and the last state."""
    activate, state = ACTIVATIONS[activation], hidden.reshape(-1, len(recurrent))

    def step(now: Array) -> Array:
        nonlocal state
        state = activate(now + _product(state, recurrent, recurrent_scale, asymmetric))
        return state

    outputs = unroll(drive, len(recurrent), np.float32, step, **order)
    return [outputs, state.reshape(hidden.shape)]


def lstm_shape(
    drive: TensorType,
    hidden: TensorType,
    cell: TensorType,
    recurrent: TensorType,
    peephole: TensorType | None = None,
    norm: TensorType | None = None,
    norm_bias: TensorType | None = None,
    projection: TensorType | None = None,
    projection_bias: TensorType | None = None,
    *,
    gates: int,
    time_axis: int,
    **_: Any,
) -> list[TensorType]:
    cells = drive.shape[-1] // gates
    width = projection.shape[0] if projection and projection.shape else cells
    require_shapes(
        drive=(drive, (*drive.shape[:-1], gates * cells)),
        recurrent_matrix=(recurrent, (gates * cells, width)),
        peephole=(peephole, [(gates - 1) * cells]),
        layer_norm=(norm, [gates * cells]),
        bias=(norm_bias, [gates * cells]),
        projection=(projection, (width, cells)),
        projection_bias=(projection_bias, [width]),
    )
    return _sequence_type(drive, time_axis, (hidden, width), (cell, cells))


def _float_lstm_shape(*operands: Any, **attributes: Any) -> list[TensorType]:
    _require_float(*operands)
    return lstm_shape(*operands, **attributes)


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


@operator("Lstm", domain="tflite", shape=_float_lstm_shape, macs=recurrent_macs)
def lstm(
    drive: Array,
    hidden: Array,
    cell: Array,
    recurrent: Array,
    peephole: Array | None = None,
    norm: Array | None = None,
    norm_bias: Array | None = None,
    projection: Array | None = None,
    projection_bias: Array | None = None,
    *,
    gates: int,
    activation: str,
    cell_clip: float,
    projection_clip: float,
    recurrent_scales: Sequence[float] | None = None,
    projection_scale: float | None = None,
    asymmetric: bool = False,
    **order: Any,
) -> list[Array]:
    """Return the output of every step, and the last hidden and cell states.

    The gates are stacked as input, forget, cell and output. Of three `gates`, the input gate is one
    less the forget gate. They are counted from the end here, which suits both.
    """
    activate, cells, width = ACTIVATIONS[activation], len(recurrent) // gates, recurrent.shape[1]
    output, memory = hidden.reshape(-1, width), cell.reshape(-1, cells)
    scale = None if recurrent_scales is None else np.array(recurrent_scales, "f4").repeat(cells)

    def gate(sums: Array, index: int, peephole_row: int | None) -> Array:
        total = sums[:, index]
        if peephole is not None and peephole_row is not None:
            total = total + peephole.reshape(-1, cells)[peephole_row] * memory
        if norm is None or norm_bias is None:
            return total
        centred = total - total.mean(-1, keepdims=True)
        variance = (centred * centred).mean(-1, keepdims=True)
        normal = centred * (1 / np.sqrt(variance + _NORMALIZATION_EPSILON))
        return np.asarray(
            normal * norm.reshape(-1, cells)[index] + norm_bias.reshape(-1, cells)[index]
        )

    def step(now: Array) -> Array:
        nonlocal output, memory
        sums = (now + _product(output, recurrent, scale, asymmetric)).reshape(-1, gates, cells)
        kept = _sigmoid(gate(sums, -3, -2))
        admitted = _sigmoid(gate(sums, -4, -3)) if gates == 4 else 1 - kept
        memory = clipped(kept * memory + admitted * activate(gate(sums, -2, None)), cell_clip)
        output = _sigmoid(gate(sums, -1, -1)) * activate(memory)
        if projection is not None:
            output = _product(output, projection, projection_scale, asymmetric)
            output = output if projection_bias is None else output + projection_bias
            output = clipped(output, projection_clip)
        return output

    outputs = unroll(drive, width, np.float32, step, **order)
    return [outputs, output.reshape(hidden.shape), memory.reshape(cell.shape)]


def clipped(x: Array, limit: float) -> Array:
    """A limit of 0 is none."""
    return np.asarray(np.minimum(np.maximum(x, -limit), limit)) if limit > 0 else x
