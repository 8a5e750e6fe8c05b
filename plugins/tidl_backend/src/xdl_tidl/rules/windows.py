"""Rules on convolution and pooling."""

from __future__ import annotations

import math

from xdl.ir import Node, format_shape
from xdl_tidl.rules.axes import axis_name, listed_axes, stray_axes
from xdl_tidl.rules.rule import Site, rule

LARGEST_GLOBAL_POOL = 1024
SMALL_MMA = 32

# Kernels with their stride.
_DEPTHWISE = {((1, 3), 1)} | {((side, side), stride) for side in (3, 5, 7) for stride in (1, 2)}
_VALIDATED_POOLS = {((2, 2), 2)} | {((side, side), stride) for side in (1, 3) for stride in (1, 2)}
_TRANSPOSED = {((side, side), 2) for side in (2, 3, 4)}


def _plane(node: Node) -> tuple[int, ...]:
    shape = node.input(0).static_shape
    return shape[1:-1] if node.attributes.get("layout") == "NHWC" else shape[2:]


def _kernel(node: Node) -> tuple[int, ...]:
    """Return the kernel. One of a single dimension is a row."""
    kernel = tuple(node.attributes["kernel_shape"])
    return (1, *kernel) if len(kernel) == 1 else kernel


def _stride(node: Node) -> int | None:
    """Return the stride that all axes share, if they do."""
    strides = set(node.attributes["strides"])
    return int(strides.pop()) if len(strides) == 1 else None


def _window(node: Node) -> str:
    stride = _stride(node) or format_shape(node.attributes["strides"])
    return f"a {format_shape(_kernel(node))} kernel at stride {stride}"


def _is_global(node: Node) -> bool:
    if "kernel_shape" not in node.attributes:
        return True
    covers_plane = tuple(node.attributes["kernel_shape"]) == _plane(node)
    return covers_plane and not any(node.attributes["pads"])


@rule("spatial-axes", "one or two spatial axes", "Fold the depth into the batch or the channels.")
def spatial_axes(node: Node, site: Site) -> str | None:
    return f"a plane of {format_shape(_plane(node))}" if len(_plane(node)) > 2 else None


@rule("conv-equal-strides", "the same stride along H and W", "Use one stride for both axes.")
def equal_strides(node: Node, site: Site) -> str | None:
    return None if _stride(node) else _window(node)


@rule(
    "conv-stride-2",
    "a kernel of at most 7x7 at stride 2",
    "Use a smaller kernel, or stride 1 followed by a pool.",
)
def stride_2(node: Node, site: Site) -> str | None:
    return _window(node) if _stride(node) == 2 and max(_kernel(node)) > 7 else None


@rule(
    "conv-stride-4",
    "only an 11x11 kernel at stride 4",
    "Use two convolutions of stride 2, or stride 1 followed by a pool.",
)
def stride_4(node: Node, site: Site) -> str | None:
    return _window(node) if _stride(node) == 4 and _kernel(node) != (11, 11) else None


@rule(
    "conv-depthwise",
    "depthwise: 3x3, 5x5 or 7x7 at stride 1 or 2, or 1x3 at stride 1",
    "Pad the kernel with zeros to one of these sizes.",
)
def depthwise(node: Node, site: Site) -> str | None:
    is_depthwise = node.attributes["group"] > 1 and node.input(1).static_shape[1] == 1
    if is_depthwise and (_kernel(node), _stride(node)) not in _DEPTHWISE:
        return _window(node)
    return None


@rule(
    "conv-stride-3",
    f"no 3x3 kernel at stride 3 on a {SMALL_MMA}x{SMALL_MMA} MMA",
    "Use stride 1 or 2, or a SoC with a larger MMA.",
)
def stride_3(node: Node, site: Site) -> str | None:
    is_small = site.accelerator.mma_size <= SMALL_MMA
    return _window(node) if is_small and (_kernel(node), _stride(node)) == ((3, 3), 3) else None


@rule(
    "conv-wide-pad",
    f"no pad wider than the input on a {SMALL_MMA}x{SMALL_MMA} MMA",
    "Shrink the kernel and its pads: the outer taps only ever see zeros.",
)
def wide_pad(node: Node, site: Site) -> str | None:
    pads, plane = node.attributes["pads"], _plane(node)
    too_wide = any(pad > size for pad, size in zip(pads, plane * 2, strict=True))
    if too_wide and site.accelerator.mma_size <= SMALL_MMA:
        return f"pads {list(pads)} around a plane of {format_shape(plane)}"
    return None


@rule(
    "deconv-kernel",
    "a 2x2, 3x3 or 4x4 kernel at stride 2",
    "Use a Resize followed by a convolution.",
)
def transposed_kernel(node: Node, site: Site) -> str | None:
    return None if (_kernel(node), _stride(node)) in _TRANSPOSED else _window(node)


@rule("no-dilation", "dilation 1", "Use a dense window.")
def no_dilation(node: Node, site: Site) -> str | None:
    dilations = node.attributes.get("dilations", (1,))
    return f"dilation {format_shape(dilations)}" if max(dilations) > 1 else None


@rule(
    "pool-validated",
    "1x1 and 3x3 pools at stride 1 or 2, and 2x2 at stride 2",
    "Check the result on a board, or use a cascade of such pools.",
    advisory=True,
)
def pool_validated(node: Node, site: Site) -> str | None:
    if _is_global(node) or (_kernel(node), _stride(node)) in _VALIDATED_POOLS:
        return None
    return _window(node)


@rule(
    "global-pool-size",
    f"at most {LARGEST_GLOBAL_POOL} elements in a plane that is pooled whole",
    "Pool in two steps, or use a smaller input.",
)
def global_pool_size(node: Node, site: Site) -> str | None:
    if node.kind == "ReduceMean":
        plane = tuple(node.input(0).static_shape[axis] for axis in listed_axes(node, 1))
    else:
        plane = _plane(node) if _is_global(node) else ()
    size = math.prod(plane)
    return f"a plane of {format_shape(plane)} = {size}" if size > LARGEST_GLOBAL_POOL else None


@rule("mean-axes", "a mean over the whole plane, H and W", "Move the averaged axes to H and W.")
def mean_axes(node: Node, site: Site) -> str | None:
    if node.kind != "ReduceMean":
        return None
    axes = listed_axes(node, 1)
    kept = [
        axis_name(node, axis)
        for axis, size in enumerate(node.input(0).static_shape)
        if axis not in axes and size > 1
    ]
    partial = "a mean over a part of the plane" if {"H", "W"} & set(kept) else None
    return stray_axes(node, axes, "HW") or partial
