"""What quantization did to a model: on a data set, layer by layer, and across a model zoo."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from xdl.plugin import Flag, hookimpl

if TYPE_CHECKING:
    import click

__all__: list[str] = []

_HOMES: dict[str, str] = {}
"""The module that defines each public name."""


def __getattr__(name: str) -> Any:
    """Every command imports this module, so the pipelines wait until they are asked for."""
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


@hookimpl
def xdl_commands() -> list[click.Command]:
    return []


@hookimpl
def xdl_flags() -> list[Flag]:
    return []
