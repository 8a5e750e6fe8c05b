"""Rules on operators that read or write at positions that a tensor gives, or that find them."""

from __future__ import annotations

from xdl.ir import Node, format_shape
from xdl_tidl.rules.axes import stray_axes
from xdl_tidl.rules.rule import Site, rule
from xdl_tidl.tensors import constant

_TO_THE_END = "Transpose the axis to the end, and back afterwards."


@rule(
    "grid-mode",
    "nearest or linear sampling, with zeros outside the plane",
    "Export it in one of these modes. To repeat the border, clip the grid instead.",
)
def grid_mode(node: Node, site: Site) -> str | None:
    mode, padding = node.attributes["mode"], node.attributes["padding_mode"]
    is_allowed = mode in ("nearest", "linear") and padding == "zeros"
    return None if is_allowed else f"{mode} sampling with the padding mode {padding}"


@rule(
    "grid-plane", "a grid of 2-D positions", "Fold the depth into the batch, or add a height of 1."
)
def grid_plane(node: Node, site: Site) -> str | None:
    shape = node.input(1).static_shape
    return None if shape[-1] == 2 else f"a grid of {format_shape(shape)}"


@rule("topk-sorted", "sorted = 1", "Export it with sorted = 1, which is as valid a result.")
def top_sorted(node: Node, site: Site) -> str | None:
    return None if node.attributes.get("sorted", 1) else "sorted = 0"


@rule("topk-axis", "along W or H", _TO_THE_END)
def top_axis(node: Node, site: Site) -> str | None:
    return stray_axes(node, [node.attributes["axis"]], "WH")


@rule(top_axis.name, "along H", "Transpose the axis to H, and back afterwards.")
def top_height(node: Node, site: Site) -> str | None:
    return stray_axes(node, [node.attributes["axis"]], "H")


@rule("scatter-axis", "along W", _TO_THE_END)
def scatter_axis(node: Node, site: Site) -> str | None:
    return stray_axes(node, [node.attributes["axis"]], "W")


@rule(
    "scatter-rows",
    "indices that leave out W, and so name whole rows",
    "Give the data and the updates a last axis of size 1.",
)
def scatter_rows(node: Node, site: Site) -> str | None:
    depth, shape = node.input(1).static_shape[-1], node.input(0).static_shape
    return None if depth < len(shape) else f"{depth} indices into {format_shape(shape)}"


@rule("scatter-channels", "updates of one channel", "Merge the updates' channels into their rows.")
def scatter_channels(node: Node, site: Site) -> str | None:
    shape = node.input(2).static_shape
    return f"updates of {format_shape(shape)}" if len(shape) > 2 and shape[-3] > 1 else None


@rule(
    "scatter-data",
    "data that is variable, or all zero",
    "Scatter into zeros, and join the result with the constant in later nodes.",
)
def scatter_data(node: Node, site: Site) -> str | None:
    data = constant(node, 0)
    return "constant data that is not zero" if data is not None and data.any() else None


@rule(
    "scatter-reduction",
    "ScatterElements: no reduction; ScatterND: none, add, max or min",
    "Use a ScatterND with one of these, or leave this on the CPU.",
)
def scatter_reduction(node: Node, site: Site) -> str | None:
    allowed = ("none", "add", "max", "min") if node.kind == "ScatterND" else ("none",)
    reduction = node.attributes.get("reduction", "none")
    return None if reduction in allowed else f"the reduction {reduction}"
