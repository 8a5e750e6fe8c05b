"""Rules on operators that move, cut, pad or resize data."""

from __future__ import annotations

import math

from xdl.ir import Node, format_shape
from xdl_tidl.rules.axes import axis_name, changed_axes, stray_axes
from xdl_tidl.rules.rule import Site, rule
from xdl_tidl.rules.windows import SMALL_MMA
from xdl_tidl.tensors import RESHAPES, constant

_ABSORBED_BY_CONVOLUTION = frozenset({"BatchNormalization", "Relu", "Clip"})
# For each coordinate mode, the one nearest mode that goes with it.
_NEAREST_MODES = {
    "half_pixel": "round_prefer_ceil",
    "pytorch_half_pixel": "round_prefer_ceil",
    "asymmetric": "floor",
}


@rule("concat-axis", "along C, H or W", "Transpose the axis to C, and back afterwards.")
def concat_axis(node: Node, site: Site) -> str | None:
    return stray_axes(node, [node.attributes["axis"]], "CHW")


@rule("slice-batch", "a batch of 1", "Use a batch of 1, and cut along the other axes.")
def slice_batch(node: Node, site: Site) -> str | None:
    shape = node.input(0).static_shape
    return f"a batch of {shape[0]}" if len(shape) == 4 and shape[0] != 1 else None


@rule("slice-step", "a step of 1", "Use a Gather, or a pool with a 1x1 kernel.")
def slice_step(node: Node, site: Site) -> str | None:
    steps = constant(node, 4)
    return None if steps is None or (steps == 1).all() else f"steps {steps.tolist()}"


@rule("reshape-allowzero", "allowzero = 0", "Export the Reshape with allowzero = 0.")
def no_allowzero(node: Node, site: Site) -> str | None:
    return "allowzero = 1" if node.attributes.get("allowzero") else None


@rule(
    "transpose-width",
    "above 4-D, the last axis stays among the last four",
    "Merge axes with a Reshape, to transpose in four dimensions.",
)
def transpose_width(node: Node, site: Site) -> str | None:
    order = list(node.attributes["perm"])
    return f"perm {order}" if len(order) - 1 in order[:-4] else None


@rule(
    "gather-form",
    "variable data of at least 2 dimensions, 1-D indices, and size 1 before the axis",
    "Use 1-D indices followed by a Squeeze, or a Slice.",
)
def gather_form(node: Node, site: Site) -> str | None:
    data, indices, axis = node.input(0), node.input(1), node.attributes["axis"]
    if data.data is not None:
        return "constant data"
    if len(indices.static_shape) != 1:
        return f"indices of {len(indices.static_shape)} dimensions"
    if len(data.static_shape) < 2 or math.prod(data.static_shape[:axis]) > 1:
        return f"axis {axis} of {format_shape(data.shape)}"
    return None


@rule("pad-zeros", "constant padding with zeros", "Pad with zeros, and crop with a Slice.")
def pad_zeros(node: Node, site: Site) -> str | None:
    mode, pads, value = (
        node.attributes.get("mode", "constant"),
        constant(node, 1),
        constant(node, 2),
    )
    if mode != "constant":
        return f"mode {mode}"
    if pads is not None and (pads < 0).any():
        return f"pads {pads.tolist()}, which crop"
    return f"the value {value.item():g}" if value is not None and value.any() else None


@rule("pad-axes", "along H and W only", "Concatenate zeros, or widen the convolution before it.")
def pad_axes(node: Node, site: Site) -> str | None:
    return stray_axes(node, changed_axes(node), "HW")


@rule("resize-axes", "along H and W only", "Transpose the tensor to NCHW.")
def resize_axes(node: Node, site: Site) -> str | None:
    return stray_axes(node, changed_axes(node), "HW")


@rule(
    "resize-scale",
    "one scale for H and W, of 1, 2, 4, 8 and so on",
    "Resize by a power of two, and crop or pad the rest.",
)
def resize_scale(node: Node, site: Site) -> str | None:
    before, after = node.input(0).static_shape, node.outputs[0].static_shape
    plane = [axis for axis in range(len(before)) if axis_name(node, axis) in ("H", "W")]
    scales = {after[axis] / before[axis] for axis in plane}
    # A stated scale of 2.1 can double a small plane too, but it samples other positions.
    if (stated := constant(node, 2)) is not None:
        scales.update(scale for scale in stated.ravel().tolist() if scale != 1)
    if len(scales) <= 1 and all(scale >= 1 and math.log2(scale).is_integer() for scale in scales):
        return None
    listing = ", ".join(f"{scale:g}" for scale in sorted(scales))
    return f"{format_shape(before)} to {format_shape(after)}, by {listing}"


