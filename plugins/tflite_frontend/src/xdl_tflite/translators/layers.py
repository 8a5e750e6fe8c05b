"""Convolution, pooling and matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tflite

from xdl import ModelError
from xdl.ir import Arithmetic, Method, Quantization, Rescale, Rounding, Value
from xdl_tflite.tensors import SMALLEST_SCALE
from xdl_tflite.tflite_node import TfliteNode, Translator, arithmetic
from xdl_tflite.translators.activations import fused_clamp

_AUTO_PAD = {tflite.Padding.SAME: "SAME_UPPER", tflite.Padding.VALID: "VALID"}


def _window(node: TfliteNode, axes: str = "hw") -> dict[str, Any]:
    if node.option("padding") not in _AUTO_PAD:
        raise node.invalid(f"has the unknown padding {node.option('padding')}")
    return {
        "layout": "NHWC",
        "auto_pad": _AUTO_PAD[node.option("padding")],
        "strides": tuple(node.option(f"stride_{axis}") for axis in axes),
        "dilations": tuple(node.option(f"dilation_{axis}_factor", 1) for axis in axes),
    }


def _sizes(node: TfliteNode, value: Value, rank: int) -> tuple[int, ...]:
    if not value.is_static or len(value.static_shape) != rank or not value.size:
        raise node.invalid(f"needs '{value.name}' to have {rank} dimensions, none empty")
    return value.static_shape


def _transposed(node: TfliteNode, value: Value, order: Sequence[int]) -> Value:
    """A constant becomes a view, and keeps its quantization by channel."""
    if value.data is None:
        return node.move("Transpose", value, perm=tuple(order))
    quantization = value.quantization
    if quantization and quantization.axis is not None:
        axis = order.index(quantization.axis)
        quantization = Quantization(quantization.scale, quantization.zero_point, axis)
    return Value.constant(value.name, value.data.transpose(order), quantization)


def _accumulation(
    node: TfliteNode, x: Value, weights: Value, bias: Value | None, rounding: Rounding
) -> tuple[Value | None, Arithmetic | None]:
    """Return the bias and the arithmetic of a product whose weights have the outputs first."""
    if not node.is_quantized:
        return bias, None
    input_scale = _input_scale(node, x)
    if weights.quantization is None or weights.quantization.axis not in (None, 0):
        raise node.invalid("needs its weights quantized as a whole or by output channel")
    steps = input_scale * weights.quantization.scale.astype(np.float64)
    if bias is not None:
        if bias.data is None or bias.dtype != np.int32:
            raise node.unsupported("is quantized but has a bias that is not an int32 constant")
        units = Quantization(np.maximum(steps, SMALLEST_SCALE), axis=0)
        bias = Value.constant(bias.name, bias.data.ravel(), units)
    return bias, arithmetic(output=Rescale.from_ratio(steps / node.scale(node.output), rounding))


def _input_scale(node: TfliteNode, x: Value) -> float:
    if x.static_dtype.kind == "f":
        raise ModelError(
            f"{node} has float inputs and 8-bit weights (hybrid), which xdl does not support",
            "Convert the model to full int8, or to float.",
        )
    return node.scale(x)


def _convolve(node: TfliteNode, order: Sequence[int], group: int, axes: str = "hw") -> None:
    x, weights = node.input(0), _transposed(node, node.input(1), order)
    bias, using = _accumulation(node, x, weights, node.optional_input(2), Rounding.DOUBLE)
    details = {"group": group, "clamp": fused_clamp(node), "using": using, **_window(node, axes)}
    node.finish("Conv", x, weights, bias, **details)


def _declared_channels(node: TfliteNode) -> int | None:
    shape = node.input(0).shape
    return shape[-1] if shape and isinstance(shape[-1], int) else None


def _convolution(node: TfliteNode) -> None:
    depth = _sizes(node, node.input(1), 4)[3]
    _convolve(node, (0, 3, 1, 2), group=max((_declared_channels(node) or depth) // depth, 1))


def _depthwise_convolution(node: TfliteNode) -> None:
    outputs = _sizes(node, node.input(1), 4)[3]
    # Some converters write a wrong depth_multiplier, so TFLite goes by the shapes.
    channels = _declared_channels(node) or outputs // max(node.option("depth_multiplier"), 1)
    _convolve(node, (3, 0, 1, 2), group=channels)


def _convolution_3d(node: TfliteNode) -> None:
    node.require_unquantized()
    _sizes(node, node.input(1), 5)
    _convolve(node, (4, 3, 0, 1, 2), group=1, axes="dhw")


def _check_output_plane(
    node: TfliteNode, x: Value, plane: Sequence[int], kernel: Sequence[int]
) -> None:
    """The plane must convolve back to the input's. TFLite pads any other in its own way."""
    reach = kernel if node.option("padding") == tflite.Padding.VALID else (1, 1)
    sides = zip((x.shape or ())[1:], plane, reach, _window(node)["strides"], strict=False)
    for size, length, taps, stride in sides:
        if size and stride > 0 and (length - taps) // stride + 1 != size:
            raise node.unsupported(f"has an output plane {plane} that does not match its input")


