"""Reductions along axes."""

from __future__ import annotations

from typing import Any

from xdl.ir import Arithmetic, Method, Value
from xdl_tflite.tflite_node import TfliteNode, Translator, arithmetic, rescale


def _reduce(node: TfliteNode, op: str, x: Value, using: Arithmetic | None = None) -> None:
    attributes: dict[str, Any] = {"keepdims": int(node.option("keep_dims"))}
    axes = node.input(1)
    if axes.data is None or not axes.data.size:
        attributes["noop_with_empty_axes"] = 1
    node.finish(op, x, axes, using=using, **attributes)


def _mean(node: TfliteNode) -> None:
    _reduce(node, "ReduceMean", node.input(0), arithmetic(Method.FIXED_POINT))


def _sum(node: TfliteNode) -> None:
    x, using = node.input(0), None
    if node.is_quantized:
        using = arithmetic(output=rescale(node.scale(x) / node.scale(node.output)))
    _reduce(node, "ReduceSum", x, using)


def _product(node: TfliteNode) -> None:
    node.require_unquantized()
    _reduce(node, "ReduceProd", node.input(0))


def _extremum(op: str) -> Translator:
    return lambda node: _reduce(node, op, node.relabel(node.input(0), node.output.quantization))


def _position(op: str) -> Translator:
    def translate(node: TfliteNode) -> None:
        axis, dtype = node.axis_input(1), node.output.static_dtype
        node.finish(op, node.input(0), axis=axis, keepdims=0, output_dtype=dtype.name)

    return translate


def _l2_normalization(node: TfliteNode) -> None:
    node.require_unquantized()
    if node.option("fused_activation_function"):
        raise node.unsupported("has a fused activation")
    x = node.input(0)
    energy = node.emit("ReduceSum", node.emit("Mul", x, x), node.constant("axes", [-1]))
    norm = node.emit("Max", node.emit("Sqrt", energy), node.constant("epsilon", 1e-6, "float32"))
    node.finish("Div", x, norm)


BUILTINS: dict[str, Translator] = {
    "ARG_MAX": _position("ArgMax"),
    "ARG_MIN": _position("ArgMin"),
    "L2_NORMALIZATION": _l2_normalization,
    "MEAN": _mean,
    "REDUCE_MAX": _extremum("ReduceMax"),
    "REDUCE_MIN": _extremum("ReduceMin"),
    "REDUCE_PROD": _product,
    "SUM": _sum,
}
