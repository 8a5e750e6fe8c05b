"""The hook specifications. A plugin is a module that implements some of them."""

# mypy: disable-error-code="empty-body"

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    import click

    from xdl.plugin import Backend, Device, Diagnostic, Flag, Frontend, Operator, Reader, Rewrite
    from xdl.plugin.exporter import Exporter

INTERFACE = 1
"""The version of the plugin interface. A plugin may state the one it needs as `XDL_INTERFACE`."""

hookspec = pluggy.HookspecMarker("xdl")
hookimpl = pluggy.HookimplMarker("xdl")


@hookspec
def xdl_frontends() -> Iterable[Frontend]:
    """Return readers of model formats."""


@hookspec
def xdl_operators() -> Iterable[Operator]:
    """Return operators. The standard ones arrive this way too, from the CPU plugin."""


@hookspec
def xdl_rewrites() -> Iterable[Rewrite]:
    """Return rewrites of operators into others, which a backend may take."""


@hookspec
def xdl_diagnostics() -> Iterable[Diagnostic]:
    """Return checks for `xdl doctor`."""


@hookspec
def xdl_backends() -> Iterable[Backend]:
    """Return backends, which judge nodes and compile partitions."""


@hookspec
def xdl_devices() -> Iterable[Device]:
    """Return SoCs, as data."""


@hookspec
def xdl_readers() -> Iterable[Reader]:
    """Return readers of input files, such as images, with the flags that steer them."""


@hookspec
def xdl_exporters() -> Iterable[Exporter]:
    """Return formats of `xdl export`."""


@hookspec
def xdl_commands() -> Iterable[click.Command]:
    """Return subcommands of `xdl`."""


@hookspec
def xdl_flags() -> Iterable[Flag]:
    """Return flags for other commands."""
