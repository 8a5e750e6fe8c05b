"""The two ends of every integer operator: centring its inputs, and rescaling its accumulator."""

from __future__ import annotations

from collections.abc import Sequence

from xdl.ir import Node, Quantization, Rescale, Value
from xdl.plugin import Array


def quantization_of(value: Value) -> Quantization:
    if value.quantization is None:
        raise ValueError(f"'{value.name}' is not quantized, but the rest of the node is")
    return value.quantization


def centred(node: Node, inputs: Sequence[Array | None], position: int) -> Array:
    """Return an input less its zero point."""
    data = inputs[position]
    if data is None:
        raise ValueError(f"input {position} is missing")
    return quantization_of(node.input(position)).centre(data)


def finish(node: Node, accumulator: Array, rescale: Rescale, axis: int = -1) -> Array:
    """Rescale an accumulator whose channels lie along `axis`, into the output's type."""
    output = node.outputs[0]
    return quantization_of(output).saturate(rescale.apply(accumulator, axis), output.static_dtype)


def requantize(node: Node, inputs: Sequence[Array | None]) -> Array | None:
    """The integer form of an operator that only changes scale."""
    if node.arithmetic.output is None:
        return None
    return finish(node, centred(node, inputs, 0), node.arithmetic.output)
