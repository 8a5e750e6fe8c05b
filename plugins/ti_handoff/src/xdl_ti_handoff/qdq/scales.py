"""Moves scales a little, so that QDQ's exact ratios are those of TIDL's 8-bit multipliers.

The biases were calibrated with those multipliers' errors in place, and would be wrong without them.
No integer changes: the weights' scales around a tensor make up for its new one.
"""

from __future__ import annotations

import math
from collections.abc import Collection

from xdl.ir import Node, Quantization, Value

_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_MOVERS = ("MaxPool", "Flatten", "Reshape")
_UNSCALED_CLAMPS = (None, (0, math.inf))
_LARGEST_CHANGE = 0.05


def match_multipliers(layers: list[Node], outputs: Collection[Value]) -> None:
    """Edit one partition's scales. Those of its inputs and outputs stay."""
    free: set[Value] = set()
    for node in layers:
        result = node.outputs[0]
        follows = _is_weighted(node) or (_passes_on(node) and free.issuperset(node.operands[:2]))
        if follows and node.clamp in _UNSCALED_CLAMPS and _may_move(result, outputs):
            free.add(result)
    gains: dict[Value, float] = {}
    for node in reversed(layers):
        if _passes_on(node):
            gain = gains.get(node.outputs[0], 1.0)
            for value, error in zip(node.operands, _errors(node), strict=False):
                if value in free:
                    gains[value] = gain * (error if abs(error - 1) < _LARGEST_CHANGE else 1)
    for node in filter(_is_weighted, layers):
        before, after = (gains.get(value, 1.0) for value in (node.input(0), node.outputs[0]))
        for parameter, gain in zip(node.operands[1:], (after / before, after), strict=False):
            _multiply_scale(parameter, gain)
    for value, gain in gains.items():
        _multiply_scale(value, gain)


def _is_weighted(node: Node) -> bool:
    parameters = node.operands[1:]
    are_own = all(each.data is not None and each.quantization for each in parameters)
    return node.kind in _WEIGHTED and are_own and node.input(0).data is None


def _passes_on(node: Node) -> bool:
    """Tell whether a node is linear, and has no weights that could take a gain."""
    if node.kind in _MOVERS:
        return True
    return node.kind in ("Add", "GlobalAveragePool") and node.arithmetic.output is not None


def _may_move(value: Value, outputs: Collection[Value]) -> bool:
    """Any number of weights can follow a scale, but only one other reader can choose it."""
    others = [node for node in value.consumers if not _is_weighted(node)]
    uses = [node for node in others for operand in node.operands if operand is value]
    is_inner = value.quantization is not None and value not in outputs
    return is_inner and len(uses) <= 1 and all(map(_passes_on, others))


def _errors(node: Node) -> list[float]:
    """Return, for each operand, the factor that the emulator applies over the exact one."""
    rescale = node.arithmetic.output
    if node.kind in _MOVERS or rescale is None:
        return [1.0]
    step = float(rescale.ratio.item()) * _scale(node.outputs[0])
    if node.kind == "GlobalAveragePool":
        return [step * node.input(0).size / node.outputs[0].size / _scale(node.input(0))]
    terms = zip(node.operands, node.arithmetic.inputs, strict=True)
    return [step * float(own.ratio.item()) / _scale(value) for value, own in terms]


def _scale(value: Value) -> float:
    return float(value.quantization.scale[0]) if value.quantization else 1.0


def _multiply_scale(value: Value, gain: float) -> None:
    if stated := value.quantization:
        value.quantization = Quantization(stated.scale * gain, stated.zero_point, stated.axis)
