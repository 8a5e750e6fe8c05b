"""The one place that decides which rules hold for a session."""

from __future__ import annotations

from xdl import UsageError
from xdl.plugin import Context
from xdl_tidl import options
from xdl_tidl.rules import release_9_0, release_11_0, release_11_2
from xdl_tidl.rules.rule import Release

RELEASES = {
    release.name: release
    for release in (release_11_2.RELEASE, release_11_0.RELEASE, release_9_0.RELEASE)
}
"""The newest first."""

_DEFAULT_SCALE_TYPE = 0


def release_for(context: Context) -> Release:
    """Return the rules of the chosen SDK."""
    return RELEASES[context.options[options.SDK]]


def scale_type(context: Context) -> int:
    """Return the scale type in force. One that the SDK lacks is an error, unless it is a preset."""
    release, wanted = release_for(context), int(context.options[options.SCALE_TYPE])
    if wanted in release.scale_types:
        return wanted
    if options.SCALE_TYPE in context.given:
        known = " or ".join(map(str, release.scale_types))
        cause = f"TIDL {release.name} has no '{options.SCALE_TYPE}' {wanted}"
        raise UsageError(cause, f"Give {known}, or choose a newer SDK.")
    context.note(
        f"TIDL {release.name} lacks scale type {wanted}, the preset of "
        f"{options.device_of(context).name}, so this uses type {_DEFAULT_SCALE_TYPE}: symmetric, "
        f"per tensor. -O {options.SCALE_TYPE}=3 keeps an int8 TFLite model's own scales."
    )
    return _DEFAULT_SCALE_TYPE
