"""`xdl doctor`."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import click

from xdl.cli.console import Document, reporting, show_table
from xdl.errors import BackendError, XdlError, summarise
from xdl.partitioner import CPU
from xdl.plugin import Diagnostic, Finding
from xdl.plugin.manager import SWITCH_OFF_VARIABLE, switched_off_by_environment
from xdl.plugin.registry import Registry
from xdl.target import choose_target


def _show(document: Document) -> None:
    rows = []
    for finding in document["findings"]:
        lines = [
            finding["message"],
            *([f"Remedy: {finding['remedy']}"] if finding["remedy"] else []),
        ]
        rows.append((finding["status"], finding["check"], "\n".join(lines)))
    show_table(rows)


def _plugin_findings(registry: Registry) -> Iterator[Finding]:
    registry.call_every_hook()
    plugins = registry.plugins.values()
    working = [plugin.name for plugin in plugins if not (plugin.error or plugin.switched_off)]
    yield Finding("ok", f"{len(working)} loaded: {', '.join(working) or 'none'}")
    for plugin in plugins:
        if plugin.error:
            remedy = (
                f"Upgrade or uninstall {plugin.distribution or plugin.module}, or switch it off "
                f"with {SWITCH_OFF_VARIABLE}={plugin.name}."
            )
            yield Finding("failure", f"'{plugin.name}' is broken: {plugin.error}", remedy)
        elif plugin.switched_off:
            yield Finding("ok", f"'{plugin.name}' is switched off")
    for clash in registry.clashes.values():
        yield Finding("failure", clash.cause, clash.remedy)
    known = {name for plugin in plugins for name in (plugin.name, plugin.distribution)}
    for name in switched_off_by_environment():
        if name not in known:
            message = f"{SWITCH_OFF_VARIABLE} names '{name}', which is not installed"
            yield Finding("warning", message, "Use the names that 'xdl plugins' lists.")


def _target_findings(registry: Registry) -> Iterator[Finding]:
    if not registry.frontends:
        yield Finding(
            "failure",
            "No model format can be read",
            registry.advice_to_install("xdl-onnx-frontend"),
        )
    # Without the CPU every device would repeat its error.
    for device in (None, *registry.devices) if CPU in registry.backends else (None,):
        try:
            choose_target(registry, None, device, None)
        except XdlError as error:
            yield Finding(
                "failure", f"Cannot run on {device or 'the CPU'}: {error.cause}", error.remedy
            )
    for rewrite in registry.rewrites.values():
        if rewrite.kind not in registry.operators:
            message = (
                f"The rewrite '{rewrite.name}' is for '{rewrite.kind}', which no plugin provides"
            )
            yield Finding("warning", message, "Install that operator, or correct the name.")


def _run(diagnostic: Diagnostic) -> Finding:
    try:
        finding = diagnostic.check()
    except XdlError as error:
        return Finding("failure", error.cause, error.remedy)
    except Exception as error:
        return Finding("failure", summarise(error), "Install the plugin behind this check again.")
    if not isinstance(finding, Finding):
        return Finding("failure", f"The check returned {finding!r}", "Return a Finding from it.")
    return finding


@click.command()
@reporting(_show)
@click.pass_obj
def doctor(registry: Registry) -> Document:
    """Check the plugins and this machine, and say what to mend."""
    findings = [
        ("plugins", finding)
        for finding in (*_plugin_findings(registry), *_target_findings(registry))
    ]
    findings += [(name, _run(diagnostic)) for name, diagnostic in registry.diagnostics.items()]
    failed = any(finding.status == "failure" for _, finding in findings)
    return {
        "findings": [{"check": name, **dataclasses.asdict(finding)} for name, finding in findings],
        "exit_status": BackendError.exit_status if failed else 0,
    }
