"""`xdl new-plugin`: writes a package that is the start of a plugin."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdl.plugin import hookimpl

if TYPE_CHECKING:
    import click

__all__: list[str] = []


@hookimpl
def xdl_commands() -> list[click.Command]:
    from xdl_scaffolding.command import new_plugin

    return [new_plugin]