def _transposed_convolution(node: TfliteNode) -> None:
    shape, weights, x = map(node.input, range(3))
    kernel = _sizes(node, weights, 4)[1:3]
    bias, using = _accumulation(node, x, weights, node.optional_input(3), Rounding.DOUBLE)
    operands = x, _transposed(node, weights, (3, 0, 1, 2)), bias
    details = {"clamp": fused_clamp(node), "using": using, **_window(node)}
    is_stated = shape.data is not None
    plane = (node.known_integers(0, "shape") if is_stated else _sizes(node, node.output, 4))[1:3]
    _check_output_plane(node, x, plane, kernel)
    if is_stated:
        node.finish("ConvTranspose", *operands, output_shape=plane, **details)
        return
    # Keras computes the shape to carry the batch. The Reshape holds the declared plane to it.
    result = node.like(node.output)
    node.emit("ConvTranspose", *operands, into=result, output_shape=plane, **details)
    node.move("Reshape", result, shape, into=node.outputs)


def _fully_connected(node: TfliteNode) -> None:
    if node.option("weights_format"):
        raise node.unsupported("has a shuffled weights_format")
    x, weights = node.input(0), node.input(1)
    units, depth = _sizes(node, weights, 2)
    bias, using = _accumulation(node, x, weights, node.optional_input(2), Rounding.HALF_AWAY)
    details: dict[str, Any] = {"transB": 1, "clamp": fused_clamp(node), "using": using}
    is_matrix = x.shape is not None and x.shape[1:] == (depth,)
    rows = x if is_matrix else node.move("Reshape", x, node.constant("rows", (-1, depth)))
    if is_matrix or not node.option("keep_num_dims"):
        node.finish("Gemm", rows, weights, bias, **details)
        return
    product = node.emit("Gemm", rows, weights, bias, into=node.like(node.output), **details)
    shape = node.emit("Concat", node.emit("Shape", x, end=-1), node.constant("units", [units]))
    node.move("Reshape", product, shape, into=node.outputs, allowzero=1)


def _batch_matmul(node: TfliteNode) -> None:
    using = None
    if node.is_quantized:
        step = _input_scale(node, node.input(0)) * node.scale(node.input(1))
        using = arithmetic(
            output=Rescale.from_ratio(step / node.scale(node.output), Rounding.DOUBLE)
        )
    operands = []
    for position, option in enumerate(("adj_x", "adj_y")):
        value = node.input(position)
        if node.option(option):
            rank = max(len(value.shape or ()), 2)
            value = _transposed(node, value, (*range(rank - 2), rank - 1, rank - 2))
        operands.append(value)
    node.finish("MatMul", *operands, using=using)


def _pool_window(node: TfliteNode) -> dict[str, Any]:
    kernel = node.option("filter_height"), node.option("filter_width")
    return {"kernel_shape": kernel, **_window(node)}


def _pool(op: str) -> Translator:
    def translate(node: TfliteNode) -> None:
        x = node.input(0)
        if x.dtype != node.output.dtype:
            raise node.invalid(f"turns {x.dtype} into {node.output.dtype}")
        using = arithmetic(Method.RAW)
        node.finish(op, x, clamp=fused_clamp(node), using=using, **_pool_window(node))

    return translate


def _l2_pool(node: TfliteNode) -> None:
    node.require_unquantized()
    squares = node.emit("Mul", node.input(0), node.input(0))
    means = node.emit("AveragePool", squares, **_pool_window(node))
    node.finish("Sqrt", means, clamp=fused_clamp(node))


BUILTINS: dict[str, Translator] = {
    "AVERAGE_POOL_2D": _pool("AveragePool"),
    "BATCH_MATMUL": _batch_matmul,
    "CONV_2D": _convolution,
    "CONV_3D": _convolution_3d,
    "DEPTHWISE_CONV_2D": _depthwise_convolution,
    "FULLY_CONNECTED": _fully_connected,
    "L2_POOL_2D": _l2_pool,
    "MAX_POOL_2D": _pool("MaxPool"),
    "TRANSPOSE_CONV": _transposed_convolution,
}
