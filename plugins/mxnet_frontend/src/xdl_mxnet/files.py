"""Tells a model's two files apart, and finds one beside the other."""

from __future__ import annotations

import re
from pathlib import Path

from xdl import ModelError

_LIST_MAGIC = (0x112).to_bytes(8, "little")
_NODES = re.compile(rb'"nodes"\s*:\s*\[\s*\{')
_OPERATOR = re.compile(rb'"op"\s*:\s*"')


def is_parameters(head: bytes) -> bool:
    return head.startswith(_LIST_MAGIC)


def is_symbol(head: bytes) -> bool:
    is_object = head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")
    # A tool that sorted the keys has put a long list before the nodes.
    return is_object and bool(
        b'"arg_nodes"' in head or (_NODES.search(head) and _OPERATOR.search(head))
    )


def find_pair(path: Path) -> tuple[Path, Path | None]:
    """Return the symbol file and the parameter file, which a symbol without weights may lack."""
    with path.open("rb") as file:
        if is_parameters(file.read(len(_LIST_MAGIC))):
            return _symbol_beside(path), path
    return path, _parameters_beside(path)


def prefix_of(symbol: Path) -> str:
    """Return the name that a checkpoint's files share."""
    return symbol.stem.removesuffix("-symbol")


def _symbol_beside(parameters: Path) -> Path:
    prefixes = (re.sub(r"-\d+$", "", parameters.stem), parameters.stem)
    names = [prefix + ending for prefix in prefixes for ending in ("-symbol.json", ".json")]
    for name in names:
        if parameters.with_name(name).is_file():
            return parameters.with_name(name)
    raise ModelError(
        f"'{parameters}' holds only MXNet weights, and there is no '{names[0]}' beside it",
        "Put the symbol file there. Gluon writes both files with export().",
    )


def _parameters_beside(symbol: Path) -> Path | None:
    pattern = re.compile(re.escape(prefix_of(symbol)) + r"(-\d+)?\.params")
    found = sorted(path for path in symbol.parent.iterdir() if pattern.fullmatch(path.name))
    if len(found) > 1:
        # The last epoch is not always the best, and a wrong guess would go unnoticed.
        names = [path.name for path in found]
        listing = ", ".join(names if len(names) <= 4 else (*names[:2], "...", names[-1]))
        raise ModelError(
            f"'{symbol}' has {len(found)} parameter files beside it: {listing}",
            "Give the one that you want as the model.",
        )
    return found[0] if found else None
