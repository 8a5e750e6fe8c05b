"""`xdl bench`: a model's time on this machine, in all and layer by layer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdl.plugin import hookimpl

if TYPE_CHECKING:
    import click

__all__: list[str] = []


@hookimpl
def xdl_commands() -> list[click.Command]:
    from xdl_benchmarking.command import bench

    return [bench]
