"""Checks the numbers of quantized nodes, which shape rules never see and a file may choose freely.

The kernels rely on all of this, the reference and the generated ones alike.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from xdl import ModelError
from xdl.ir import Graph, Method, Node, Rescale, Value
from xdl.plugin import Operators
from xdl_cpu.operators import is_standard
from xdl_cpu.operators.checks import require
from xdl_cpu.operators.integer import is_wide, magnitude, quantization_of, rescaled_axis

_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_SUMS = ("Add", "Sub", "Sum")
_TOTALS = ("AveragePool", "GlobalAveragePool", "ReduceMean", "ReduceSum")
_RESCALED = (*_WEIGHTED, *_SUMS, *_TOTALS, "Mul", "QuantizeLinear", "Identity", "Relu", "Clip")
# Wide sums are computed in float64 where that is faster, and it holds whole numbers up to here.
_WIDE_BITS = 53


def validate(graph: Graph, operators: Operators) -> None:
    """Raise ModelError for the first node whose quantization, arithmetic or clamp is senseless."""
    for node in graph.nodes:
        with refusing(node):
            _check_clamp(node)
            if is_standard(operators[node.kind]):
                _check_arithmetic(node)


@contextmanager
def refusing(node: Node) -> Iterator[None]:
    """Turn a ValueError about a node's numbers into the user's error."""
    try:
        yield
    except ValueError as error:
        remedy = "Quantize or compile the model again."
        raise ModelError(f"Cannot compute {node}: {error}", remedy) from error


def _check_clamp(node: Node) -> None:
    if node.clamp is None:
        return
    is_pair = isinstance(node.clamp, tuple | list) and len(node.clamp) == 2
    require(
        is_pair
        and all(isinstance(end, numbers.Real) and not math.isnan(end) for end in node.clamp),
        "its clamp is not two numbers",
    )
    _require_one_scale(node.outputs[0])


def _require_one_scale(value: Value) -> None:
    if value.quantization is not None and value.quantization.axis is not None:
        raise ValueError(f"'{value.name}' has a scale for each channel, where it needs one in all")


def _check_arithmetic(node: Node) -> None:
    arithmetic = node.arithmetic
    if arithmetic.inputs:
        require(node.kind in _SUMS and arithmetic.output, "it has no use for its input rescales")
        count, due = len(arithmetic.inputs), len(node.operands)
        require(count == due, f"it has {count} input rescales for {due} inputs")
    if arithmetic.output is None and arithmetic.method is Method.STANDARD:
        return
    for value in (*node.operands, *node.outputs):
        if value.data is None:
            _require_one_scale(value)
    if arithmetic.method is not Method.STANDARD and node.kind in ("AveragePool", "Resize"):
        _check_stored_integers(node)
    if arithmetic.output is not None:
        _check_rescales(node, arithmetic.output)


def _check_stored_integers(node: Node) -> None:
    source, result = node.input(0), node.outputs[0]
    if node.is_quantized and node.arithmetic.method is not Method.RECIPROCAL:
        require(
            source.quantization and result.quantization and source.dtype == result.dtype,
            "it works on stored integers, but its input and output are of different types",
        )


def _accumulated(node: Node) -> list[Value]:
    """Return the operands whose integers enter the accumulator, other than a bias."""
    if node.kind in _SUMS:
        return node.operands
    return node.operands[: 2 if node.kind in (*_WEIGHTED, "Mul") else 1]


def _check_rescales(node: Node, output: Rescale) -> None:
    require(node.kind in _RESCALED, "it has no use for its rescale")
    require(
        node.kind != "QuantizeLinear" or len(node.operands) == 1, "it has a scale and a rescale"
    )
    for value in (*_accumulated(node), node.outputs[0]):
        quantization_of(value)
    if node.kind in _WEIGHTED:
        _check_bias(node)
    # Nodes whose shapes depend on data run on NumPy, which compares the lengths when it knows them.
    if not node.is_static:
        return
    rescaled_axis(node, output, node.outputs[0].static_shape)
    for rescale, value in zip(node.arithmetic.inputs, node.operands, strict=False):
        rescaled_axis(node, rescale, value.static_shape)
        fits = not is_wide(node) or magnitude(value) * rescale.ratio.max() < 2**31
        require(fits, f"its rescale takes '{value.name}' beyond 32 bits")
    if is_wide(node):
        require(_reach(node) < 2**_WIDE_BITS, f"its accumulator could exceed {_WIDE_BITS} bits")


def _check_bias(node: Node) -> None:
    factors = node.attributes.get("alpha", 1), node.attributes.get("beta", 1)
    require(factors == (1, 1), "it has a rescale, so its alpha and beta must be 1")
    if (bias := node.optional_input(2)) is None:
        return
    if bias.dtype not in (np.int32, np.int64):
        raise ValueError(f"its bias is {bias.dtype}, where it needs int32 or int64")
    require(not quantization_of(bias).zero_point.any(), "its bias has a zero point")


def _reach(node: Node) -> int:
    """Return the largest magnitude that a node's accumulator could have."""
    if node.kind in _SUMS:
        return (
            2**31 * len(node.operands)
            if node.arithmetic.inputs
            else sum(map(magnitude, node.operands))
        )
    reach = _terms(node) * math.prod(map(magnitude, _accumulated(node)))
    bias = node.optional_input(2) if node.kind in _WEIGHTED else None
    if bias is None:
        return reach
    if bias.data is None:
        return reach + magnitude(bias)
    return reach + max(int(bias.data.max(initial=0)), -int(bias.data.min(initial=0)))


def _terms(node: Node) -> int:
    """Return how many terms each result sums, at most."""
    source, result = node.input(0), node.outputs[0]
    if node.kind in ("Conv", "ConvTranspose"):
        channels = result.static_shape[1 if node.attributes["layout"] == "NCHW" else -1]
        return node.input(1).size // channels
    if node.kind in _WEIGHTED:
        return source.static_shape[0 if node.attributes.get("transA") else -1]
    if node.kind == "AveragePool":
        return int(math.prod(node.attributes["kernel_shape"]))
    return source.size // max(result.size, 1) if node.kind in _TOTALS else 1
