"""`xdl check`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from xdl.cli import flags
from xdl.cli.console import Document, reporting, show_table
from xdl.cli.placement import describe_plan, share_offloaded, show_plan
from xdl.cli.targets import choose_targets
from xdl.errors import UsageError
from xdl.partitioner import CPU
from xdl.planner import open_model, plan
from xdl.plugin.registry import Registry

_DEFAULT_BACKEND = "tidl"
_BASIS = "predicted from the backend's rules; nothing was compiled or run"


def _show(document: Document) -> None:
    if "devices" not in document:
        show_plan(document, [("Basis", _BASIS)])
        return
    show_table([("Model", document["model"]), ("Basis", _BASIS)])
    print()
    rows = []
    for report in document["devices"]:
        offloaded = sum(partition["backend"] != CPU for partition in report["partitions"])
        rules = ", ".join(dict.fromkeys(refusal["rule"] for refusal in report["refusals"]))
        rows.append((report["device"], share_offloaded(report), offloaded or "CPU only", rules))
    show_table(rows, ("Device", "Offloaded", "Partitions", "Rules that refuse nodes"))


@click.command()
@flags.planning
@reporting(_show)
@click.pass_obj
def check(
    registry: Registry, /, model: Path, backend: str | None, device: str | None, **given: Any
) -> Document:
    """Show what offloads, and why the rest does not.

    Nothing is calibrated or compiled. '--device all' compares the installed SoCs.
    """
    given["plugins"] = registry.requests
    if device is None or device.lower() != "all":
        backend = _DEFAULT_BACKEND if backend is None and device is None else backend
        return {"model": str(model), **describe_plan(plan(model, backend, device, **given))}
    if not registry.devices:
        raise UsageError("No device is installed", "Install an xdl-device-* distribution.")
    graph = open_model(model, registry)
    choices = [(backend, name) for name in sorted(registry.devices)]
    targets, errors = choose_targets(registry, choices, given["options"])
    if not targets:
        raise errors[0][1]
    names = [target.context.device.name for target in targets if target.context.device]
    reports = [describe_plan(plan(graph, backend, name, **given)) for name in names]
    warnings = [f"Left out {stopped}: {error}" for stopped, error in errors]
    warnings += [warning for report in reports for warning in report["warnings"]]
    return {"model": str(model), "devices": reports, "warnings": warnings}
