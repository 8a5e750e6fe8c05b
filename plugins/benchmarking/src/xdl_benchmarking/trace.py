"""Writes a run in the Trace Event Format, which Perfetto and chrome://tracing read."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from xdl.cli import Document
from xdl.plugin import write_atomically
from xdl_benchmarking.profile import Run


def write_trace(path: Path, runs: Sequence[Run], title: str) -> None:
    """Write the run of median length."""
    run = sorted(runs, key=lambda run: run.duration_ns)[len(runs) // 2]

    def event(name: str, category: str, start_ns: int, end_ns: int) -> Document:
        microseconds = {"ts": (start_ns - run.start_ns) / 1000, "dur": (end_ns - start_ns) / 1000}
        return {"name": name, "cat": category, "ph": "X", "pid": 1, "tid": 1, **microseconds}

    events = [event(title, "run", run.start_ns, run.end_ns)]
    for node, method, macs, start, end in sorted(run.spans, key=lambda span: span.start_ns):
        names = [source.name for source in node.sources]
        facts = {"method": method, "macs": macs, "source_names": names}
        events.append({**event(node.name, node.source.op, start, end), "args": facts})
    with write_atomically(path) as partial:
        partial.write_text(json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}))
