"""Arithmetic on each element."""

from __future__ import annotations

from xdl.ir import Method, Quantization, Rescale
from xdl_tflite.tflite_node import TfliteNode, Translator, arithmetic, rescale
from xdl_tflite.translators.activations import by_method, fused_clamp

# How far TFLite shifts 8-bit operands up before it brings them to a common scale.
_SUM_HEADROOM = 20
_SQUARE_HEADROOM = 7


def _common_scale(node: TfliteNode, headroom: int) -> tuple[float, list[Rescale]]:
    """Return the step of the accumulator of two operands, and the rescale of each into it."""
    scales = [node.scale(node.input(position)) for position in (0, 1)]
    common = 2 * max(scales)
    return common / 2**headroom, [rescale(scale / common, headroom) for scale in scales]


def _sum(op: str) -> Translator:
    def translate(node: TfliteNode) -> None:
        using = None
        if node.is_quantized:
            step, inputs = _common_scale(node, _SUM_HEADROOM)
            using = arithmetic(output=rescale(step / node.scale(node.output)), inputs=inputs)
        node.finish(op, *node.operands, clamp=fused_clamp(node), using=using)

    return translate


def _multiply(node: TfliteNode) -> None:
    using = None
    if node.is_quantized:
        step = node.scale(node.input(0)) * node.scale(node.input(1))
        using = arithmetic(output=rescale(step / node.scale(node.output)))
    node.finish("Mul", *node.operands, clamp=fused_clamp(node), using=using)


def _squared_difference(node: TfliteNode) -> None:
    if not node.is_quantized:
        difference = node.emit("Sub", *node.operands)
        node.finish("Mul", difference, difference)
        return
    step, inputs = _common_scale(node, _SQUARE_HEADROOM)
    difference = node.temporary("int16", Quantization(step))
    node.emit(
        "Sub", *node.operands, into=difference, using=arithmetic(output=rescale(1), inputs=inputs)
    )
    using = arithmetic(output=rescale(step * step / node.scale(node.output)))
    node.finish("Mul", difference, difference, using=using)


def _absolute(node: TfliteNode) -> None:
    x = node.input(0)
    if not node.is_quantized:
        node.finish("Abs", x)
        return
    magnitude = node.emit("Abs", x, into=node.temporary("int16", Quantization(node.scale(x))))
    ratio = node.scale(x) / node.scale(node.output)
    node.finish("QuantizeLinear", magnitude, using=arithmetic(output=rescale(ratio)))


def _extremum(op: str) -> Translator:
    """These compare the stored integers."""
    return lambda node: node.finish(
        op, *(node.relabel(value, node.output.quantization) for value in node.operands)
    )


def _unquantized(op: str) -> Translator:
    def translate(node: TfliteNode) -> None:
        node.require_unquantized()
        node.finish(op, *node.operands, clamp=fused_clamp(node))

    return translate


def _square(node: TfliteNode) -> None:
    node.require_unquantized()
    node.finish("Mul", node.input(0), node.input(0))


def _reciprocal_square_root(node: TfliteNode) -> None:
    node.require_unquantized()
    node.finish("Reciprocal", node.emit("Sqrt", *node.operands))


BUILTINS: dict[str, Translator] = {
    "ABS": _absolute,
    "ADD": _sum("Add"),
    "ADD_N": _unquantized("Sum"),
    "CEIL": _unquantized("Ceil"),
    "COS": _unquantized("Cos"),
    "DIV": _unquantized("Div"),
    "EXP": by_method("Exp", Method.RECIPROCAL),
    "FLOOR": _unquantized("Floor"),
    "LOG": _unquantized("Log"),
    "MAXIMUM": _extremum("Max"),
    "MINIMUM": _extremum("Min"),
    "MUL": _multiply,
    "NEG": _unquantized("Neg"),
    "POW": _unquantized("Pow"),
    "ROUND": _unquantized("Round"),
    "RSQRT": _reciprocal_square_root,
    "SIGN": _unquantized("Sign"),
    "SIN": _unquantized("Sin"),
    "SQRT": _unquantized("Sqrt"),
    "SQUARE": _square,
    "SQUARED_DIFFERENCE": _squared_difference,
    "SUB": _sum("Sub"),
}
