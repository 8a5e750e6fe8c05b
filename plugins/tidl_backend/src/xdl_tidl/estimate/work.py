"""Counts the steps that a node needs of an MMA and of the C7x's vector unit.

Both are `width` elements wide. The MMA holds a square of that side, and a step multiplies it by one
vector. The square holds neighbouring pixels, so few channels and small planes both waste it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdl.ir import Node, Value
from xdl_tidl.tensors import RESHAPES, SCATTERS, variables

# The pixels that one bilinear sample reads.
_CORNERS = 4


class Work(NamedTuple):
    matrix: float = 0
    window: float = 0
    vector: float = 0
    groups: float = 0


def work_of(node: Node, width: int) -> Work:
    """Count a static node's steps. One without a rule of its own passes over its data once."""
    if not all(value.size for value in (*variables(node), *node.outputs)):
        return Work()
    return _COUNTERS.get(node.kind, _passes(1))(node, width)


def _product(rows: int, depth: int, columns: int, width: int) -> int:
    """Count the steps of (rows x depth) by (depth x columns), with the latter in the MMA."""
    # Loading a row of the square takes a step, as does storing a row of the result.
    steps = max(depth, min(rows, width))
    return math.ceil(rows / width) * math.ceil(columns / width) * steps


def _planes(node: Node, value: Value) -> tuple[int, int, tuple[int, ...]]:
    """Return the batch, the channels and the plane of a node's input or output."""
    shape = value.static_shape
    if node.attributes.get("layout") == "NHWC":
        return shape[0], shape[-1], shape[1:-1]
    return shape[0], shape[1], shape[2:]


def _swept(plane: Sequence[int], kernel: Sequence[int]) -> int:
    """Count a window's positions. Rows lie end to end, so it also crosses the seams."""
    return math.prod(plane[:-1]) * (plane[-1] + kernel[-1] - 1)


def _channel_by_channel(node: Node, kernel: Sequence[int], width: int) -> Work:
    batch, channels, plane = _planes(node, node.outputs[0])
    # A stride drops elements of a vector that has been computed in full.
    vectors = math.ceil(_swept(plane, kernel) * node.attributes["strides"][-1] / width)
    return Work(window=batch * channels * math.prod(kernel) * vectors)


def _convolution(node: Node, width: int) -> Work:
    _, depth, *kernel = node.input(1).static_shape
    groups = node.attributes["group"]
    if depth == 1 and groups > 1:
        return _channel_by_channel(node, kernel, width)
    batch, channels, plane = _planes(node, node.outputs[0])
    steps = _product(channels // groups, depth * math.prod(kernel), _swept(plane, kernel), width)
    return Work(matrix=batch * groups * steps, groups=batch * (groups - 1))


def _transposed_convolution(node: Node, width: int) -> Work:
    batch, channels, plane = _planes(node, node.input(0))
    _, outputs, *kernel = node.input(1).static_shape
    groups, taps, pixels = node.attributes["group"], math.prod(kernel), math.prod(plane)
    if groups == channels and groups > 1:
        return Work(window=batch * channels * outputs * taps * math.ceil(pixels / width))
    steps = _product(outputs, channels // groups * taps, pixels, width)
    return Work(matrix=batch * groups * steps, groups=batch * (groups - 1))


def _matrix_product(node: Node, width: int) -> Work:
    left, right, result = node.input(0).static_shape, node.input(1), node.outputs[0]
    depth = left[0] if node.attributes.get("transA") else left[-1]
    columns = result.static_shape[-1] if len(right.static_shape) > 1 else 1
    matrices = max(1, right.size // (depth * columns))
    rows = max(1, result.size // (columns * matrices))
    return Work(matrix=matrices * _product(rows, depth, columns, width))


def _pool(node: Node, width: int) -> Work:
    if math.prod(_planes(node, node.outputs[0])[2]) == 1:
        return _passes(1)(node, width)  # A global pool, whatever its name.
    return _channel_by_channel(node, node.attributes["kernel_shape"], width)


def _deformable_convolution(node: Node, width: int) -> Work:
    """Each tap of each input channel is sampled first, and the MMA multiplies the samples."""
    batch, channels, plane = _planes(node, node.outputs[0])
    _, depth, *kernel = node.input(1).static_shape
    groups, taps, pixels = node.attributes["group"], math.prod(kernel), math.prod(plane)
    steps = _product(channels // groups, depth * taps, pixels, width)
    sampled = _lookups(_CORNERS * batch * groups * depth * taps * pixels, width)
    return Work(matrix=batch * groups * steps, vector=sampled, groups=batch * (groups - 1))


def _grid_sample(node: Node, width: int) -> Work:
    corners = 1 if node.attributes["mode"] == "nearest" else _CORNERS
    sampled = _lookups(corners * node.outputs[0].size, width)
    return Work(vector=_passes(1)(node, width).vector + sampled)


def _scatter(node: Node, width: int) -> Work:
    """The data is copied, and then each index places one element or one row."""
    indices = node.input(1)
    places = (
        indices.size if node.kind == "ScatterElements" else math.prod(indices.static_shape[:-1])
    )
    return Work(vector=_passes(1)(node, width).vector + _lookups(places, width))


def _top(node: Node, width: int) -> Work:
    """Each element meets one on each level of a heap of the K best."""
    count = node.outputs[0].static_shape[node.attributes["axis"]]
    return Work(vector=_lookups(node.input(0).size * count.bit_length(), width))


def _lookups(count: int, width: int) -> float:
    """Count the vectors of elements that each need an address, in a 32-bit lane."""
    return 4 * count / width


def _selection(node: Node, width: int) -> Work:
    return Work(vector=2 * node.outputs[0].size / width)


def _passes(count: int) -> Callable[[Node, int], Work]:
    def counter(node: Node, width: int) -> Work:
        elements = sum(value.size for value in (*variables(node), *node.outputs))
        return Work(vector=count * elements / width)

    return counter


_COUNTERS: dict[str, Callable[[Node, int], Work]] = {
    "Conv": _convolution,
    "ConvTranspose": _transposed_convolution,
    "DeformConv": _deformable_convolution,
    "GridSample": _grid_sample,
    "TopK": _top,
    **dict.fromkeys(SCATTERS, _scatter),
    "Gemm": _matrix_product,
    "MatMul": _matrix_product,
    "MaxPool": _pool,
    "AveragePool": _pool,
    "Gather": _selection,
    "Slice": _selection,
    # Two statistics and then the result, each in 32-bit lanes, of which a vector has a quarter.
    **dict.fromkeys(("Softmax", "LayerNormalization", "InstanceNormalization"), _passes(3 * 4)),
    **dict.fromkeys(RESHAPES, _passes(0)),
}
