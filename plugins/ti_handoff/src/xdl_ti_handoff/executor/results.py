"""What comes back from TI's runtime: outputs, counters and a placement."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

import xdl
from xdl.ir import Node, Source, Value, format_shape
from xdl.plugin import Array, Context
from xdl_ti_handoff.executor.artifacts import MANIFEST, Record
from xdl_ti_handoff.options import offloaded

_PHASE = re.compile(r"(ts:subgraph_.*_(copy_in|proc|copy_out))_start")
_CHECK = "Check the calibration data, and the installation with 'xdl doctor'."
_MOST_LISTED = 20
_LEAST_DECIBELS = 3
_LEAST_PEAK = 0.01
"""An output that peaks below this may be rounded to zeros by a sound quantization."""


def restore(value: Value, array: Array) -> Array:
    """TIDL pads ranks to four or six, or squeezes them. Only axes of size 1 may come and go."""
    shape = array.shape
    if value.is_static:
        shape = value.static_shape
    elif value.shape is not None:
        rank = len(value.shape)
        shape = (1,) * (rank - len(shape)) + shape[max(len(shape) - rank, 0) :]
    dtype = array.dtype if value.dtype is None else value.dtype
    is_alike = [size for size in shape if size != 1] == [size for size in array.shape if size != 1]
    if not is_alike or (dtype != array.dtype and not {dtype.kind, array.dtype.kind} <= {"i"}):
        seen, due = f"{array.dtype} {format_shape(array.shape)}", format_shape(value.shape)
        cause = f"TI's runtime returned '{value.name}' as {seen}, where {dtype} {due} is due"
        raise xdl.BackendError(cause, f"Add its node to deny_list:layer_name: {value.producer}.")
    return array.reshape(shape).astype(dtype, copy=False)


def check_against_cpu(
    values: Sequence[Value], results: Sequence[Array], expected: Sequence[Array], context: Context
) -> None:
    """After a failed start, TI's runtime returns zeros or noise and reports nothing."""
    compared = [
        (value, result.astype(np.float64), due.astype(np.float64))
        for value, result, due in zip(values, results, expected, strict=True)
        if value.is_static and value.size and np.isfinite(due).all()
    ]
    is_dead = not any(result.any() for _, result, _ in compared)
    if is_dead and any(np.abs(due).max() > _LEAST_PEAK for _, _, due in compared):
        cause = "TI's artifacts load, but give only zeros where the CPU does not"
        raise xdl.BackendError(cause, _CHECK)
    for value, result, due in compared:
        if not np.isfinite(result).all():
            cause = f"TI's artifacts give NaN or infinity in '{value.name}', and the CPU does not"
            raise xdl.BackendError(cause, _CHECK)
        noise, signal = np.square(result - due).mean(), due.var()
        if signal and noise * 10 ** (_LEAST_DECIBELS / 10) > signal:
            context.warn(
                f"TI's '{value.name}' is unlike the CPU's on the first frame "
                f"({10 * np.log10(signal / noise):.1f} dB). Check the calibration data."
            )


def describe_counters(counters: Mapping[str, int], is_board: bool) -> str:
    """The host's DDR counters hold garbage, so they are left out."""
    spans = {"copy_in": 0, "proc": 0, "copy_out": 0}
    for match in filter(None, map(_PHASE.fullmatch, counters)):
        spans[match[2]] += _span(counters, match[1])
    copies = spans["copy_in"] + spans["copy_out"]
    text = f"{_span(counters, 'ts:run') / 1e6:.3f} ms in all, {spans['proc'] / 1e6:.3f} in TIDL, "
    text += f"{copies / 1e6:.3f} in copies"
    if not is_board:
        return f"{text}; host emulation, which says nothing of a board"
    read, written = (_span(counters, f"ddr:{way}") / 1e6 for way in ("read", "write"))
    if min(read, written) >= 0:  # They wrap around.
        text += f", {read:.2f} MB read from DDR and {written:.2f} written"
    return f"{text}; measured on the board"


def _span(counters: Mapping[str, int], name: str) -> int:
    start = counters.get(f"{name}_start", 0)
    return counters.get(f"{name}_end", start) - start


def compare_placement(plan: xdl.Plan, record: Record, context: Context) -> dict[str, str]:
    """Return details that say where TI's decision is not the plan, and warn if it is not."""
    taken = {name for subgraph in record.subgraphs for name in subgraph}
    size = f"{len(taken)} node(s) in {len(record.subgraphs)} subgraph(s)"
    sources = _sources(plan.graph.nodes)
    if not any(source.name in taken for source in sources):
        return {"TI's placement": f"{size}; it names none of them, so xdl cannot compare"}
    predicted = _sources(node for partition in offloaded(plan) for node in partition.nodes)
    rules = {refusal.node: f"xdl's rule '{refusal.rule}'" for refusal in plan.refusals}
    gained = [each for each in sources if each not in predicted and each.name in taken]
    lost = [each for each in predicted if each.name in record.refused]
    differences = {
        "TI offloads, against the prediction": _listing(gained, rules),
        "TI leaves on Arm, against the prediction": _listing(lost, record.refused),
    }
    details = {title: text for title, text in differences.items() if text}
    if not details and len(record.subgraphs) == len(offloaded(plan)):
        return {"TI's placement": f"{size}, as predicted"}
    context.warn(
        f"TI's placement is not the plan's, which is xdl's prediction: {len(gained)} more node(s) "
        f"offload and {len(lost)} fewer, in {len(record.subgraphs)} subgraph(s)."
    )
    return {"TI's placement": size, **details}


def _sources(nodes: Iterable[Node]) -> dict[Source, None]:
    """A conversion that was folded into its neighbours belongs to both sides of a boundary."""
    return {
        source: None
        for node in nodes
        for source in node.sources
        if source is node.source or source.op not in ("QuantizeLinear", "DequantizeLinear")
    }


def _listing(sources: Sequence[Source], reasons: Mapping[str, str]) -> str:
    facts = ((each.name, filter(None, [each.op, reasons.get(each.name)])) for each in sources)
    entries = [f"{name} ({': '.join(parts)})" for name, parts in facts]
    if (more := len(entries) - _MOST_LISTED) > 0:
        entries[_MOST_LISTED:] = [f"and {more} more ({MANIFEST} in the artifacts has all)"]
    return ", ".join(entries)
