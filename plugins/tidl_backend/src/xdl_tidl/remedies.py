"""Options that may mend a model's accuracy. `xdl compare` tries them, and shows those that do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdl.ir import Graph, Node
from xdl.plugin import Context
from xdl_tidl import options
from xdl_tidl.calibration.options import ACCURACY_LEVEL, Methods
from xdl_tidl.precision import options as precision_options
from xdl_tidl.precision.lists import can_widen
from xdl_tidl.tensors import CONVERSIONS

Remedy = tuple[str, dict[str, str]]


def remedies(
    model: Graph, suspects: Sequence[Node], decibels: float, context: Context
) -> Iterator[Remedy]:
    """Yield what costs the board least first."""
    bits = context.options[precision_options.TENSOR_BITS]
    if bits == 8 and Methods.of(context) == Methods():
        yield "calibrate with every method", {ACCURACY_LEVEL: "1"}
    # No scale suits two very different ranges, and little is left to compute after such a Concat.
    joins_ranges = any(node.kind == "Concat" for node in suspects[:1])
    if joins_ranges:
        yield from _denial(suspects[:1], context)
        if not context.options[options.FLOAT_DECODING]:
            yield "keep the detector's decoding in float", {options.FLOAT_DECODING: "1"}
    if bits == 8 and can_widen(model, context):
        if not precision_options.is_automatic(context):
            search = {precision_options.DECIBELS: f"{decibels:g}"}
            yield "16 bits for the layers that gain most by them", search
        yield "16 bits throughout", {precision_options.TENSOR_BITS: "16"}
    if len(suspects) > 1 or not joins_ranges:
        yield from _denial(suspects, context)


def _denial(nodes: Sequence[Node], context: Context) -> Iterator[Remedy]:
    # A fused activation must go too, or TIDL would quantize its far wider input.
    sources = (source for node in nodes for source in node.sources if source.op not in CONVERSIONS)
    names = [*context.options[options.DENIED_NAMES], *(source.name for source in sources)]
    can_be_listed = all("," not in name and name == name.strip() for name in names)
    if nodes and can_be_listed and not context.options[options.ALLOWED_NAMES]:
        what = f"'{nodes[0].name}'" if len(nodes) == 1 else f"{len(nodes)} layers"
        yield f"keep {what} on the CPU", {options.DENIED_NAMES: ",".join(dict.fromkeys(names))}
