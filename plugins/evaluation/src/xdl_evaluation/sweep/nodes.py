"""YAML as text with its lines. No value is given a type here, so `11.10` and `no` stay as typed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import yaml

from xdl import UsageError
from xdl.cli import read_text

_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
_DEEPEST_MERGE = 8


@dataclass(frozen=True)
class Node:
    """A value of a file, and the key that it stands under."""

    path: Path
    parsed: yaml.Node
    key: str = ""
    key_line: int | None = None

    @property
    def line(self) -> int:
        return self.key_line or self.parsed.start_mark.line + 1

    @property
    def is_null(self) -> bool:
        return self.parsed.tag == _NULL

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.parsed, yaml.MappingNode)

    def error(self, cause: str, remedy: str) -> UsageError:
        return UsageError(f"'{self.path}', line {self.line}: {cause}", remedy)

    def text(self) -> str:
        if not isinstance(self.parsed, yaml.ScalarNode):
            raise self.error(f"'{self.key}' takes one value here", "Remove the list or the keys.")
        text = str(self.parsed.value).strip()
        if self.is_null or not text or "\0" in text:
            raise self.error(f"'{self.key}' lacks a value", "Give one, or remove it.")
        return text

    def items(self) -> list[Node]:
        """Return the items of a list. A lone value is a list of one."""
        if not isinstance(self.parsed, yaml.SequenceNode):
            return [self]
        if not self.parsed.value:
            raise self.error(f"'{self.key}' is an empty list", "Fill it, or remove it.")
        return [Node(self.path, item, self.key) for item in self.parsed.value]

    def joined(self) -> str:
        """Return a list as a flag would take it."""
        return ",".join(item.text() for item in self.items())

    def entries(self, spell: Callable[[str], str] = str, depth: int = 0) -> dict[str, Node]:
        """Return a mapping by the `spell` of its keys, with what `<<` merges into it."""
        if not self.is_mapping or depth > _DEEPEST_MERGE:
            what = f"'{self.key}'" if self.key else "The file"
            raise self.error(f"{what} should hold keys", "Write 'key: value', with the space.")
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key, value in self.parsed.value:
            name = Node(self.path, key, self.key).text()
            entry = Node(self.path, value, name, key.start_mark.line + 1)
            if key.tag == _MERGE:
                for base in entry.items():
                    merged = base.entries(spell, depth + 1) | merged
            elif (first := own.setdefault(spell(name), entry)) is not entry:
                cause = f"'{name}' repeats '{first.key}' of line {first.line}"
                raise entry.error(cause, "Keep one. Several values go in a list: [a, b].")
        return merged | own


def read_yaml(path: Path) -> Node:
    text = read_text(path, "sweep")
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = ", ".join(filter(None, [error.context, error.problem]))
        cause = f"'{path}', line {mark.line + 1 if mark else 1}: not valid YAML: {problem}"
        remedy = "Indent with spaces, and put a value with *, \\ or ': ' in single quotes."
        raise UsageError(cause, remedy) from error
    except (yaml.YAMLError, RecursionError) as error:
        cause = f"'{path}' is not valid YAML: {' '.join(str(error).split())}"
        raise UsageError(cause, "Give text, saved as UTF-8.") from error
    if root is None:
        raise UsageError(f"'{path}' holds only comments", "List some 'models'.")
    return Node(path, root)
