"""Infers and validates every shape and type, folding constants on the way.

Shapes in a model file are never trusted: generated code checks no bounds, so it may only see
shapes that the operators' own rules have derived from the inputs.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

import numpy as np

from xdl.errors import ModelError
from xdl.ir import Graph, Node, Value, format_shape
from xdl.plugin import Array, Operator, Operators, TensorType, evaluate
from xdl.plugin.evaluation import REAL, apply_rules, blame, describe

# Far above any edge model's tensors, and low enough for 32-bit element counts.
MAXIMUM_ELEMENTS = 2**31 - 1


def infer(graph: Graph, operators: Operators, keep: Collection[str] = ()) -> None:
    """Give each value its shape and type, or None where these depend on data.

    Nodes on constants become constants, unless their kind is in `keep`.
    """
    for value in graph.values():
        if value.producer is None and value.is_static:
            _check_value(value)
    remaining = []
    for node in graph.nodes:
        operator = operators[node.kind]
        known = _infer_node(node, operator)
        if known is None and operator.pure and node.kind not in keep:
            known = _fold(node, operator)
        if known is None:
            remaining.append(node)
            continue
        for output, data in zip(node.outputs, known, strict=True):
            output.data, output.shape, output.dtype = data, data.shape, data.dtype
        node.detach()
    graph.nodes = remaining


def _infer_node(node: Node, operator: Operator) -> list[Array] | None:
    """Type the node's outputs. Return their contents too, if the shape rule knows them."""
    for output in node.outputs:
        output.shape = None
    if not all(value.is_static for value in node.operands):
        return None
    types = [describe(value, value.data if value else None) for value in node.inputs]
    with blame(node, operator):
        node.attributes, results = apply_rules(operator, types, node.attributes)
        if operator.shape is None:
            results = _probe(node, operator, types)
        if results is None:
            return None
        if len(results) != len(node.outputs):
            raise ValueError(f"it has {len(node.outputs)} outputs where {len(results)} are due")
        for output, result in zip(node.outputs, results, strict=True):
            output.shape = tuple(int(size) for size in result.shape)
            if output.quantization is None:
                output.dtype = np.dtype(result.dtype)
            elif result.dtype != REAL:
                raise ValueError(f"its {result.dtype} output '{output.name}' cannot be quantized")
            _check_value(output)
    contents = [result.data for result in results if result.data is not None]
    is_known = len(contents) == len(results) and not node.is_quantized and node.clamp is None
    return contents if is_known else None


def _probe(
    node: Node, operator: Operator, types: Sequence[TensorType | None]
) -> Sequence[TensorType] | None:
    """Find an operator's output types by calling it. If two samples disagree, they are dynamic."""
    if not operator.pure:
        return None
    generator = np.random.default_rng(0)

    def sample(operand: TensorType | None, spread: float) -> Array | None:
        if operand is None or operand.data is not None:
            return operand.data if operand else None
        if operand.dtype.kind == "f":
            return np.asarray(spread * generator.standard_normal(operand.shape), operand.dtype)
        return np.asarray(generator.random(operand.shape) < spread / 2, operand.dtype)

    seen = []
    for spread in (0.0, 1.0):
        samples = [sample(operand, spread) for operand in types]
        try:
            with np.errstate(all="ignore"):
                returned = operator.function(*samples, **node.attributes)
        except (ValueError, IndexError, ArithmeticError):
            # The samples may lie outside the function's domain. The real inputs will tell.
            return None
        results = returned if isinstance(returned, list | tuple) else [returned]
        seen.append([TensorType(np.shape(result), np.asarray(result).dtype) for result in results])
    return seen[0] if seen[0] == seen[1] else None


def _fold(node: Node, operator: Operator) -> list[Array] | None:
    if any(value.data is None for value in node.operands):
        return None
    return evaluate(node, operator, [value.data if value else None for value in node.inputs])


def _check_value(value: Value) -> None:
    shape = value.static_shape
    try:
        if min(shape, default=0) < 0:
            raise ValueError("a dimension is negative")
        if math.prod(size or 1 for size in shape) > MAXIMUM_ELEMENTS:
            raise ValueError(f"xdl takes at most {MAXIMUM_ELEMENTS} elements in a tensor")
        if value.data is not None and (value.data.shape, value.data.dtype) != (shape, value.dtype):
            raise ValueError(f"its data is {value.data.dtype} {format_shape(value.data.shape)}")
        if value.quantization is not None:
            value.quantization.check(shape, value.static_dtype)
    except ValueError as error:
        cause = f"Tensor '{value.name}' ({value.dtype} {format_shape(shape)}) is invalid: {error}"
        raise ModelError(cause, "Check the input shapes, or export the model again.") from error
