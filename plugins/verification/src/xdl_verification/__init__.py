"""`xdl verify`: whether a bundle gives its golden outputs on this machine."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdl.plugin import hookimpl

if TYPE_CHECKING:
    import click

__all__: list[str] = []


@hookimpl
def xdl_commands() -> list[click.Command]:
    from xdl_verification.command import verify

    return [verify]
