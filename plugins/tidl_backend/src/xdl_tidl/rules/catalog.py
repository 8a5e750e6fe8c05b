"""The one place that decides which rules hold for a session."""

from __future__ import annotations

from xdl.plugin import Context
from xdl_tidl import options
from xdl_tidl.rules import release_11_2
from xdl_tidl.rules.rule import Release

RELEASES = {release.name: release for release in (release_11_2.RELEASE,)}


def release_for(context: Context) -> Release:
    """Return the rules of the chosen SDK."""
    return RELEASES[context.options[options.SDK]]
