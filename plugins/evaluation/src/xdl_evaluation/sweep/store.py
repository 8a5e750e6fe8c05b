"""The results so far, by the fingerprints of their jobs."""

from __future__ import annotations

import json
from pathlib import Path

from xdl import UsageError
from xdl.plugin import write_atomically
from xdl_evaluation.sweep.rows import Row

FORMAT, VERSION = "xdl-sweep", 1


def read_store(path: Path) -> dict[str, Row]:
    remedy = "Remove it to start again, or name another --output."
    try:
        stored = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read a sweep's results in '{path}': {error}", remedy) from error
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise UsageError(f"'{path}' does not hold a sweep's results", remedy)
    if (version := stored.get("version")) != VERSION:
        cause = f"'{path}' has format version {version}, and this reads version {VERSION}"
        raise UsageError(cause, "Upgrade xdl-evaluation, or name another --output.")
    results = stored.get("results")
    if not isinstance(results, dict) or not all(map(_is_result, results.values())):
        raise UsageError(f"The results in '{path}' are damaged", remedy)
    return results


def _is_result(result: object) -> bool:
    if not isinstance(result, dict) or not isinstance(result.get("status"), str):
        return False
    if not isinstance(result.get("timeout", 0), int | float):
        return False
    return all(isinstance(value, str | int | float | None) for value in result.values())


def write_store(path: Path, results: dict[str, Row]) -> None:
    stored = {"format": FORMAT, "version": VERSION, "results": dict(sorted(results.items()))}
    with write_atomically(path) as partial:
        partial.write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")
