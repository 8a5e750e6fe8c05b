"""TFLite's converter names a layer by all that it fused, as "a;b;c". Lists take less than that."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from xdl.plugin import Context

_SHORTENED = re.compile(r"([^;]+)(?:;\.\.\.(\d*))?")


def in_full(entries: Iterable[str], known: Collection[str], context: Context | None) -> list[str]:
    """Replace each first part, or name as the terminal shows it, by the names that it means."""
    names = []
    for entry in entries:
        meant = [] if entry in known else _meant_by(entry, known)
        if context and len(meant) > 1:
            context.warn(f"'{entry}' stands for {len(meant)} names. --json has each in full.")
        names += meant or [entry]
    return names


def _meant_by(entry: str, known: Collection[str]) -> list[str]:
    if not (parts := _SHORTENED.fullmatch(entry)):
        return []
    first, number = parts.groups()
    alike = [name for name in sorted({*known}) if name.startswith(f"{first};")]
    return [name for name in alike if number in (None, name[len(name.rstrip("0123456789")) :])]
