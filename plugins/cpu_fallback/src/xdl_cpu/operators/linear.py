"""Matrix products and determinants."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xdl.ir import Builder, Graph, Node, Value, format_shape
from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators.checks import (
    broadcast,
    common_dtype,
    require,
    require_float,
    require_numbers,
)
from xdl_cpu.operators.integer import centred, finish
from xdl_cpu.operators.precision import widening


def _mismatch(a: TensorType, b: TensorType) -> str:
    return f"it cannot multiply {format_shape(a.shape)} by {format_shape(b.shape)}"


def _resolve_gemm(*_: TensorType | None, **attributes: Any) -> dict[str, Any]:
    return {
        "alpha": float(attributes.get("alpha", 1)),
        "beta": float(attributes.get("beta", 1)),
        "transA": int(bool(attributes.get("transA"))),
        "transB": int(bool(attributes.get("transB"))),
    }


def _gemm_shape(
    a: TensorType, b: TensorType, c: TensorType | None = None, **attributes: Any
) -> TensorType:
    require_numbers(a)
    require(a.ndim == b.ndim == 2, "its inputs are not two matrices")
    rows, depth = reversed(a.shape) if attributes["transA"] else a.shape
    other_depth, columns = reversed(b.shape) if attributes["transB"] else b.shape
    require(depth == other_depth, _mismatch(a, b))
    shape = (rows, columns)
    require(c is None or broadcast(c.shape, shape) == shape, "its bias is larger than its result")
    return TensorType(shape, common_dtype(a, b, c))


def matmul_shape(a: TensorType, b: TensorType) -> TensorType:
    require_numbers(a)
    require(a.ndim and b.ndim and a.shape[-1] == b.shape[-min(b.ndim, 2)], _mismatch(a, b))
    columns = b.shape[-1:] if b.ndim > 1 else ()
    shape = (*broadcast(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *columns)
    return TensorType(shape, common_dtype(a, b))


def _macs(node: Node) -> int:
    depth = node.input(0).static_shape[0 if node.attributes.get("transA") else -1]
    return node.outputs[0].size * depth


def _integer(node: Node, inputs: Sequence[Array | None]) -> Array | None:
    if node.arithmetic.output is None:
        return None
    a, b = (centred(node, inputs, position).astype(np.float64) for position in (0, 1))
    product = gemm if node.op == "Gemm" else matmul
    return finish(node, product(a, b, *inputs[2:], **node.attributes), node.arithmetic.output)


def _scaled(x: Array, factor: float) -> Array:
    # A float factor would round large integers, even a factor of one.
    return x if factor == 1 else x * factor


def _expand_gemm(node: Node) -> Graph | None:
    """Backends know Gemm as a product of two matrices. Any other becomes a MatMul."""
    values, attributes = node.operands, _resolve_gemm(**node.attributes)
    ranks = [len(value.shape) for value in values[:2] if value.shape is not None]
    if len(ranks) != 2 or ranks[0] in (0, 2) or ranks[1] != 2 or node.is_quantized:
        return None
    builder, dtype = Builder(), values[0].static_dtype
    a, b, *bias = (builder.input(x.name, x.static_shape, x.static_dtype) for x in values)

    def scaled(x: Value, factor: float) -> Value:
        require(dtype.kind == "f" or factor.is_integer(), "it scales integers by a fraction")
        return (
            x if factor == 1 else builder.add("Mul", x, builder.constant(np.array(factor, dtype)))
        )

    if attributes["transA"] and ranks[0] > 1:
        a = builder.add("Transpose", a, perm=(*range(ranks[0] - 2), -1, -2))
    if attributes["transB"]:
        b = builder.add("Transpose", b)
    result = scaled(builder.add("MatMul", a, b), attributes["alpha"])
    if bias and attributes["beta"]:
        result = builder.add("Add", result, scaled(bias[0], attributes["beta"]))
    return builder.graph(result)


@operator(
    "Gemm",
    expand=_expand_gemm,
    resolve=_resolve_gemm,
    shape=_gemm_shape,
    integer=_integer,
    macs=_macs,
)
@widening
def gemm(a: Array, b: Array, c: Array | None = None, **attributes: Any) -> Array:
    left, right = a.T if attributes["transA"] else a, b.T if attributes["transB"] else b
    result = _scaled(left @ right, attributes["alpha"])
    if c is not None and attributes["beta"]:
        result = result + _scaled(c, attributes["beta"])
    return np.asarray(result, a.dtype)


@operator("MatMul", shape=matmul_shape, integer=_integer, macs=_macs)
@widening
def matmul(a: Array, b: Array) -> Array:
    if a.ndim > 2 and b.ndim == 2:
        # One tall product, where NumPy would make one for each matrix of the stack.
        rows = a.reshape(math.prod(a.shape[:-1]), len(b))
        return np.asarray(rows @ b).reshape(*a.shape[:-1], b.shape[1])
    return np.asarray(a @ b)


def _determinant_shape(x: TensorType) -> TensorType:
    require_float(x)
    require(x.ndim >= 2 and x.shape[-1] == x.shape[-2], "it takes square matrices")
    return x.with_shape(x.shape[:-2])


@operator("Det", shape=_determinant_shape)
@widening
def determinant(x: Array) -> Array:
    return np.asarray(np.linalg.det(x))
