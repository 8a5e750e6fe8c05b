"""The CSV and the page, and how to tell them from files that are somebody else's."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from pathlib import Path

from xdl import UsageError
from xdl.plugin import printable, write_atomically
from xdl_evaluation.sweep.rows import FIRST, LAST, METRIC, Row

_HEAD_BYTES = 1 << 16
_FORMULA_SIGNS = ("=", "+", "-", "@")
_PAGE_MARK = " xdl sweep</title>"
_NOT_ON_PAGE = ("command", "notes")


def check_table(path: Path) -> None:
    """A table to which somebody has added a column is theirs now."""
    if head := _head(path):
        columns = head.splitlines()[0].split(",")
        if [column for column in columns if not METRIC.fullmatch(column)] != [*FIRST, *LAST]:
            cause = f"'{path}' exists, and is not a table as 'xdl sweep' writes it"
            raise UsageError(cause, "Move it, or name another --output.")


def check_page(path: Path) -> None:
    if (head := _head(path)) and _PAGE_MARK not in head:
        cause = f"'{path}' exists, and is not a page of 'xdl sweep'"
        raise UsageError(cause, "Move it, or name another --report.")


def _head(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES).decode(errors="replace")
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise UsageError(f"Cannot read '{path}': {error.strerror}", "Name another.") from error


def write_table(path: Path, rows: Sequence[Row]) -> None:
    check_table(path)
    with write_atomically(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerow(rows[0])
        # Quotes keep a text whole in a spreadsheet that also splits at semicolons.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows(map(_cell, row.values()) for row in rows)


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_SIGNS) else text


def write_page(path: Path, rows: Sequence[Row], title: str) -> None:
    from xdl_evaluation.report.sweep import write_sweep_page

    check_page(path)
    shown = [{key: row[key] for key in row if key not in _NOT_ON_PAGE} for row in rows]
    write_sweep_page(path, shown, title)
