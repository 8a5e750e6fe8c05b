"""What fixing a model gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from xdl import Plan
from xdl.ir import Graph


@dataclass(frozen=True)
class Change:
    """One rewrite, and where it was made."""

    rewrite: str
    """Its name. Where its pieces were rewritten in turn, those names follow, after " + "."""
    nodes: tuple[str, ...]
    """Their names in the user's model. For `static-shapes` these are the inputs."""
    detail: str
    """What it does, or why it was dropped."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A fixed model. With nothing to fix, `applied` is empty."""

    graph: Graph = field(repr=False)
    applied: Sequence[Change]
    dropped: Sequence[Change]
    """The rewrites that failed their check."""
    before: Plan = field(repr=False)
    after: Plan = field(repr=False)
    """The plan of `graph`, and of the file if one was written."""
    error: float | None = None
    """The largest change of an output, as a share of its range. None if nothing had to be run."""
    written: Path | None = None
    warnings: Sequence[str] = ()
