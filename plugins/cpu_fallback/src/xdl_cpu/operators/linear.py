"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from xdl.ir import Node, format_shape
from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators.checks import broadcast, common_dtype, require, require_numbers
from xdl_cpu.operators.integer import centred, finish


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
    require(a.ndim == b.ndim == 2, "xdl has Gemm for two matrices only; MatMul takes other ranks")
    rows, depth = reversed(a.shape) if attributes["transA"] else a.shape
    other_depth, columns = reversed(b.shape) if attributes["transB"] else b.shape
    require(depth == other_depth, _mismatch(a, b))
    shape = (rows, columns)
    require(c is None or broadcast(c.shape, shape) == shape, "its bias is larger than its result")
    return TensorType(shape, common_dtype(a, b, c))


def _matmul_shape(a: TensorType, b: TensorType) -> TensorType:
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


@operator("Gemm", resolve=_resolve_gemm, shape=_gemm_shape, integer=_integer, macs=_macs)
def gemm(a: Array, b: Array, c: Array | None = None, **attributes: Any) -> Array:
    left, right = a.T if attributes["transA"] else a, b.T if attributes["transB"] else b
    result = attributes["alpha"] * (left @ right)
    if c is not None:
        result = result + attributes["beta"] * c
    return np.asarray(result, a.dtype)


@operator("MatMul", shape=_matmul_shape, integer=_integer, macs=_macs)
def matmul(a: Array, b: Array) -> Array:
    return np.asarray(a @ b)
