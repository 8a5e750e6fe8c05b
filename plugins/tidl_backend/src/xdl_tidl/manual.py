"""Writes the tables of docs/tidl.md from the rules and options themselves.

python -m xdl_tidl.manual docs/tidl.md
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from xdl_tidl import options
from xdl_tidl.rules.catalog import RELEASES
from xdl_tidl.rules.rule import Release, Support
from xdl_tidl.rules.verdicts import REASONS

_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def refresh(page: str) -> str:
    """Return a page with each generated block written anew."""
    tables = _tables(RELEASES[options.SDKS[-1]])
    return _BLOCK.sub(lambda block: block[1] + tables[block[2]] + block[3], page)


def _tables(release: Release) -> dict[str, str]:
    rules = [
        (f"`{rule.name}`{' (note only)' if rule.advisory else ''}", rule.allowed, rule.fix)
        for rule in release.rules
    ]
    reasons = [(f"`{reason.name}`", reason.allowed, reason.fix) for reason in REASONS]
    honoured = [
        (f"`{option.name}`", _default(option.default), option.help) for option in options.HONOURED
    ]
    refused = [
        (f"`{key.name}`", key.neutral[0] or "empty", key.reason) for key in options.UNSUPPORTED
    ]
    ignored = [(reason, _code(names)) for reason, names in options.IGNORED.items()]
    return {
        **{name: _operators(table) for name, table in release.operators.items()},
        "general": f"{_code(rule.name for rule in release.general)}\n",
        "rules": _table(("Rule", "Allows", "Remedy"), rules + reasons),
        "honoured": _table(("Option", "Default", "Meaning"), honoured),
        "refused": _table(("Option", "Accepted", "Why no other value"), refused),
        "ignored": _table(("The emulator ignores them because", "Options"), ignored),
    }


def _operators(table: Mapping[str, Support]) -> str:
    rows: dict[tuple[str, str], list[str]] = {}
    for name, support in table.items():
        layer = "same name" if support.layer == name else support.layer
        rows.setdefault((layer, _code(rule.name for rule in support.rules)), []).append(name)
    listing = [(", ".join(names), *row) for row, names in rows.items()]
    return _table(("Operators", "Layer", "Rules"), listing)


def _default(value: object) -> str:
    return "" if value in (None, ()) else str(int(value) if isinstance(value, bool) else value)


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    draft = path.with_suffix(".tmp")
    draft.write_text(refresh(path.read_text(encoding="utf-8")), encoding="utf-8")
    draft.replace(path)
