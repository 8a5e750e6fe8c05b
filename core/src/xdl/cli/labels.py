"""Class names, from the files that people keep them in."""

from __future__ import annotations

import codecs
import csv
import json
import re
from pathlib import Path

from xdl.errors import InputError
from xdl.loading import read_head

_IMAGENET_CLASSES = 1000
_NUMBERED = re.compile(r"\{?\"?(\d{1,6})\"?\s*[\s:,;]\s*(\S.*?)[,;}]*")
_HEADING = re.compile(r"\W*(\w*id|\w*index|idx)?\W+(\w*name|label|class)\W*", re.IGNORECASE)


def read_text(path: Path, what: str) -> str:
    """Return a file that a person may have written, in UTF-8 or with a byte order mark."""
    is_utf16 = read_head(path, what, InputError)[:2] in (codecs.BOM_LE, codecs.BOM_BE)
    text = path.read_text("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    if "\0" in text or not text.strip():
        cause = f"'{path}' is not a {what}: it is {'not text' if text.strip() else 'empty'}"
        raise InputError(cause, "Give text, saved as UTF-8.")
    return text


def read_labels(path: Path) -> list[str]:
    """Return the names in the order of their classes. A blank line or a gap is ""."""
    text = read_text(path, "list of labels")
    lines = _from_json(text) or [line.strip() for line in text.rstrip().split("\n")]
    filled = [line for line in lines if line.strip(",;") and not line.startswith("# ")]
    if numbered := _by_number(filled[1:] if filled and _HEADING.fullmatch(filled[0]) else filled):
        return numbered
    if len(filled) == 1:
        separator = max(",;\t", key=filled[0].count)
        lines = next(csv.reader(filled, delimiter=separator, skipinitialspace=True))
        lines = lines if lines[-1] else lines[:-1]
    return [_bare(line) for line in lines if not line.startswith("# ")]


def fit_labels(lines: list[str], classes: int, offset: int | None = None) -> list[str] | None:
    """Return a name for each of a model's classes, whose first `offset` have no line."""
    # A blank line is spacing, unless the count says that it stands for an unnamed class.
    labels = lines if len(lines) in (classes, classes - (offset or 0)) else [*filter(None, lines)]
    if offset is None and (len(labels), classes) == (_IMAGENET_CLASSES, _IMAGENET_CLASSES + 1):
        offset = 1  # TensorFlow's ImageNet models put one more class first.
    if offset and len(labels) + offset == classes:
        return ["background"] * offset + labels[max(-offset, 0) :]
    return labels if len(labels) == classes else None


def _from_json(text: str) -> list[str] | None:
    """Return a list of names, or a table of them by number such as Keras has, as lines."""
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if isinstance(stored, dict):
        names = (name[-1] if name and isinstance(name, list) else name for name in stored.values())
        pairs = zip(stored, names, strict=True)
        return [f"{name} {key}" if type(name) is int else f"{key} {name}" for key, name in pairs]
    return [str(name) for name in stored] if isinstance(stored, list) else None


def _by_number(lines: list[str]) -> list[str] | None:
    """Place names that each follow their class's number."""
    matches = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    names = {int(match[1]): _bare(match[2]) for match in matches}
    # Names such as "20 km/h" and "30 km/h" are not numbered.
    if len(lines) < 2 or len(names) != len(lines) or min(names) > 1 or max(names) > 2 * len(names):
        return None
    return [names.get(number, "") for number in range(max(names) + 1)]


def _bare(name: str) -> str:
    name = name.strip().rstrip(",;")
    return name[1:-1] if len(name) > 1 and name[0] == name[-1] and name[0] in "\"'" else name
