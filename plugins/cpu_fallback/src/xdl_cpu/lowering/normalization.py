"""Lowers the normalizations that take their statistics from the input: two means, two formulas."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xdl.ir import Node, Value
from xdl_cpu.kernels.terms import Term
from xdl_cpu.lowering import formulas
from xdl_cpu.lowering.pooling import mean_of
from xdl_cpu.lowering.schedule import Lower, Schedule
from xdl_cpu.lowering.views import View
from xdl_cpu.operators.normalization import EPSILON

_FIRST, _SECOND, _SCALE, _BIAS = map(Term.operand, range(4))


def _parameter(value: Value | None, shape: Sequence[int] | None) -> View:
    if value is None:
        return View.constant(np.zeros((), np.float32))
    real = formulas.real_data(value)
    return View.constant(real.reshape(shape or real.shape))


def _lower_axes(
    schedule: Schedule, node: Node, first_axis: int, parameter_shape: Sequence[int] | None = None
) -> bool:
    """Normalise over an axis and all later ones."""
    source, result = node.input(0), node.outputs[0]
    if first_axis == 0 or any(value.data is None for value in node.operands[1:]):
        return False
    if not all(map(formulas.is_real_or_quantized, (source, result))):
        return False
    view, x = schedule.view(source), formulas.dequantized(source, _FIRST)
    axes = list(range(first_axis, len(view.shape)))
    deviations = View.allocate(view.shape, np.float32, view.order)
    formulas.add_formula(
        schedule, deviations, x - _SECOND, [view, mean_of(schedule, x, view, axes)]
    )
    variance = mean_of(schedule, _FIRST * _FIRST, deviations, axes)
    standard = _FIRST / (_SECOND + node.attributes.get("epsilon", EPSILON)).apply("square_root")
    parameters = [_parameter(node.optional_input(position), parameter_shape) for position in (1, 2)]
    formulas.add_formula(
        schedule,
        schedule.destination(result, view.order),
        formulas.stored_result(node, standard * _SCALE + _BIAS),
        [deviations, variance, *parameters],
    )
    return True


def _lower_instance(schedule: Schedule, node: Node) -> bool:
    return _lower_axes(schedule, node, 2, [-1] + [1] * (len(node.input(0).static_shape) - 2))


LOWERINGS: dict[str, Lower] = {
    "InstanceNormalization": _lower_instance,
    "LayerNormalization": lambda schedule, node: _lower_axes(
        schedule, node, node.attributes["axis"]
    ),
}
