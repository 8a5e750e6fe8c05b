"""Rules on types, ranks and constants, which many operators share."""

from __future__ import annotations

import numpy as np

from xdl.ir import Node, format_shape
from xdl_tidl.rules.rule import Rule, Site, rule
from xdl_tidl.tensors import CONVERSIONS, SCATTERS, is_qdq, is_real, variables

_LOWER_RANK = "Merge axes with a Reshape before this node."


@rule(
    "element-type",
    "float32 tensors, or quantized ones with one scale: of 8 bits, or 16 in a QDQ model",
    "Export the model in float32, or quantize it to 8 bits.",
)
def element_type(node: Node, site: Site) -> str | None:
    for value in (*variables(node), *node.outputs):
        if value.quantization is None:
            if is_real(value) and value.dtype != np.float32:
                return f"'{value.name}' is {value.dtype}"
        elif value.static_dtype.itemsize > (2 if is_qdq(node) else 1):
            return f"'{value.name}' is quantized to {value.dtype}"
        elif value.quantization.axis is not None:
            return f"'{value.name}' has a scale for each channel"
    return None


@rule(
    "integer-tensor",
    "plain integers only as indices, or into and out of a conversion",
    "Leave this node on the CPU, where its integers stay exact.",
)
def integer_tensor(node: Node, site: Site) -> str | None:
    if node.kind in CONVERSIONS:
        return None
    is_indexed = node.kind == "Gather" or node.kind in SCATTERS
    data = [node.input(0), *node.operands[2:]] if is_indexed else variables(node)
    for value in data:
        if not is_real(value):
            return f"it computes on '{value.name}', which is {value.dtype}"
    return None


@rule("empty-tensor", "tensors with at least one element", "Remove the empty tensor.")
def empty_tensor(node: Node, site: Site) -> str | None:
    empty = [value for value in (*variables(node), *node.outputs) if not value.size]
    return f"'{empty[0].name}' is {format_shape(empty[0].shape)}" if empty else None


@rule("finite-constants", "constants without NaN or infinity", "Use a large finite number.")
def finite_constants(node: Node, site: Site) -> str | None:
    for value in node.operands:
        if value.data is None or value.data.dtype.kind != "f":
            continue
        # An infinite bound of a Clip only says that this side is open.
        usable = ~np.isnan(value.data) if node.kind == "Clip" else np.isfinite(value.data)
        if not usable.all():
            return f"'{value.name}' holds NaN or infinity"
    return None


def _dimensions(most: int) -> Rule:
    def check(node: Node, site: Site) -> str | None:
        for value in variables(node):
            if sum(size > 1 for size in value.static_shape) > most:
                return f"an input of {format_shape(value.shape)}"
        return None

    return Rule(f"dimensions-{most}", f"at most {most} dimensions over 1", _LOWER_RANK, check)


def _rank(most: int) -> Rule:
    def check(node: Node, site: Site) -> str | None:
        shape = node.outputs[0].static_shape
        return f"an output of {format_shape(shape)}" if len(shape) > most else None

    return Rule(f"rank-{most}", f"an output of at most {most} dimensions", _LOWER_RANK, check)


dimensions_4 = _dimensions(4)
dimensions_6 = _dimensions(6)
rank_5 = _rank(5)
rank_6 = _rank(6)


@rule("four-dimensions", "4-D inputs and outputs", "Reshape to four dimensions around this node.")
def four_dimensions(node: Node, site: Site) -> str | None:
    for value in (node.input(0), *node.outputs):
        if len(value.static_shape) != 4:
            return f"a tensor of {format_shape(value.shape)}"
    return None


@rule(
    "constant-parameters",
    "the first input variable, and all others constant",
    "Export the weights and parameters as constants.",
)
def constant_parameters(node: Node, site: Site) -> str | None:
    for value in node.inputs[1:]:
        if value is not None and value.data is None:
            return f"'{value.name}' is computed at run time"
    return None


@rule(
    "cast-position",
    "a Cast of a model's input, or to a model's output",
    "Remove the Cast, or move it to an end of the model.",
)
def cast_position(node: Node, site: Site) -> str | None:
    at_an_end = node.input(0).producer is None or node.outputs[0] in site.model_outputs
    return None if at_an_end else "a Cast inside the model"


@rule("quantization-axis", "one scale, or one along axis 1", "Quantize activations per tensor.")
def quantization_axis(node: Node, site: Site) -> str | None:
    scale = node.optional_input(1)
    if scale is None or scale.size == 1:
        return None
    axis = node.attributes.get("axis", 1) % len(node.input(0).static_shape)
    return None if axis == 1 else f"scales along axis {axis}"


@rule("no-qdq", "no node of an ONNX QDQ model", "Give the float model, or use a newer SDK.")
def no_qdq(node: Node, site: Site) -> str | None:
    return "it has quantized tensors" if is_qdq(node) else None
