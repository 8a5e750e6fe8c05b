"""The names that a new plugin takes, and whether they are free."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import metadata, util
from typing import Any, Protocol

from xdl import UsageError

# With a longer one, some lines of the templates would outgrow the formatter's limit.
LONGEST = 32
_SPELLING = re.compile(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*")
# Splits MyOp and HTTPServer, but neither AM62A nor Conv2D.
_WORD_BOUNDARY = re.compile(r"[-_]|(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])")
_EXAMPLE = "Choose a name like my-op, my_op or MyOp."


class Installed(Protocol):
    """The part of a command's `obj` that says what the plugins provide."""

    plugins: Mapping[str, Any]
    operators: Mapping[str, Any]
    backends: Mapping[str, Any]
    devices: Mapping[str, Any]
    frontends: Mapping[str, Any]


@dataclass(frozen=True)
class Names:
    """Every form of the user's name. For my-op they are as in the comments."""

    name: str
    """What xdl knows it by: as it was typed, but MyOp for an operator, as models spell them."""
    identifier: str  # my_op
    title: str  # MyOp
    package: str  # xdl_my_op
    distribution: str  # xdl-my-op

    @classmethod
    def parse(cls, kind: str, typed: str) -> Names:
        """Derive the forms, or raise `UsageError`."""
        if not _SPELLING.fullmatch(typed):
            remedy = "Use ASCII letters and digits, a letter first, and - or _ between words."
            raise UsageError(f"'{typed}' cannot be made an identifier", remedy)
        words = _WORD_BOUNDARY.split(typed)
        identifier = "_".join(words).lower()
        title = "".join(word[0].upper() + word[1:] for word in words)
        if keyword.iskeyword(identifier) or keyword.iskeyword(title):
            raise UsageError(f"'{typed}' is a Python keyword", _EXAMPLE)
        if len(identifier) > LONGEST:
            cause = f"'{identifier}' has {len(identifier)} characters"
            raise UsageError(cause, f"Choose a name of at most {LONGEST}.")
        package = f"xdl_{identifier}"
        name = title if kind == "operator" else typed
        return cls(name, identifier, title, package, package.replace("_", "-"))

    def check_free(self, installed: Installed) -> None:
        """Raise `UsageError` if installing the plugin would replace or rival something."""
        for role, name in _taken(installed):
            if _bare(name) == _bare(self.name):
                cause = f"The {role} '{name}' is installed already"
                raise UsageError(cause, "Choose another name.")
        if util.find_spec(self.package):
            cause = f"The package '{self.package}' is installed already"
            raise UsageError(cause, "Choose another name.")
        if any(metadata.distributions(name=self.distribution)):
            cause = f"The distribution '{self.distribution}' is installed already"
            raise UsageError(cause, "Choose another name.")


def _taken(installed: Installed) -> Iterator[tuple[str, str]]:
    """Yield the role and the name of everything that is installed."""
    for operator in installed.operators.values():
        yield "operator", operator.name
    for role, items in (("backend", installed.backends), ("device", installed.devices)):
        for item in items.values():
            yield from ((role, name) for name in (item.name, *item.aliases))
    yield from (("frontend", name) for name in installed.frontends)
    yield from (("plugin", name) for name in installed.plugins)


def _bare(name: str) -> str:
    return re.sub("[-_]", "", name).lower()
