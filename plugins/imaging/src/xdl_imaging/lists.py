"""List files: on each line an image, and perhaps its label or the name of its mask."""

from __future__ import annotations

import csv
import os
import re
from dataclasses import dataclass
from pathlib import Path

from xdl import InputError
from xdl.cli import read_text
from xdl_imaging.folders import SUFFIXES

_LONGEST_LINE = 8192
_IMAGE = rf"(?:{'|'.join(map(re.escape, SUFFIXES))})"
_HAS_IMAGE = re.compile(rf"{_IMAGE}(?!\w)", re.IGNORECASE)
# Names may hold spaces and commas, so the separator is whatever follows the image's suffix.
_SEPARATOR = re.compile(rf"{_IMAGE}[\"']?(?:\s*([,;|])| *(\t)|\s|$)", re.IGNORECASE)
_SPACED = re.compile(rf"(.*?{_IMAGE}[\"']?)(?:\s+(.*))?", re.IGNORECASE)
_FLOAT = re.compile(r"-?\d+\.\d+([eE][+-]\d\d?)?")
_NAME_HEADING = re.compile(r"(image|img|file)?[ _]?(name|path|id|file)?s?", re.IGNORECASE)
_LABEL_HEADING = re.compile(
    r"(label|class|category|target|mask)[ _]?(id|index|idx|name|path)?s?", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Entry:
    """One line of a list file."""

    name: str
    """The image, as it is written."""
    path: Path
    label: str | None
    line: int


def read_list(
    path: str | os.PathLike[str], root: str | os.PathLike[str] | None = None
) -> list[Entry]:
    """Return a list file's entries. Relative names start from `root`, else from its folder."""
    path = Path(path)
    folder = path.parent if root is None else Path(root)
    lines = enumerate(read_text(path, "list file").split("\n"), 1)
    filled = [(number, line) for number, line in lines if _is_filled(line)]
    if too_long := [number for number, line in filled if len(line) > _LONGEST_LINE]:
        cause = f"Line {too_long[0]} of '{path}' is too long for a list of images"
        raise InputError(cause, "Write one on each line: cat.jpg 3")
    separator = _find_separator([line for _, line in filled])
    rows = [(number, _split(line, separator)) for number, line in filled]
    rows = _name_marked_columns(rows)
    start, name_column, label_column = _find_columns([cells for _, cells in rows], path)
    entries = []
    for number, cells in rows[start:]:
        name, label = (cells[at] if at < len(cells) else "" for at in (name_column, label_column))
        if not name:
            raise InputError(f"Line {number} of '{path}' names no image", "Complete or remove it.")
        # A spreadsheet, or a column of floats, writes the class 3 as 3.0 or 3.00E+00.
        if _FLOAT.fullmatch(label) and float(label).is_integer():
            label = str(int(float(label)))
        entries.append(Entry(name, folder / name.replace("\\", "/"), label or None, number))
    if not entries:
        raise InputError(f"'{path}' lists no images", "Write one on each line: cat.jpg 3")
    return entries


def is_list(head: bytes) -> bool:
    """Tell from a file's first bytes whether it is text that names images."""
    # Without its zeros, UTF-16 is near enough.
    text = head.replace(b"\0", b"").decode(errors="replace")
    return _HAS_IMAGE.search(text) is not None and not text.lstrip().startswith(("{", "["))


def _is_filled(line: str) -> bool:
    is_comment = re.match(r"\s*#(\s|#|$)", line) or (
        line.lstrip().startswith("#") and not _HAS_IMAGE.search(line)
    )
    return bool(line.strip(' \t,;|"\xa0')) and not is_comment


def _find_separator(lines: list[str]) -> str | None:
    """Return the character between the columns, or None for spaces."""
    for line in lines:
        if (match := _SEPARATOR.search(line.strip())) and match.end() < len(line.strip()):
            return match[1] or match[2]
    # The image is the last column, or has no suffix.
    heads = [line.strip() for line in lines[-20:]]
    return next((mark for mark in "\t;,|" if all(mark in line for line in heads)), None)


def _split(line: str, separator: str | None) -> list[str]:
    if separator and separator in line:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    elif (match := _SPACED.fullmatch(line.strip())) and match[2]:
        cells = [match[1], match[2]]
    elif match:
        # Only a class may come first: anything else is part of a name with spaces.
        is_labelled = re.match(r"\s*\d+\s", line)
        cells = line.split(None, 1) if is_labelled else [line]
    else:
        cells = line.rsplit(None, 1)
    return [_unquoted(cell.strip()) for cell in cells]


def _unquoted(cell: str) -> str:
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "\"'" else cell


def _name_marked_columns(rows: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """Where each class has a column of 0 and 1, as from Roboflow, put its heading for the label."""
    if len(rows) < 2 or len(heading := rows[0][1]) < 3 or _HAS_IMAGE.search(heading[0]):
        return rows
    one_hot = ["0"] * (len(heading) - 2) + ["1"]
    if any(map(_LABEL_HEADING.fullmatch, heading)) or any(
        sorted(cells[1:]) != one_hot for _, cells in rows[1:]
    ):
        return rows
    return [(number, [cells[0], heading[cells.index("1", 1)]]) for number, cells in rows[1:]]


def _find_columns(rows: list[list[str]], path: Path) -> tuple[int, int, int]:
    """Return the first row of data, below any title and heading, and the two columns."""
    images = (
        (row, column)
        for row, cells in enumerate(rows)
        for column, cell in enumerate(cells)
        if cell.lower().endswith(SUFFIXES)
    )
    if (first := next(images, None)) is None:
        has_heading = bool(rows) and _NAME_HEADING.fullmatch(rows[0][0]) is not None
        return int(has_heading), 0, 1
    start, name_column = first
    cells = rows[start]
    # A row with a class is data, even if its image has no suffix.
    while start and len(rows[start - 1]) == len(cells) > 1 and rows[start - 1][-1].isdecimal():
        start -= 1
    heading = rows[start - 1] if start else []
    titled = [at for at, cell in enumerate(heading) if _LABEL_HEADING.fullmatch(cell)]
    others = [at for at, cell in enumerate(cells) if cell and at != name_column]
    if titled and titled[0] != name_column and len(heading) >= len(cells):
        return start, name_column, titled[0]
    if len(others) > 1:
        cause = f"'{path}' has {len(others) + 1} columns, and none is headed 'label'"
        raise InputError(cause, "Add such a heading, or keep only the image and its label.")
    return start, name_column, others[0] if others else name_column + 1
