"""Writes the tables of docs/tidl.md from the rules and options themselves.

python -m xdl_tidl.manual docs/tidl.md
"""

from __future__ import annotations

import itertools
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from xdl_tidl import options
from xdl_tidl.rules.catalog import RELEASES
from xdl_tidl.rules.rule import Release, Support
from xdl_tidl.rules.verdicts import REASONS

Item = TypeVar("Item")

_NEWEST = RELEASES[options.SDKS[-1]]
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def refresh(page: str) -> str:
    """Return a page with each generated block written anew."""
    tables = _tables()
    return _BLOCK.sub(lambda block: block[1] + tables[block[2]] + block[3], page)


def _tables() -> dict[str, str]:
    rules = [
        (f"`{rule.name}`{' (note only)' if rule.advisory else ''}", sdks, rule.allowed, rule.fix)
        for rule, sdks in _by_release(lambda release: release.rules).items()
    ]
    # The forms that one rule has in several releases stand together.
    order = list(dict.fromkeys(row[0] for row in rules))
    rules.sort(key=lambda row: order.index(row[0]))
    reasons = [(f"`{reason.name}`", "all", reason.allowed, reason.fix) for reason in REASONS]
    general = _by_release(lambda release: release.general)
    patterns = _by_release(lambda release: release.patterns)
    releases = [
        (
            release.name,
            _numbers(release.scale_types),
            str(release.most_nodes),
            _numbers(release.onnx_opsets),
            str(release.newest_onnx_ir),
        )
        for release in RELEASES.values()
    ]
    honoured = [
        (f"`{option.name}`", _default(option.default), option.help) for option in options.HONOURED
    ]
    refused = [
        (f"`{key.name}`", key.neutral[0] or "empty", key.reason) for key in options.UNSUPPORTED
    ]
    ignored = [(reason, _code(names)) for reason, names in options.IGNORED.items()]
    return {
        **{name: _operators(name) for name in _NEWEST.operators},
        "general": ", ".join(
            f"`{rule.name}`" if sdks == "all" else f"`{rule.name}` ({sdks})"
            for rule, sdks in general.items()
        )
        + "\n",
        "releases": _table(
            ("SDK", "Scale types", "Default nodes in a partition", "ONNX opsets", "Newest IR"),
            releases,
        ),
        "patterns": _table(
            ("Layer", "SDKs", "Nodes"),
            [(pattern.layer, sdks, pattern.form) for pattern, sdks in patterns.items()],
        ),
        "rules": _table(("Rule", "SDKs", "Allows", "Remedy"), rules + reasons),
        "honoured": _table(("Option", "Default", "Meaning"), honoured),
        "refused": _table(("Option", "Accepted", "Why no other value"), refused),
        "ignored": _table(("The emulator ignores them because", "Options"), ignored),
    }


def _by_release(items: Callable[[Release], Iterable[Item]]) -> dict[Item, str]:
    """Return everything that some release has, and which releases have it."""
    names: dict[Item, list[str]] = {}
    for release in RELEASES.values():
        for item in items(release):
            names.setdefault(item, []).append(release.name)
    return {
        item: "all" if len(sdks) == len(RELEASES) else ", ".join(sdks)
        for item, sdks in names.items()
    }


def _operators(source_format: str) -> str:
    """Give the newest release in full, and each older one as its change from the one before."""
    tables = [release.operators[source_format] for release in RELEASES.values()]
    rows: dict[tuple[str, ...], list[str]] = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        supports = [table.get(name) for table in tables]
        newest = supports[0]
        layer = "" if newest is None else "same name" if newest.layer == name else newest.layer
        rules = _code(rule.name for rule in newest.rules) if newest else "no"
        changes = itertools.starmap(_change, itertools.pairwise(supports))
        rows.setdefault((layer, rules, *changes), []).append(name)
    listing = [(", ".join(names), *row) for row, names in rows.items()]
    return _table(("Operators", "Layer", *RELEASES), listing)


def _change(newer: Support | None, older: Support | None) -> str:
    if older is None:
        return "no"
    known = newer.rules if newer else ()
    kept = {rule.name for rule in older.rules}
    changes = {
        "as ": "" if newer and newer.layer == older.layer else older.layer,
        "with ": _code(rule.name for rule in older.rules if rule not in known),
        "without ": _code(rule.name for rule in known if rule.name not in kept),
    }
    return "; ".join(word + change for word, change in changes.items() if change) or "same"


def _default(value: object) -> str:
    return "" if value in (None, ()) else str(int(value) if isinstance(value, bool) else value)


def _numbers(numbers: Sequence[int]) -> str:
    is_range = isinstance(numbers, range)
    return f"{numbers[0]} to {numbers[-1]}" if is_range else ", ".join(map(str, numbers))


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
