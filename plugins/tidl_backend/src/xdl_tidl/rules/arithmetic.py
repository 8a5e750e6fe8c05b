"""Rules on elementwise arithmetic, activations, matrix products and reductions."""

from __future__ import annotations

import math

import numpy as np

from xdl.ir import Node, Value, format_shape
from xdl_tidl.rules.axes import axis_name, listed_axes, stray_axes
from xdl_tidl.rules.rule import Site, rule
from xdl_tidl.tensors import RESHAPES, activation_bounds, constant, variables

_NEVER_NEGATIVE = frozenset({"Sigmoid", "HardSigmoid", "Softmax", "Abs", "Exp", "Sqrt"})
_KEEP_SIGN = RESHAPES | {"Transpose", "Slice", "Split", "MaxPool", "AveragePool", "Resize"}


@rule("two-inputs", "two inputs", "Chain nodes of two inputs each.")
def two_inputs(node: Node, site: Site) -> str | None:
    return None if len(node.operands) == 2 else f"{len(node.operands)} inputs"


@rule(
    "eltwise-vector",
    "a 1-D operand as long as the other's C or W",
    "Expand the other operand first.",
)
def vector_operand(node: Node, site: Site) -> str | None:
    widest = max((value.static_shape for value in node.operands), key=len)
    lengths = {1, *widest[-1:], *widest[-3:-2]}
    for value in node.operands:
        if len(value.static_shape) == 1 < len(widest) and value.size not in lengths:
            return f"{value.size} elements against {format_shape(widest)}"
    return None


@rule("clip-bounds", "min <= 0 < max", "Shift the tensor so that the bounds enclose zero.")
def clip_bounds(node: Node, site: Site) -> str | None:
    low, high = activation_bounds(node)
    return None if low <= 0 < high else f"bounds {low:g} and {high:g}"


@rule("prelu-slope", "one slope, or one for each channel", "Share the slope across the plane.")
def prelu_slope(node: Node, site: Site) -> str | None:
    rank, slope = len(node.input(0).static_shape), node.input(1).static_shape
    varying = [axis for axis, size in enumerate(slope, rank - len(slope)) if size > 1]
    # Below three dimensions there is no plane, and the last axis holds the channels.
    if all(axis_name(node, axis) == "C" or axis == rank - 1 < 2 for axis in varying):
        return None
    return f"a slope of {format_shape(slope)}"


@rule("pow-exponent", "one exponent for all elements", "Split the tensor by exponent.")
def pow_exponent(node: Node, site: Site) -> str | None:
    exponent = node.input(1)
    return None if exponent.size == 1 else f"an exponent of {format_shape(exponent.shape)}"


@rule("weight-rank", "a second input of at least 2 dimensions", "Reshape the vector to a column.")
def weight_rank(node: Node, site: Site) -> str | None:
    shape = node.input(1).static_shape
    return f"a second input of {format_shape(shape)}" if len(shape) < 2 else None


@rule("gemm-form", "transA = 0 and alpha = beta = 1", "Fold the factors into weights and bias.")
def gemm_form(node: Node, site: Site) -> str | None:
    plain = {"transA": 0, "alpha": 1, "beta": 1}
    odd = [name for name, value in plain.items() if node.attributes.get(name, value) != value]
    return ", ".join(f"{name} = {node.attributes[name]:g}" for name in odd) or None


@rule("gemm-bias", "a bias of N or 1xN", "Add the bias in a node of its own.")
def gemm_bias(node: Node, site: Site) -> str | None:
    bias, columns = node.optional_input(2), node.outputs[0].static_shape[-1]
    if bias is None or bias.shape in ((columns,), (1, columns)):
        return None
    return f"a bias of {format_shape(bias.shape)} for {columns} columns"


@rule(
    "matmul-output-sign",
    "a signed output, where both inputs are signed",
    "Quantize the output to int8.",
)
def output_sign(node: Node, site: Site) -> str | None:
    types = [value.dtype for value in (*node.operands, *node.outputs)]
    return "uint8 from int8 inputs" if types == [np.int8, np.int8, np.uint8] else None


@rule(
    "matmul-mixed-signs",
    "two variable inputs both signed or both unsigned, on MMA version 1",
    "Use a SoC with a newer MMA.",
)
def mixed_signs(node: Node, site: Site) -> str | None:
    signs = {_is_unsigned(value) for value in variables(node)}
    if site.accelerator.mma_version == 1 and len(signs) == 2:
        return "one input is signed, and the other never negative"
    return None


def _is_unsigned(value: Value) -> bool:
    """Predict whether symmetric quantization gives a tensor an unsigned type."""
    while value.quantization is None and (node := value.producer) is not None:
        if node.kind in _NEVER_NEGATIVE or activation_bounds(node)[0] >= 0:
            return True
        if node.kind not in _KEEP_SIGN:
            return False
        value = node.input(0)
    if value.quantization is None:
        return False
    return bool(value.quantization.zero_point[0] == np.iinfo(value.static_dtype).min)


@rule("softmax-axis", "along W or H", "Transpose the axis to the end, and back afterwards.")
def softmax_axis(node: Node, site: Site) -> str | None:
    return stray_axes(node, [node.attributes["axis"]], "WH")


@rule("layernorm-axis", "over W alone", "Merge the normalized axes with a Reshape.")
def layer_norm_axis(node: Node, site: Site) -> str | None:
    return stray_axes(node, [node.attributes["axis"]], "W")


@rule("layernorm-parameters", "a scale and a bias of N or 1xN", "Apply them in later nodes.")
def layer_norm_parameters(node: Node, site: Site) -> str | None:
    width = node.input(0).static_shape[-1]
    for value in node.operands[1:]:
        if value.shape not in ((width,), (1, width)):
            return f"'{value.name}' is {format_shape(value.shape)}"
    return None


@rule("argmax-axis", "along C, the third axis from the end", "Reshape so that the axis is C.")
def position_axis(node: Node, site: Site) -> str | None:
    return stray_axes(node, [node.attributes["axis"]], "C")


@rule("argmax-first", "select_last_index = 0", "Take the first of equal elements.")
def first_position(node: Node, site: Site) -> str | None:
    return "select_last_index = 1" if node.attributes["select_last_index"] else None


@rule("keepdims", "keepdims = 1", "Keep the axis, and squeeze it in a later node.")
def keeps_dimensions(node: Node, site: Site) -> str | None:
    return None if node.attributes["keepdims"] else "keepdims = 0"


@rule("reduce-axis", "along H", "Transpose the axis to H, and back afterwards.")
def reduce_axis(node: Node, site: Site) -> str | None:
    return stray_axes(node, listed_axes(node, 1), "H")


@rule("sub-one-variable", "one constant input", "Multiply the second input by -1, and add.")
def one_variable(node: Node, site: Site) -> str | None:
    return "two variable inputs" if all(value.data is None for value in node.operands) else None


@rule("one-row", "an input of 1x1x1xN", "Use a batch of 1 and a flat input, or a newer SDK.")
def one_row(node: Node, site: Site) -> str | None:
    shape = node.input(0).static_shape
    return f"an input of {format_shape(shape)}" if math.prod(shape[:-1]) > 1 else None


@rule("minimum-bound", "one positive constant, as in ReLU6", "Leave this node on the CPU.")
def upper_bound(node: Node, site: Site) -> str | None:
    bound = constant(node, int(node.input(0).data is None))
    if bound is None:
        return "two variable inputs"
    if bound.size > 1:
        return f"bounds of {format_shape(bound.shape)}"
    return None if bound.item() > 0 else f"the bound {bound.item():g}"
