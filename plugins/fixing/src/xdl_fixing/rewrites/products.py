"""Matrix products in each other's forms."""

from __future__ import annotations

import numpy as np

from xdl.ir import Node
from xdl_fixing.rewrites.patch import Patch
from xdl_fixing.rewrites.recipe import Forms, recipe


@recipe("gemm-form", "Gemm", "factors go into the weights and the bias, or it becomes a MatMul")
def gemm_form(patch: Patch, node: Node) -> Forms:
    given, bias = node.attributes, node.optional_input(2)
    a = patch.transpose(node.input(0), (1, 0) if given["transA"] else (0, 1))
    b = patch.transpose(node.input(1), (1, 0) if given["transB"] else (0, 1))
    if given["alpha"] != 1:
        b = patch.add("Mul", b, float(given["alpha"]))
    is_row = bias is None or (bias.data is not None and bias.static_shape[-2:-1] in ((), (1,)))
    if bias is not None and given["beta"] != 1:
        bias = patch.add("Mul", bias, float(given["beta"]))
    if is_row:
        zeros = np.zeros(node.outputs[0].static_shape[1], np.float32)
        row = bias and patch.view(patch.add("Add", bias, zeros), zeros.shape)
        yield patch.like(a, b, row, transA=0, transB=0, alpha=1.0, beta=1.0)
    product = patch.add("MatMul", a, b)
    yield patch.add("Add", product, bias) if bias else product


@recipe("matmul-as-gemm", "MatMul", "a Gemm, where the weights are one constant matrix or vector")
def matmul_as_gemm(patch: Patch, node: Node) -> Forms:
    x, weights = node.input(0), node.input(1).data
    if weights is not None and weights.ndim <= 2:
        rows, matrix = patch.view(x, (-1, len(weights))), weights.reshape(len(weights), -1)
        yield patch.restore(patch.last("Gemm", rows, matrix))


@recipe("matmul-signs", "MatMul", "both inputs are negated, which makes an unsigned one signed")
def matmul_signs(patch: Patch, node: Node) -> Forms:
    if all(value.data is None for value in node.operands):
        yield patch.like(*(patch.add("Mul", value, -1.0) for value in node.operands))


def is_qlinear(node: Node) -> bool:
    return node.source.format == "onnx" and node.source.op.startswith(("QLinear", "QGemm"))


@recipe(
    "qlinear-as-qdq",
    "Conv MatMul Gemm Add Mul Concat AveragePool GlobalAveragePool Sigmoid LeakyRelu Softmax",
    "the same integer operator, in the QDQ format",
    quantized=True,
)
def qlinear_as_qdq(patch: Patch, node: Node) -> Forms:
    if is_qlinear(node):
        y = patch.like(*node.inputs)
        patch.likenesses.clear()  # It is no longer the operator that the file names.
        yield y


RECIPES = (qlinear_as_qdq, gemm_form, matmul_as_gemm, matmul_signs)
