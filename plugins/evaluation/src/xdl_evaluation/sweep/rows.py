"""A job's row. Keys that edgeai-benchmark has are spelt as it spells them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from xdl.cli import Document
from xdl_evaluation.sweep.jobs import Job

Row = dict[str, Any]

FIRST = ("model", "device", "options", "data", "status")
LAST = (
    *("accuracy_basis", "task_type", "num_frames", "unreadable_frames"),
    *("perfsim_time_ms", "perfsim_ddr_transfer_mb", "perfsim_gmacs", "perfsim_basis"),
    *("num_subgraphs", "offloaded_macs%", "reason", "warnings", "notes", "command"),
)
METRIC = re.compile(r"(cpu_|loss_)?accuracy_.+%(_low|_high)?")


def failure(status: str, reason: str) -> Row:
    return {"status": status, "reason": reason}


def figures_of(document: Document) -> Row:
    """Return the result in a document of `eval` or `check`. It has no time of this machine's."""
    offloaded = [each for each in document["partitions"] if each["is_offloaded"]]
    row: Row = {
        "status": "ok",
        # TI's config names a SoC even for a job that runs on the host alone.
        "device": document["device"] if offloaded or document["estimated_ms"] else None,
        "num_subgraphs": len(offloaded),
        "warnings": " ".join(document["warnings"]) or None,
        "notes": " ".join(document["notes"]) or None,
    }
    if document["total_macs"]:
        row["offloaded_macs%"] = 100 * document["offloaded_macs"] / document["total_macs"]
    if document["estimated_ms"] is not None:
        row |= _estimates(document, offloaded)
    if "metrics" in document:
        row |= _accuracy(document)
    return {key: _tidy(value) for key, value in row.items()}


def _tidy(value: Any) -> Any:
    return float(f"{value:.7g}") if isinstance(value, float) else value


def _estimates(document: Document, offloaded: Sequence[Document]) -> Row:
    estimates = [each["estimate"] for each in document["partitions"] if each["estimate"]]
    omitted = dict.fromkeys(f"leaves out {each['omits']}" for each in estimates if each["omits"])
    traffic = [(each["estimate"] or {}).get("figures", {}).get("ddr_bytes") for each in offloaded]
    return {
        "perfsim_time_ms": document["estimated_ms"],
        "perfsim_ddr_transfer_mb": sum(traffic) / 1e6 if traffic and None not in traffic else None,
        "perfsim_gmacs": document["offloaded_macs"] / 1e9,
        "perfsim_basis": "; ".join(["estimated", *omitted]),
    }


def _accuracy(document: Document) -> Row:
    side = "offloaded" if document["sides"]["offloaded"] else "cpu"
    basis = document["sides"][side]["basis"]
    row: Row = {
        "accuracy_basis": "measured on the host" if basis == "measured" else basis,
        "task_type": document["task"],
        "num_frames": document["data"]["evaluated"],
        "unreadable_frames": len(document["data"]["unreadable"]),
    }
    for metric in document["metrics"]:
        key, found = metric["key"], metric[side]
        row |= {key: found["value"], f"{key}_low": found["low"], f"{key}_high": found["high"]}
        row[f"cpu_{key}"] = metric["cpu"]["value"]
        row[f"loss_{key}"] = metric["loss"] and metric["loss"]["value"]
    return row


def tabulate(jobs: Iterable[tuple[Job, Row | None]]) -> list[Row]:
    """Return rows that all have the same keys, in the same order."""
    rows = [
        {
            "model": job.name,
            "device": job.device,
            "options": " ".join(f"{key}={value}" for key, value in job.options.items()) or None,
            "data": job.paths.get("data"),
            "command": job.command,
            **(result or failure("pending", "Not run yet.")),
        }
        for job, result in jobs
    ]
    metrics = dict.fromkeys(key for row in rows for key in row if METRIC.fullmatch(key))
    return [{key: row.get(key) for key in (*FIRST, *metrics, *LAST)} for row in rows]
