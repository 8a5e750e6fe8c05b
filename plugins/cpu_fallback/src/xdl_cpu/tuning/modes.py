"""How hard the tuner tries."""

from __future__ import annotations

from typing import NamedTuple


class Mode(NamedTuple):
    name: str
    candidates: int | None
    """How many alternatives of each setting are timed. None is all of them."""
    turns: int
    """How often each takes turns with the default."""


MODES = {
    mode.name: mode
    for mode in (Mode("rapid", 2, 7), Mode("normal", 5, 11), Mode("exhaustive", None, 15))
}
"""Each includes those before it."""


def includes(done: str, wanted: Mode) -> bool:
    """Whether what one mode has found needs no new search in another."""
    return list(MODES).index(done) >= list(MODES).index(wanted.name)
