"""Arithmetic, activations and casts."""

from __future__ import annotations

from xdl_onnx.onnx_node import OnnxNode, Translator, direct
from xdl_onnx.tensors import element_type


def _clip(node: OnnxNode) -> None:
    if node.opset >= 11:
        node.finish("Clip", *node.inputs)
        return
    low, high = node.take_as_input("min", "float32"), node.take_as_input("max", "float32")
    node.finish("Clip", node.input(0), low, high)


def _cast(node: OnnxNode) -> None:
    dtype = element_type(node.take_one("to"), str(node))
    node.take("saturate", "round_mode")  # They act on 8-bit floats only.
    node.finish("Cast", node.input(0), to=dtype.name)


def _dropout(node: OnnxNode) -> None:
    training = node.optional_input(2)
    if training is not None and (training.data is None or training.data.any()):
        raise node.unsupported("may run in training_mode")
    node.take("ratio", "seed")  # They act in training only.
    node.drop_output(1, "mask")
    node.finish("Identity", node.input(0))


_WITHOUT_ATTRIBUTES = (
    *("Add", "Sub", "Mul", "Div", "Pow", "Sum", "Mean", "Max", "Min"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Where"),
    *("Abs", "Neg", "Ceil", "Floor", "Round", "Sign"),
    *("Exp", "Log", "Reciprocal", "Sqrt", "Sin", "Cos", "Erf"),
    *("Identity", "Relu", "PRelu", "Sigmoid", "Tanh", "HardSwish", "Mish", "Softplus", "Softsign"),
)

STANDARD: dict[str, Translator] = {
    **dict.fromkeys(_WITHOUT_ATTRIBUTES, direct()),
    "Cast": _cast,
    "Clip": _clip,
    "Dropout": _dropout,
    "Elu": direct("alpha"),
    "Gelu": direct("approximate"),
    "HardSigmoid": direct("alpha", "beta"),
    "LeakyRelu": direct("alpha"),
    "Selu": direct("alpha", "gamma"),
    "Swish": direct("alpha"),
}
