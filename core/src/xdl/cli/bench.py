"""`xdl bench`."""

from __future__ import annotations

import time
from typing import Any

import click
import numpy as np

from xdl.cli import flags
from xdl.cli.console import Document, progress, reporting, show_table
from xdl.cli.job import Job, show_job
from xdl.plugin.registry import Registry


def _show(document: Document) -> None:
    show_job(document)
    timing = document["timing"]
    print(f"\nTime, {timing['description']}:")
    counts = (
        f"{timing['runs']}, after {timing['warmup']} to warm up, on {timing['threads']} thread(s)"
    )
    rows = [
        (f"  {name}", f"{timing[f'{name}_ms']:.3f} ms") for name in ("p50", "p99", "min", "setup")
    ]
    show_table([*rows, ("  runs", counts)])


@click.command()
@flags.planning
@flags.running
@click.option("--runs", type=click.IntRange(1), default=100, show_default=True, help="Timed runs.")
@click.option("--warmup", type=click.IntRange(0), default=5, show_default=True, help="Runs before.")
@reporting(_show)
@click.pass_obj
def bench(registry: Registry, /, runs: int, warmup: int, **given: Any) -> Document:
    """Time a model on this machine."""
    started = time.perf_counter()
    job = Job(registry, **given)
    session = job.start()
    setup = time.perf_counter() - started
    seconds = []
    for _ in progress(range(warmup + runs), "Timing", warmup + runs):
        started = time.perf_counter()
        session.run(job.feed)
        seconds.append(time.perf_counter() - started)
    least, median, tail = (np.percentile(seconds[warmup:], [0, 50, 99]) * 1000).tolist()
    description = "measured on this machine"
    if session.plan.device is not None:
        description += f", with the executors named; not the time on {session.plan.device}"
    timing = {"description": description, "threads": job.threads, "warmup": warmup, "runs": runs}
    times = {"p50_ms": median, "p99_ms": tail, "min_ms": least, "setup_ms": setup * 1000}
    return {**job.describe(session), "timing": timing | times}
