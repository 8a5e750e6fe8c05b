"""The files that TI's compiler writes: whether they are whole, and which nodes it took."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from xdl_ti_handoff.executor.child import TiError

ALLOWED_NODES = "allowedNode.txt"
MANIFEST = "xdl-ti.json"
"""A `Record`, beside the artifacts."""

_NODE_LINE = re.compile(r"(\d+) (.*?) \S+ outputAdjNodes .*?(?:diagInfo (.*))?")
_READ_THE_LOG = "-O debug_level=1 has TI's compiler say more."


@dataclass(frozen=True, kw_only=True)
class Record:
    """What artifacts were compiled from and for, and what TI's compiler decided."""

    runtime: str
    soc: str
    sdk: str
    """The release whose rules xdl applied."""
    versions: dict[str, str]
    """What TI's software said of itself: `runtime`, and from newer tools `tools` and `firmware`."""
    model_sha256: str
    options: dict[str, str] = field(default_factory=dict)
    subgraphs: list[list[str]]
    """The nodes that TI offloads, by name, or as "#7" where it wrote no names."""
    refused: dict[str, str]
    """The other nodes, each with TI's reason if it gave one."""


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_placement(folder: Path) -> tuple[list[list[str]], dict[str, str]]:
    """Return a record's `subgraphs` and `refused`."""
    groups, nodes = _read_groups(folder), dict(_read_nodes(folder))
    subgraphs = [[nodes.get(index, (f"#{index}",))[0] for index in group] for group in groups]
    taken = {index for group in groups for index in group}
    return subgraphs, dict(entry for index, entry in nodes.items() if index not in taken)


def check_complete(folder: Path, subgraphs: int) -> None:
    """TI's compiler may end without a complaint, and without its results."""
    if not subgraphs:
        cause = "TI's compiler offloads no node, so the whole model would run on Arm"
        raise TiError(cause, "'xdl check' says what to change. To run on the CPU, name no device.")
    for pattern in ("*_tidl_net.bin", "*_tidl_io_1.bin"):
        count = sum(1 for path in folder.glob(pattern) if path.stat().st_size)
        if count < subgraphs:
            cause = f"TI's compiler ended with {count} {pattern} for {subgraphs} subgraph(s)"
            raise TiError(cause, _READ_THE_LOG)


def _read_groups(folder: Path) -> list[list[int]]:
    """The file has the number of subgraphs, and then each one's size and its nodes' numbers."""
    groups = []
    try:
        numbers = map(int, (folder / ALLOWED_NODES).read_text().split())
        for _ in range(next(numbers)):
            groups.append(list(itertools.islice(numbers, size := next(numbers))))
            if len(groups[-1]) < size:
                raise ValueError("it is cut short")
    except (OSError, ValueError, StopIteration) as error:
        cause = f"TI's compiler ended without a readable {ALLOWED_NODES}, so Arm would run it all"
        raise TiError(cause, _READ_THE_LOG) from error
    return list(filter(None, groups))


def _read_nodes(folder: Path) -> Iterator[tuple[int, tuple[str, str]]]:
    """The numbers are those of the runtime's own graph, so only TI's listing can name them."""
    listing = folder / "tempDir" / "graphvizInfo.txt"
    lines = listing.read_text(errors="replace").splitlines() if listing.is_file() else []
    for match in filter(None, map(_NODE_LINE.fullmatch, lines)):
        yield int(match[1]), (match[2], (match[3] or "").strip())
