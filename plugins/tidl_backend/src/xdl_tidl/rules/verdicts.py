"""Applies the rules to a model's nodes, and to its candidate partitions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdl import BackendError
from xdl.ir import Graph, Node
from xdl.plugin import Context, Refusal, nearest
from xdl_tidl import options
from xdl_tidl.device import TidlDevice
from xdl_tidl.patterns import find_patterns
from xdl_tidl.rules.catalog import release_for
from xdl_tidl.rules.lists import DENIED, NOT_ALLOWED, refusals_by_lists
from xdl_tidl.rules.rule import Reason, Release, Rule, Site
from xdl_tidl.tensors import CONVERSIONS, RESHAPES

NO_OFFLOAD = Reason(
    "tidl_offload",
    "a SoC with a C7x accelerator, and tidl_offload on",
    "To offload, choose a SoC that has an accelerator and leave tidl_offload on.",
)
UNLISTED = Reason(
    "unsupported-operator",
    "the operators that TIDL lists for the model's format",
    "Express it in listed operators, or leave it on the CPU.",
)
NEVER_ALONE = Reason(
    "never-alone",
    "a partition that does more than pass on, reshape or convert its input",
    "None is needed: offloading this would only add copies.",
)

REASONS = (NO_OFFLOAD, UNLISTED, NEVER_ALONE, DENIED, NOT_ALLOWED)
"""The causes beside a release's rules."""

_BETTER_ADVICE = {
    **dict.fromkeys(
        ("QLinearConv", "QLinearMatMul", "QLinearAdd", "ConvInteger", "MatMulInteger"),
        "Quantize the model in the QDQ format, or give the float model.",
    ),
    "LogSoftmax": "End the model with Softmax or with its logits, or leave this on the CPU.",
    "GlobalMaxPool": "Use a MaxPool whose kernel is the whole plane.",
}
# TIDL knows Erf only as a part of GELU, and otherwise treats it as it does Identity.
_IDLE = RESHAPES | CONVERSIONS | {"Erf"}


def judge(graph: Graph, context: Context) -> dict[Node, list[Refusal]]:
    """Return every reason against each node."""
    device = options.device_of(context)
    if not (device.accelerator and device.tidl_offload and context.options[options.OFFLOAD]):
        cause = "tidl_offload is off" if device.accelerator else f"{device.name} has no accelerator"
        context.note(f"{cause}, so the whole model runs on the CPU.")
        return {node: [NO_OFFLOAD.refuse(node, cause)] for node in graph.nodes}
    release, site = release_for(context), Site(device.accelerator, frozenset(graph.outputs))
    _check_waivers(device, release)
    in_pattern = {node for match in find_patterns(graph) for node in match.nodes}
    verdicts: dict[Node, list[Refusal]] = {node: [] for node in graph.nodes}
    for node, refusal in refusals_by_lists(graph.nodes, context):
        verdicts[node].append(refusal)
    for node in graph.nodes:
        if not node.is_static:
            continue
        if release.support(node) is None:
            verdicts[node].append(_refuse_unlisted(node, release))
            continue
        found = _broken_rules(node, release, site, node in in_pattern)
        broken = [(rule, seen) for rule, seen in found if rule.name not in device.waived_rules]
        verdicts[node] += _refusals_by_device(node, device)
        verdicts[node] += [rule.refuse(node, seen) for rule, seen in broken if not rule.advisory]
        for rule, seen in () if verdicts[node] else broken:
            context.note(
                f"TI has not validated {node.source.op} with {seen}, only {rule.allowed}. "
                f"{rule.fix}"
            )
    return verdicts


def veto(nodes: Sequence[Node]) -> list[Refusal]:
    """Return a partition that computes nothing to the CPU."""
    if any(node.kind not in _IDLE for node in nodes):
        return []
    by_source = {node.source: node for node in nodes}
    return [NEVER_ALONE.refuse(node, "nothing beside it computes") for node in by_source.values()]


def _check_waivers(device: TidlDevice, release: Release) -> None:
    # The general rules state what the emulator itself can compute.
    waivable = [rule.name for rule in release.rules if rule not in release.general]
    for name in device.waived_rules:
        if name not in waivable:
            cause = f"{device.name} waives '{name}', which is no operator's rule in TIDL"
            raise BackendError(cause, f"{nearest(name, waivable)}docs/tidl.md lists the rules.")


def _refusals_by_device(node: Node, device: TidlDevice) -> Iterator[Refusal]:
    for rule in device.extra_rules:
        if (not rule.on or node.kind in rule.on) and (observed := rule.check(node)):
            yield Refusal.of(node, rule.name, str(observed), rule.allowed, rule.fix)


def _broken_rules(
    node: Node, release: Release, site: Site, in_pattern: bool
) -> Iterator[tuple[Rule, str]]:
    support = release.support(node)
    own = support.rules if support and support.is_about(node) and not in_pattern else ()
    for rule in (*release.general, *own):
        if (observed := rule.check(node, site)) is not None:
            yield rule, observed


def _refuse_unlisted(node: Node, release: Release) -> Refusal:
    observed = f"TIDL {release.name} has no {node.source.op}"
    if node.rewrite is not None:
        observed = (
            f"TIDL {release.name} has no {node.kind}, which the rewrite '{node.rewrite}' uses"
        )
    elif node.domain:
        observed += f" of the domain '{node.domain}'"
    fix = _BETTER_ADVICE.get(node.source.op.rpartition(":")[2], UNLISTED.fix)
    return Refusal.of(node, UNLISTED.name, observed, UNLISTED.allowed, fix)