@rule(
    "resize-mode",
    "half_pixel or pytorch_half_pixel with linear or with nearest and round_prefer_ceil; "
    "asymmetric with nearest and floor",
    "Export the Resize in one of these modes.",
)
def resize_mode(node: Node, site: Site) -> str | None:
    mode, coordinates = node.attributes["mode"], node.attributes["coordinate_transformation_mode"]
    if mode == "nearest":
        rounding = node.attributes["nearest_mode"]
        if rounding != _NEAREST_MODES.get(coordinates):
            return f"{coordinates} with nearest and {rounding}"
    elif mode != "linear" or coordinates not in ("half_pixel", "pytorch_half_pixel"):
        return f"{coordinates} with {mode}"
    if coordinates == "pytorch_half_pixel" and 1 in node.outputs[0].static_shape[-2:]:
        return "pytorch_half_pixel with an output of one row or column"
    return None


@rule(
    "resize-filter",
    "antialias = 0, exclude_outside = 0 and the policy stretch",
    "Export the Resize with these defaults.",
)
def resize_filter(node: Node, site: Site) -> str | None:
    plain = {"antialias": 0, "exclude_outside": 0, "keep_aspect_ratio_policy": "stretch"}
    odd = [name for name, value in plain.items() if node.attributes.get(name, value) != value]
    return ", ".join(f"{name} = {node.attributes[name]}" for name in odd) or None


@rule(
    concat_axis.name,
    "along C, or along W after a Flatten",
    "Reshape so that the axis is C, or flatten the inputs.",
)
def concat_channels(node: Node, site: Site) -> str | None:
    is_flattened = all(
        len(value.static_shape) == 2 and value.producer and value.producer.kind in RESHAPES
        for value in node.operands
    )
    return stray_axes(node, [node.attributes["axis"]], "CW" if is_flattened else "C")


@rule("split-axis", "along C", "Reshape so that the axis is C.")
def split_channels(node: Node, site: Site) -> str | None:
    return stray_axes(node, changed_axes(node), "C")


@rule("depth-to-space-block", "a block of 2, 4 or 8", "Use a Resize followed by a convolution.")
def block_size(node: Node, site: Site) -> str | None:
    block = node.attributes["blocksize"]
    return None if block in (2, 4, 8) else f"a block of {block}"


@rule(
    "depth-to-space-input",
    "the result of a convolution of stride 1",
    "Put a 1x1 convolution before it.",
)
def after_convolution(node: Node, site: Site) -> str | None:
    leader = node.input(0).producer
    while leader is not None and leader.kind in _ABSORBED_BY_CONVOLUTION:
        leader = leader.input(0).producer
    if leader is None or leader.kind != "Conv":
        return "no convolution before it"
    strides = leader.attributes.get("strides", (1,))
    return f"a convolution of stride {format_shape(strides)}" if max(strides) > 1 else None


@rule(
    "depth-to-space-mma",
    f"an MMA larger than {SMALL_MMA}x{SMALL_MMA}",
    "Use a Resize followed by a convolution, or a newer SDK.",
)
def large_mma(node: Node, site: Site) -> str | None:
    size = site.accelerator.mma_size
    return f"a {size}x{size} MMA" if size <= SMALL_MMA else None


# TI's tidl-onnx-model-optimizer rewrites these two forms, which its operator page does not refuse.
@rule("resize-sizes", "a Resize by scales", "'xdl fix' turns sizes into scales.", advisory=True)
def resize_sizes(node: Node, site: Site) -> str | None:
    sizes = node.optional_input(3)
    return "sizes" if node.source.format == "onnx" and sizes is not None and sizes.size else None


@rule("slice-axes", "a Slice along one axis", "'xdl fix' makes one for each.", advisory=True)
def slice_axes(node: Node, site: Site) -> str | None:
    if node.kind != "Slice":
        return None
    return "cuts along several axes" if len(changed_axes(node)) > 1 else None
