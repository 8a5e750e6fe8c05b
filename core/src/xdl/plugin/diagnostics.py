"""What a check of `xdl doctor` is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """What a check saw. A failure makes `xdl doctor` exit with status 3."""

    status: Literal["ok", "warning", "failure"]
    message: str
    remedy: str = ""


@dataclass(frozen=True)
class Diagnostic:
    """A named check. An exception from it counts as a failure."""

    name: str
    check: Callable[[], Finding]
