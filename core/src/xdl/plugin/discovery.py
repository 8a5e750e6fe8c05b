"""Finds and imports the installed plugins, with stevedore."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

import stevedore

ENTRY_POINT_GROUP = "xdl"


def installed_plugins() -> list[tuple[EntryPoint, object]]:
    """Return each entry point with its module, or with the exception that importing it raised."""
    found: list[tuple[EntryPoint, object]] = []
    extensions = _Extensions(
        ENTRY_POINT_GROUP,
        on_load_failure_callback=lambda _, entry_point, error: found.append((entry_point, error)),
    )
    found += [(extension.entry_point, extension.plugin) for extension in extensions]
    return sorted(found, key=lambda pair: (pair[0].name, pair[0].value))


class _Extensions(stevedore.ExtensionManager):  # type: ignore[type-arg]
    def list_entry_points(self) -> list[EntryPoint]:
        # stevedore's own cache on disk keys on times that are rounded to two minutes, so it
        # misses a plugin that is installed again with other entry points.
        return _scan(tuple(_folder_times()))

    def _load_one_plugin(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return super()._load_one_plugin(*arguments, **keywords)
        except (AssertionError, SystemExit) as error:
            # stevedore lets these two through, which would take every other plugin down.
            raise ImportError(repr(error)) from error


def _folder_times() -> Iterator[tuple[str, int]]:
    for folder in sys.path:
        with suppress(OSError):
            yield folder, Path(folder).stat().st_mtime_ns


@functools.lru_cache(maxsize=1)
def _scan(folder_times: tuple[tuple[str, int], ...]) -> list[EntryPoint]:
    return list(entry_points(group=ENTRY_POINT_GROUP))
