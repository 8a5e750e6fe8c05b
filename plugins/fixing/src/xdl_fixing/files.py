"""Fixes a model into an ONNX file. What is reported is what that file gives when it is read."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import xdl_onnx
from xdl import BackendError, ModelError, Plan
from xdl.ir import Graph
from xdl.plugin import write_atomically
from xdl_fixing.outcome import Change, Outcome
from xdl_fixing.plugins import with_plugins_rewrites
from xdl_fixing.rewrites.products import is_qlinear, qlinear_as_qdq
from xdl_fixing.scoring import Score
from xdl_fixing.search import fix_graph
from xdl_fixing.target import Feed, Target
from xdl_fixing.verification import Reference

_OLDEST_OPSET = 11
"""Older ones lack forms that the rewrites use."""
_OPSET_FOR_OTHERS = 17
_ANY_OPSET = range(7, 22)


def fix_into_file(
    graph: Graph,
    source: Path | None,
    output: Path,
    target: Target,
    feed: Feed | None,
    made: Sequence[Change],
) -> Outcome:
    """`graph` is the simplified model of the file `source`, after the changes already `made`."""
    versions = xdl_onnx.versions(source) if source else None
    if source is None or versions is None:
        return _convert(graph, output, target, feed, made)
    return _rewrite_onnx(graph, source, versions, output, target, feed, made)


def _rewrite_onnx(
    graph: Graph,
    source: Path,
    versions: tuple[int, int],
    output: Path,
    target: Target,
    feed: Feed | None,
    made: Sequence[Change],
) -> Outcome:
    outcome = fix_graph(graph, target, feed)
    fixed, by_plugins = with_plugins_rewrites(outcome.graph, outcome.after, target)
    changes = [*made, *outcome.applied, *by_plugins]
    stated = dict(zip(("onnx.opset", "onnx.ir_version"), versions, strict=True))
    is_readable = all(
        stated[key] in outcome.before.versions.get(key, stated.values()) for key in stated
    )
    with write_atomically(output) as partial:
        if not changes and is_readable and _copy(source, partial, target):
            return replace(outcome, written=output)
        try:
            _save(fixed, partial, _opsets(versions[0], outcome.before), source)
        except ModelError as error:
            if changes or not _copy(source, partial, target):
                raise
            warning = f"The target does not read this model's opset {versions[0]}. {error.cause}."
            return replace(outcome, written=output, warnings=[warning])
        changes += _respelt(fixed)
        if (written := xdl_onnx.versions(partial)) and (
            written[0] != versions[0] or not is_readable
        ):
            detail = "opset {} and IR version {} become {} and {}".format(*versions, *written)
            changes.append(Change("opset", (), detail))
        outcome = _read_back(partial, Reference(graph, feed, target), outcome, target)
    return replace(outcome, applied=changes, written=output)


def _respelt(graph: Graph) -> list[Change]:
    """QDQ is the only quantized form that is written, whether or not the plan gains by it."""
    names = tuple(dict.fromkeys(node.name for node in graph.nodes if is_qlinear(node)))
    return [Change(qlinear_as_qdq.name, names, qlinear_as_qdq.effect)] if names else []


def _convert(
    graph: Graph, output: Path, target: Target, feed: Feed | None, made: Sequence[Change]
) -> Outcome:
    """Another format becomes ONNX first, since a backend may have other rules for that."""
    before = target.plan(graph)
    opsets = _opsets(_OPSET_FOR_OTHERS, before)
    is_quantized = any(node.is_quantized for node in graph.nodes)
    try:
        with write_atomically(output) as partial:
            opset = _save(graph, partial, opsets)
            converted = target.simplified(partial)
            outcome = fix_graph(converted, target, feed)
            fixed, by_plugins = with_plugins_rewrites(outcome.graph, outcome.after, target)
            is_better = Score.of(outcome.after, {}).beats(Score.of(before, {}))
            if not (made or by_plugins or is_better):
                raise _NoGainError
            _save(fixed, partial, [each for each in opsets if each >= opset])
            # QDQ has ONNX's rounding, so it can only repeat a model that has the same.
            reference = Reference(converted if is_quantized else graph, feed, target)
            outcome = _read_back(partial, reference, outcome, target)
    except _NoGainError:
        return Outcome(
            graph=graph, applied=[], dropped=outcome.dropped, before=before, after=before
        )
    conversion = Change("to-onnx", (), f"the model is converted to ONNX, at opset {opset}")
    whole = Reference(graph, feed, target).check(outcome.graph)
    warning = f"ONNX rounds integers otherwise than this model's format does: {whole.problem}."
    return replace(
        outcome,
        applied=[*made, conversion, *outcome.applied, *by_plugins],
        before=before,
        error=whole.error,
        written=output,
        warnings=[warning] if whole.problem else [],
    )


class _NoGainError(Exception):
    """Leaves the destination as it was."""


def _opsets(preferred: int, plan: Plan) -> list[int]:
    """Return the opsets that the target reads, from the preferred one up, or else its newest."""
    accepted = sorted(plan.versions.get("onnx.opset", {*_ANY_OPSET, preferred}))
    return [each for each in accepted if each >= max(preferred, _OLDEST_OPSET)] or accepted[-1:]


def _save(graph: Graph, path: Path, opsets: Sequence[int], source: Path | None = None) -> int:
    """Write at the first opset that can express the graph, and return that."""
    for opset in opsets:
        try:
            xdl_onnx.save(graph, path, opset=opset, metadata_from=source)
        except ModelError as error:
            cause = error.cause
        else:
            return opset
    remedy = "The target reads no later opset. Choose a newer SDK, or use --fix, which writes none."
    raise ModelError(cause, remedy)


def _copy(source: Path, path: Path, target: Target) -> bool:
    """Copy a model, and tell whether the copy can be read: its weights may lie in other files."""
    shutil.copyfile(source, path)
    try:
        target.simplified(path)
    except ModelError:
        return False
    return True


def _read_back(path: Path, reference: Reference, outcome: Outcome, target: Target) -> Outcome:
    graph = target.simplified(path)
    comparison = reference.check(graph)
    if comparison.problem:
        cause = (
            f"As ONNX the fixed model is not the same, so it is not written: {comparison.problem}"
        )
        raise BackendError(cause, "Use --fix, which writes no file, and report this.")
    return replace(outcome, graph=graph, after=target.plan(graph), error=comparison.error)
