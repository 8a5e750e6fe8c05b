"""Arithmetic and activations, in terms of commoner operators."""

from __future__ import annotations

import functools
import math

import numpy as np

from xdl.ir import Node, Value
from xdl_fixing.rewrites.patch import Patch, constant_input
from xdl_fixing.rewrites.recipe import Forms, recipe


def _negate(patch: Patch, x: Value) -> Value:
    return patch.add("Mul", x, -1.0)


@recipe("sub-as-add", "Sub Neg", "a Mul by -1, and an Add")
def sub_as_add(patch: Patch, node: Node) -> Forms:
    negated = _negate(patch, node.operands[-1])
    yield negated if node.op == "Neg" else patch.last("Add", node.input(0), negated)


@recipe("div-as-mul", "Div", "a Mul by the inverse of the constant")
def div_as_mul(patch: Patch, node: Node) -> Forms:
    divisor = constant_input(node, 1)
    if divisor is not None and np.all(np.abs(divisor) >= np.finfo(np.float32).tiny):
        yield patch.last("Mul", node.input(0), 1 / divisor)


@recipe("power", "Pow Reciprocal", "a square or a cube is Muls, and a Reciprocal a Pow")
def power(patch: Patch, node: Node) -> Forms:
    x, exponent = node.input(0), constant_input(node, 1)
    if node.op == "Reciprocal":
        yield patch.last("Pow", x, -1.0)
    elif exponent is not None and exponent.size == 1 and exponent.item() in (2, 3):
        square = patch.add("Mul", x, x)
        yield patch.restore(square if exponent.item() == 2 else patch.add("Mul", square, x))


@recipe("two-inputs", "Sum Mean Max Min", "a chain of nodes of two inputs")
def two_inputs(patch: Patch, node: Node) -> Forms:
    kind, count = "Add" if node.op in ("Sum", "Mean") else node.op, len(node.operands)
    if count > 2 or (count == 2 and kind != node.op):
        y = functools.reduce(lambda left, right: patch.add(kind, left, right), node.operands)
        yield patch.add("Mul", y, 1 / count) if node.op == "Mean" else y


@recipe("extreme-as-clip", "Max Min", "a Clip, where the bound is one number")
def extreme_as_clip(patch: Patch, node: Node) -> Forms:
    x, *others = sorted(node.operands, key=lambda value: value.data is not None)
    if len(others) == 1 and (bound := others[0].data) is not None and bound.size == 1:
        bounds = [bound.reshape(()), None] if node.op == "Max" else [None, bound.reshape(())]
        yield patch.restore(patch.add("Clip", x, *bounds))


@recipe("min-as-max", "Min", "the negated Max of the negated inputs")
def min_as_max(patch: Patch, node: Node) -> Forms:
    yield _negate(patch, patch.add("Max", *(_negate(patch, x) for x in node.operands)))


@recipe("clip-bounds", "Clip", "the tensor is shifted so that the bounds enclose zero, and back")
def clip_bounds(patch: Patch, node: Node) -> Forms:
    bounds = [-math.inf, math.inf]
    for position, value in enumerate(node.inputs[1:]):
        if value is not None:
            bounds[position] = math.nan if value.data is None else value.data.item()
    low, high = bounds
    if 0 < low < high:
        yield _clip_from_zero(patch, node.input(0), low, high)
    elif low < high <= 0:
        yield _negate(patch, _clip_from_zero(patch, _negate(patch, node.input(0)), -high, -low))


def _clip_from_zero(patch: Patch, x: Value, low: float, high: float) -> Value:
    width = None if math.isinf(high) else high - low
    if low == 0:
        return patch.add("Clip", x, 0.0, width)
    return patch.add("Add", patch.add("Clip", patch.add("Add", x, -low), 0.0, width), low)


@recipe("gelu-in-parts", "Gelu", "its formula, with Erf as PyTorch exports it, or with Tanh")
def gelu_in_parts(patch: Patch, node: Node) -> Forms:
    x = node.input(0)
    if node.attributes.get("approximate") == "tanh":
        slope = math.sqrt(2 / math.pi)
        bend = patch.add("Mul", patch.add("Mul", x, x), 0.044715 * slope)
        curve = patch.add("Tanh", patch.add("Mul", x, patch.add("Add", bend, slope)))
    else:
        curve = patch.add("Erf", patch.add("Div", x, math.sqrt(2)))
    yield patch.add("Mul", patch.add("Mul", x, patch.add("Add", curve, 1.0)), 0.5)


@recipe("gate-in-parts", "HardSwish Swish", "the input times its HardSigmoid or Sigmoid")
def gate_in_parts(patch: Patch, node: Node) -> Forms:
    x, alpha = node.input(0), float(node.attributes.get("alpha", 1))
    if node.op == "HardSwish":
        gate = patch.add("HardSigmoid", x, alpha=1 / 6, beta=0.5)
    else:
        gate = patch.add("Sigmoid", x if alpha == 1 else patch.add("Mul", x, alpha))
    yield patch.last("Mul", x, gate)


@recipe("as-relu", "Abs PRelu", "the sum of two Relus, one of them negated and scaled")
def as_relu(patch: Patch, node: Node) -> Forms:
    x = node.input(0)
    below = patch.add("Relu", _negate(patch, x))
    if node.op == "PRelu":
        below = patch.add("Mul", below, _negate(patch, node.input(1)))
    yield patch.last("Add", patch.add("Relu", x), below)


RECIPES = (
    *(sub_as_add, div_as_mul, power, two_inputs, extreme_as_clip, min_as_max, clip_bounds),
    *(gelu_in_parts, gate_in_parts, as_relu),
)
