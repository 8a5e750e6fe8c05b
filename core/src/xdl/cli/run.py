"""`xdl run`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from xdl.cli import flags, results
from xdl.cli.console import Document, reporting
from xdl.cli.job import Job, show_job
from xdl.plugin import check_destination
from xdl.plugin.registry import Registry


def _show(document: Document) -> None:
    show_job(document)
    results.show_outputs(document["outputs"])
    if document["saved"]:
        print(f"Saved to {document['saved']}")


@click.command()
@flags.planning
@flags.running
@click.option("--labels", type=flags.PATH, metavar="FILE", help="Class names, one on each line.")
@click.option("--output", type=flags.PATH, metavar="FILE.npz", help="Store the outputs by name.")
@reporting(_show)
@click.pass_obj
def run(registry: Registry, /, labels: Path | None, output: Path | None, **given: Any) -> Document:
    """Run a model, and show its plan and its results."""
    lines = results.read_labels(labels) if labels else None
    job = Job(registry, **given)
    if output:
        check_destination(output, [*job.files_read, *filter(None, [labels])])
    session = job.start()
    arrays = session.run(job.feed)
    if output:
        results.save_outputs(output, arrays)
    outputs = [
        results.describe_output(value, arrays[value.name], lines) for value in session.outputs
    ]
    document = {**job.describe(session), "outputs": outputs, "saved": output and str(output)}
    if (differing := job.check_golden(arrays)) is not None:
        document["golden"] = not differing
        if differing:
            document["warnings"].append(f"Not the bundle's golden output: {', '.join(differing)}.")
        else:
            document["notes"].append("The outputs agree with the bundle's golden ones.")
    if lines and all(at["label"] is None for item in outputs for at in item.get("top", ())):
        document["warnings"].append(
            f"The labels are not used: no output has one score for each of the "
            f"{sum(map(bool, lines))} lines of '{labels}'."
        )
    return document
